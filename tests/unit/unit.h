/* What the unit tests share. Each file defines `tests`, and is linked with main.c. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <CUnit/Basic.h>
#include <math.h>
#include <stdint.h>

#include "base/basics.h"

/* It ends with CU_TEST_INFO_NULL. */
extern CU_TestInfo tests[];
#define TEST(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

/* SplitMix64. Seeded, so that a failure can be repeated; a state never repeats a value. */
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

#endif
