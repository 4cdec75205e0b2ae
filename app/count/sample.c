#include "count/sample.h"

#include "base/basics.h"

struct listed_flow {
    uint64_t hash;
    struct endpoints ends;
};

struct sample {
    struct hll *sketch;
    unsigned precision;

    /* In the exact range. */
    size_t listed;
    struct listed_flow *list;

    /* Past it, by register. Their pages stay untouched until then. */
    bool by_register;
    uint64_t *claims; /* 0 for an empty register */
    struct endpoints *winners;
};

static size_t register_count(const struct sample *sample)
{
    return (size_t)1 << sample->precision;
}

struct sample *sample_new(struct hll *sketch)
{
    struct sample *sample = allocate_aligned(sizeof *sample);
    sample->sketch = sketch;
    sample->precision = hll_precision(sketch);
    sample->list = must(calloc(HLL_EXACT_LIMIT, sizeof *sample->list));
    sample->claims = must(calloc(register_count(sample), sizeof *sample->claims));
    sample->winners = must(calloc(register_count(sample), sizeof *sample->winners));
    return sample;
}

void sample_free(struct sample *sample)
{
    if (!sample)
        return;
    free(sample->list);
    free(sample->claims);
    free(sample->winners);
    free(sample);
}

void sample_clear(struct sample *sample)
{
    if (sample->by_register)
        memset(sample->claims, 0, register_count(sample) * sizeof *sample->claims);
    sample->by_register = false;
    sample->listed = 0;
    hll_clear(sample->sketch);
}

/* The rank above the inverted hash, so that the greater claim wins. Rivals share the low bits. */
static uint64_t claim_of(uint64_t hash, unsigned precision)
{
    return (uint64_t)hll_rank(hash, precision) << 58 | ~hash >> 6;
}

/* Where the flow's endpoints go if it wins its register, else NULL. */
static inline struct endpoints *contest(struct sample *sample, uint64_t hash)
{
    size_t index = hll_index(hash, sample->precision);
    uint64_t claim = claim_of(hash, sample->precision);
    if (claim <= sample->claims[index])
        return NULL;
    sample->claims[index] = claim;
    return &sample->winners[index];
}

static void leave_exact_range(struct sample *sample)
{
    sample->by_register = true;
    for (size_t i = 0; i < sample->listed; i++) {
        struct endpoints *place = contest(sample, sample->list[i].hash);
        if (place)
            *place = sample->list[i].ends;
    }
}

/* Adds a flow to the sketch. Returns where its endpoints go if it joins the sample, else NULL. */
static ALWAYS_INLINE struct endpoints *admit(struct sample *sample, uint64_t hash)
{
    if (sample->by_register) {
        struct endpoints *place = contest(sample, hash);
        if (place) /* a loser cannot raise the register */
            hll_add(sample->sketch, hash);
        return place;
    }
    if (!hll_add(sample->sketch, hash))
        return NULL;
    if (sample->listed == HLL_EXACT_LIMIT) {
        leave_exact_range(sample);
        return contest(sample, hash);
    }
    sample->list[sample->listed].hash = hash;
    return &sample->list[sample->listed++].ends;
}

void sample_add_burst(struct sample *sample, const struct flow_burst *flows, bool ipv6,
                      const uint64_t *hashes, size_t count)
{
    uint32_t positions[BURST_MAX];
    size_t found = hll_screen(sample->sketch, hashes, count, positions);

    /* The claims are too many for the L1 cache. Fetched together, their waits overlap. */
    for (size_t i = 0; sample->by_register && i < found; i++)
        __builtin_prefetch(&sample->claims[hll_index(hashes[positions[i]], sample->precision)]);
    for (size_t i = 0; i < found; i++) {
        struct endpoints *place = admit(sample, hashes[positions[i]]);
        if (place)
            read_endpoints(flows, ipv6, positions[i], place);
    }
}

void sample_merge(struct sample *into, const struct sample *from)
{
    if (!from->by_register) {
        for (size_t i = 0; i < from->listed; i++) {
            struct endpoints *place = admit(into, from->list[i].hash);
            if (place)
                *place = from->list[i].ends;
        }
        return;
    }

    if (!into->by_register)
        leave_exact_range(into);
    hll_merge(into->sketch, from->sketch);
    for (size_t index = 0; index < register_count(into); index++) {
        if (from->claims[index] > into->claims[index]) {
            into->claims[index] = from->claims[index];
            into->winners[index] = from->winners[index];
        }
    }
}

size_t sample_capacity(const struct sample *sample)
{
    return sample->by_register ? register_count(sample) : sample->listed;
}

size_t sample_list(const struct sample *sample, const struct endpoints **flows)
{
    size_t count = 0;
    if (sample->by_register) {
        for (size_t index = 0; index < register_count(sample); index++) {
            flows[count] = &sample->winners[index];
            count += sample->claims[index] != 0;
        }
    } else {
        for (; count < sample->listed; count++)
            flows[count] = &sample->list[count].ends;
    }
    return count;
}
