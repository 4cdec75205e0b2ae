/* Austin Appleby's MurmurHash64A, little-endian on every machine, with the seed that Redis uses. */
#include <endian.h>
#include <string.h>

#include "hll.h"

#define SEED UINT64_C(0xadc83b19)
#define MULTIPLIER UINT64_C(0xc6a4a7935bd1e995)

static uint64_t shift_mix(uint64_t x)
{
    return x ^ x >> 47;
}

static uint64_t murmur64a(const uint8_t *bytes, size_t size)
{
    uint64_t hash = SEED ^ size * MULTIPLIER, word;

    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = (hash ^ shift_mix(le64toh(word) * MULTIPLIER) * MULTIPLIER) * MULTIPLIER;
    }
    if (size > 0) {
        for (word = 0; size > 0;)
            word = word << 8 | bytes[--size];
        hash = (hash ^ word) * MULTIPLIER;
    }
    return shift_mix(shift_mix(hash) * MULTIPLIER);
}

bool hll_add_bytes(struct hll *sketch, const void *bytes, size_t size)
{
    return hll_add(sketch, murmur64a(bytes, size));
}
