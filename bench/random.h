/* Random numbers for the benchmarks and the tests. */
#ifndef BENCH_RANDOM_H
#define BENCH_RANDOM_H

#include <stddef.h>
#include <stdint.h>

/* SplitMix64. Seeded, so that a run can be repeated; a state never repeats a value. */
static inline uint64_t next_random(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static inline size_t random_below(uint64_t *state, size_t bound)
{
    return next_random(state) % bound;
}

static inline void random_fill(uint64_t *state, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)next_random(state);
}

/* The same for the same number, and unlike its neighbours'. */
static inline uint64_t scramble(uint64_t number)
{
    return next_random(&number);
}

#endif
