#include "count/sample.h"

#include <string.h>

#include "base/basics.h"

struct listed_flow {
    uint64_t hash;
    bool is_ipv6;
    uint8_t addresses[32];
};

/* Small, because there is one for each register, and they are touched at random. */
struct seat {
    uint64_t claim; /* 0 while the register is empty */
    uint8_t ipv4_addresses[8];
};

struct sample {
    struct hll *sketch;
    unsigned precision;

    /* In the exact range. */
    size_t listed;
    struct listed_flow *list;

    /* Past it, by register. Their pages stay untouched until they are needed. */
    bool by_register;
    struct seat *seats;
    uint8_t (*ipv6_addresses)[32];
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
    sample->list = must(malloc(HLL_EXACT_LIMIT * sizeof *sample->list));
    sample->seats = must(malloc(register_count(sample) * sizeof *sample->seats));
    sample->ipv6_addresses = must(malloc(register_count(sample) * sizeof *sample->ipv6_addresses));
    return sample;
}

void sample_free(struct sample *sample)
{
    if (!sample)
        return;
    free(sample->list);
    free(sample->seats);
    free(sample->ipv6_addresses);
    free(sample);
}

void sample_clear(struct sample *sample)
{
    sample->by_register = false;
    sample->listed = 0;
    hll_clear(sample->sketch);
}

/*
 * The rank above the inverted hash, so that the greater claim wins. Rivals share the low bits of
 * their hashes, which frees the lowest for the family.
 */
static uint64_t claim_of(uint64_t hash, unsigned precision, bool is_ipv6)
{
    return (uint64_t)hll_rank(hash, precision) << 58 | ~hash >> 7 << 1 | is_ipv6;
}

static struct pair seated_at(const struct sample *sample, size_t index)
{
    bool is_ipv6 = sample->seats[index].claim & 1;
    return (struct pair){
        is_ipv6 ? sample->ipv6_addresses[index] : sample->seats[index].ipv4_addresses, is_ipv6};
}

/* Returns whether the flow won the seat. */
static ALWAYS_INLINE bool contest(struct sample *sample, size_t index, uint64_t claim,
                                  struct pair pair)
{
    struct seat *seat = &sample->seats[index];
    if (claim <= seat->claim)
        return false;
    seat->claim = claim;
    if (pair.is_ipv6)
        memcpy(sample->ipv6_addresses[index], pair.addresses, sizeof *sample->ipv6_addresses);
    else
        memcpy(seat->ipv4_addresses, pair.addresses, sizeof seat->ipv4_addresses);
    return true;
}

static ALWAYS_INLINE bool contest_register(struct sample *sample, uint64_t hash, struct pair pair)
{
    unsigned precision = sample->precision;
    return contest(sample, hll_index(hash, precision), claim_of(hash, precision, pair.is_ipv6),
                   pair);
}

static struct pair listed_at(const struct sample *sample, size_t position)
{
    return (struct pair){sample->list[position].addresses, sample->list[position].is_ipv6};
}

static void leave_exact_range(struct sample *sample)
{
    sample->by_register = true;
    memset(sample->seats, 0, register_count(sample) * sizeof *sample->seats);
    for (size_t i = 0; i < sample->listed; i++)
        contest_register(sample, sample->list[i].hash, listed_at(sample, i));
}

static void add_flow(struct sample *sample, uint64_t hash, struct pair pair)
{
    bool changed = hll_add(sample->sketch, hash);
    if (changed && !sample->by_register && sample->listed == HLL_EXACT_LIMIT)
        leave_exact_range(sample);

    if (sample->by_register) {
        contest_register(sample, hash, pair);
    } else if (changed) {
        struct listed_flow *flow = &sample->list[sample->listed++];
        flow->hash = hash;
        flow->is_ipv6 = pair.is_ipv6;
        memcpy(flow->addresses, pair.addresses, 2 * address_size(pair.is_ipv6));
    }
}

void sample_add_burst(struct sample *sample, const struct flow_burst *flows, bool ipv6,
                      const uint64_t *hashes, size_t count)
{
    uint32_t positions[BURST_MAX];
    size_t found = hll_screen(sample->sketch, hashes, count, positions);

    if (!sample->by_register) {
        for (size_t i = 0; i < found; i++)
            add_flow(sample, hashes[positions[i]], pair_at(flows, ipv6, positions[i]));
        return;
    }

    /* Who wins is random, so the winners are picked out without a branch before they are seated. */
    const unsigned precision = sample->precision;
    size_t winners = 0;
    for (size_t i = 0; i < found; i++) {
        uint64_t hash = hashes[positions[winners] = positions[i]];
        winners +=
            claim_of(hash, precision, ipv6) > sample->seats[hll_index(hash, precision)].claim;
    }
    uint64_t winning_hashes[BURST_MAX];
    for (size_t i = 0; i < winners; i++) {
        winning_hashes[i] = hashes[positions[i]];
        contest_register(sample, winning_hashes[i], pair_at(flows, ipv6, positions[i]));
    }
    if (winners)
        hll_add_burst(sample->sketch, winning_hashes, winners);
}

void sample_merge(struct sample *into, const struct sample *from)
{
    if (!from->by_register) {
        for (size_t i = 0; i < from->listed; i++)
            add_flow(into, from->list[i].hash, listed_at(from, i));
        return;
    }

    if (!into->by_register)
        leave_exact_range(into);
    hll_merge(into->sketch, from->sketch);
    for (size_t index = 0; index < register_count(into); index++)
        contest(into, index, from->seats[index].claim, seated_at(from, index));
}

size_t sample_capacity(const struct sample *sample)
{
    return sample->by_register ? register_count(sample) : sample->listed;
}

size_t sample_list(const struct sample *sample, struct pair *flows)
{
    size_t count = 0;
    if (sample->by_register) {
        for (size_t index = 0; index < register_count(sample); index++) {
            flows[count] = seated_at(sample, index);
            count += sample->seats[index].claim != 0;
        }
    } else {
        for (; count < sample->listed; count++)
            flows[count] = listed_at(sample, count);
    }
    return count;
}
