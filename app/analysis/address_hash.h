/* A quick hash for tables of addresses. It is never stored. */
#ifndef ANALYSIS_ADDRESS_HASH_H
#define ANALYSIS_ADDRESS_HASH_H

#include <stdint.h>

static inline uint64_t multiply_and_fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Of an address's two halves. Senders choose addresses, so the seed has to be random. */
static inline uint64_t hash_address(uint64_t first, uint64_t second, uint64_t seed)
{
    return multiply_and_fold(multiply_and_fold(first ^ seed, second ^ ~seed), 0x9e3779b97f4a7c15);
}

#endif
