/* Making, filling and merging sketches. */
#include "sketch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

static void set_precision(struct hll *sketch, unsigned precision)
{
    sketch->precision = precision;
    for (unsigned rank = 1; rank < HLL_RANKS; rank++)
        sketch->zeros_for[rank] = ((UINT64_C(1) << (rank - 1)) - 1) << precision;
}

struct hll *hll_new(unsigned precision)
{
    if (precision < HLL_MIN_PRECISION || precision > HLL_MAX_PRECISION) {
        errno = EINVAL;
        return NULL;
    }
    struct hll *sketch = calloc(1, sizeof *sketch + ((size_t)1 << precision));
    if (sketch) {
        sketch->initial_precision = precision;
        set_precision(sketch, precision);
    }
    return sketch;
}

void hll_free(struct hll *sketch)
{
    free(sketch);
}

void hll_clear(struct hll *sketch)
{
    memset(sketch->registers, 0, hll_register_count(sketch));
    memset(sketch->slots, 0, sizeof sketch->slots);
    sketch->state = HLL_EXACT;
    sketch->item_count = sketch->burst_hashes = 0;
    set_precision(sketch, sketch->initial_precision);
}

bool hll_is_exact(const struct hll *sketch)
{
    return sketch->state == HLL_EXACT;
}

unsigned hll_precision(const struct hll *sketch)
{
    return sketch->precision;
}

const uint8_t *hll_registers(const struct hll *sketch)
{
    return sketch->registers;
}

static size_t first_slot(uint64_t hash)
{
    return hash % HLL_EXACT_SLOTS;
}

/* Returns whether the item is new. One item too many ends the exact range. */
static bool remember(struct hll *sketch, uint64_t hash)
{
    size_t slot = first_slot(hash);
    for (; sketch->slots[slot]; slot = (slot + 1) % HLL_EXACT_SLOTS)
        if (sketch->items[sketch->slots[slot]] == hash)
            return false;

    if (sketch->item_count == HLL_EXACT_LIMIT) {
        sketch->state = HLL_PAST_LIMIT;
    } else {
        sketch->items[++sketch->item_count] = hash;
        sketch->slots[slot] = (uint16_t)sketch->item_count;
    }
    return true;
}

static bool raise_register(struct hll *sketch, size_t index, unsigned rank)
{
    uint8_t before = sketch->registers[index];
    sketch->registers[index] = rank > before ? (uint8_t)rank : before;
    return rank > before;
}

bool hll_add(struct hll *sketch, uint64_t hash)
{
    bool is_new = hll_is_exact(sketch) && remember(sketch, hash);
    unsigned precision = sketch->precision;
    return raise_register(sketch, hll_index(hash, precision), hll_rank(hash, precision)) || is_new;
}

/* False for most items that an exact sketch has, and true for all that it lacks. */
static inline bool may_be_new(const struct hll *sketch, uint64_t hash)
{
    uint16_t item = sketch->slots[first_slot(hash)];
    return (item == 0) | (sketch->items[item] != hash);
}

/* True if the hash outranks its register by `margin` or more, without working out its rank. */
static inline bool may_outrank(const struct hll *sketch, uint64_t hash, uint64_t index_bits,
                               unsigned margin)
{
    return !(hash & sketch->zeros_for[(size_t)sketch->registers[hash & index_bits] + margin]);
}

/* No branch: where items repeat, many tie with their registers, and which ones is random. */
size_t hll_screen(const struct hll *sketch, const uint64_t *hashes, size_t count,
                  uint32_t *positions)
{
    const uint64_t index_bits = hll_register_count(sketch) - 1;
    size_t found = 0;

    if (hll_is_exact(sketch)) {
        for (size_t i = 0; i < count; i++) {
            positions[found] = (uint32_t)i;
            found += may_be_new(sketch, hashes[i]);
        }
        return found;
    }
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        bool passes = may_outrank(sketch, hashes[i], index_bits, 0);
        positions[found] = (uint32_t)i;
        found += passes;
    }
    return found;
}

void hll_add_burst(struct hll *sketch, const uint64_t *hashes, size_t count)
{
    const uint64_t index_bits = hll_register_count(sketch) - 1;
    size_t i = 0;

    for (; i < count && hll_is_exact(sketch); i++)
        if (may_be_new(sketch, hashes[i]))
            hll_add(sketch, hashes[i]);

    /* While many hashes raise a register, a branch on that would often be mispredicted. */
    if (sketch->burst_hashes < 4 * hll_register_count(sketch)) {
        const unsigned precision = sketch->precision;
        sketch->burst_hashes += count - i;
        for (; i < count; i++)
            raise_register(sketch, hashes[i] & index_bits, hll_rank(hashes[i], precision));
    }
#pragma GCC unroll 8
    for (; i < count; i++)
        if (__builtin_expect(may_outrank(sketch, hashes[i], index_bits, 1), false))
            sketch->registers[hashes[i] & index_bits] =
                (uint8_t)hll_rank(hashes[i], sketch->precision);
}

/* The index bits that the coarser sketch lacks are, to it, the first bits of the rank. */
void hll_raise_from_finer(uint8_t *registers, unsigned precision, const uint8_t *finer,
                          unsigned finer_precision)
{
    for (size_t index = 0; index < (size_t)1 << finer_precision; index++) {
        size_t spare_bits = index >> precision;
        unsigned rank = spare_bits ? 1 + (unsigned)__builtin_ctzll(spare_bits)
                                   : finer[index] + (finer_precision - precision);
        uint8_t *coarse = &registers[hll_index(index, precision)];
        if (finer[index] && rank > *coarse)
            *coarse = (uint8_t)rank;
    }
}

bool hll_fold(struct hll *sketch, unsigned precision)
{
    size_t before = hll_register_count(sketch);
    if (precision < HLL_MIN_PRECISION || precision > sketch->precision)
        return false;

    hll_raise_from_finer(sketch->registers, precision, sketch->registers, sketch->precision);
    set_precision(sketch, precision);
    memset(sketch->registers + hll_register_count(sketch), 0, before - hll_register_count(sketch));
    return true;
}

void hll_merge(struct hll *into, const struct hll *from)
{
    if (from->precision < into->precision)
        hll_fold(into, from->precision);

    if (hll_is_exact(from)) {
        hll_add_burst(into, from->items + 1, from->item_count);
        return;
    }
    if (into->state != HLL_PAST_LIMIT)
        into->state = from->state;
    if (from->precision == into->precision)
        hll_kernels()->max(into->registers, from->registers, hll_register_count(into));
    else
        hll_raise_from_finer(into->registers, into->precision, from->registers, from->precision);
}

bool hll_count_union(const struct hll *const *sketches, size_t count, struct hll_count *result)
{
    struct hll *all = hll_new(count ? sketches[0]->precision : HLL_MIN_PRECISION);
    if (!all)
        return false;
    for (size_t i = 0; i < count; i++)
        hll_merge(all, sketches[i]);
    *result = hll_count(all);
    hll_free(all);
    return true;
}
