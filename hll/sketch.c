/* Making, filling and merging sketches. */
#include "sketch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

/* How many hashes hll_add_burst screens at a time. */
#define SCREEN_BATCH 256

struct hll *hll_new(unsigned precision)
{
    if (precision < HLL_MIN_PRECISION || precision > HLL_MAX_PRECISION) {
        errno = EINVAL;
        return NULL;
    }
    struct hll *sketch = calloc(1, sizeof *sketch + ((size_t)1 << precision));
    if (sketch)
        sketch->precision = sketch->initial_precision = precision;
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
    sketch->item_count = 0;
    sketch->precision = sketch->initial_precision;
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

/* Both screens are free of branches, which random hashes would mispredict. */
static size_t screen_items(const struct hll *sketch, const uint64_t *hashes, size_t count,
                           uint32_t *positions)
{
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        uint16_t item = sketch->slots[first_slot(hashes[i])];
        positions[found] = (uint32_t)i;
        found += (size_t)((item == 0) | (sketch->items[item] != hashes[i]));
    }
    return found;
}

static size_t screen_registers(const struct hll *sketch, const uint64_t *hashes, size_t count,
                               uint32_t *positions)
{
    unsigned precision = sketch->precision;
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t held = sketch->registers[hll_index(hashes[i], precision)];
        positions[found] = (uint32_t)i;
        found += hll_rank(hashes[i], precision) >= held;
    }
    return found;
}

size_t hll_screen(const struct hll *sketch, const uint64_t *hashes, size_t count,
                  uint32_t *positions)
{
    return hll_is_exact(sketch) ? screen_items(sketch, hashes, count, positions)
                                : screen_registers(sketch, hashes, count, positions);
}

void hll_add_burst(struct hll *sketch, const uint64_t *hashes, size_t count)
{
    uint32_t positions[SCREEN_BATCH];

    for (size_t done = 0; done < count; done += SCREEN_BATCH) {
        size_t batch = count - done < SCREEN_BATCH ? count - done : SCREEN_BATCH;
        size_t found = hll_screen(sketch, hashes + done, batch, positions);
        for (size_t i = 0; i < found; i++)
            hll_add(sketch, hashes[done + positions[i]]);
    }
}

/*
 * Raises the registers of `into` by one register of a finer sketch. The index bits that `into`
 * lacks are, to it, the first bits of the rank.
 */
static void raise_from_finer(struct hll *into, size_t index, unsigned rank, unsigned precision)
{
    size_t spare_bits = index >> into->precision;
    if (rank == 0)
        return;
    rank = spare_bits ? 1 + (unsigned)__builtin_ctzll(spare_bits)
                      : rank + (precision - into->precision);
    raise_register(into, hll_index(index, into->precision), rank);
}

bool hll_fold(struct hll *sketch, unsigned precision)
{
    unsigned finer = sketch->precision;
    if (precision < HLL_MIN_PRECISION || precision > finer)
        return false;
    if (precision == finer)
        return true;

    /* In place: a register only ever raises itself or one that was already visited. */
    sketch->precision = precision;
    for (size_t index = 0; index < (size_t)1 << finer; index++) {
        unsigned rank = sketch->registers[index];
        sketch->registers[index] = 0;
        raise_from_finer(sketch, index, rank, finer);
    }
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
    if (from->precision == into->precision) {
        hll_kernels()->max(into->registers, from->registers, hll_register_count(into));
        return;
    }
    for (size_t index = 0; index < hll_register_count(from); index++)
        raise_from_finer(into, index, from->registers[index], from->precision);
}
