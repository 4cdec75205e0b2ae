/*
 * HyperLogLog sketches: count the distinct items of a stream in fixed memory.
 *
 * A sketch of precision p has m = 2^p registers and a standard error of 1.04/sqrt(m). Up to
 * HLL_EXACT_LIMIT items it also keeps their hashes, and its count is exact.
 *
 * Items are 64-bit hashes, which must look uniformly random. Where an adversary chooses the items,
 * use a keyed hash. Registers follow Redis: the low p bits choose one, and it keeps the highest
 * rank seen, which is 1 plus the trailing zeros of the other bits.
 *
 * Adding, merging and counting one sketch never allocate. A sketch has no lock: any number of
 * threads may read one that nobody changes.
 */
#ifndef HLL_H
#define HLL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define HLL_MIN_PRECISION 4
#define HLL_MAX_PRECISION 18
#define HLL_EXACT_LIMIT 2048

struct hll;

/* A count and its 95% range. All three are equal when the count is exact. */
struct hll_count {
    uint64_t value;
    uint64_t low;
    uint64_t high;
};

/* An empty sketch, or NULL with errno EINVAL (precision out of range) or ENOMEM. */
struct hll *hll_new(unsigned precision);
void hll_free(struct hll *sketch);

/* Empties the sketch and restores the precision that it was made with. */
void hll_clear(struct hll *sketch);

/* Returns whether the sketch changed. While it is exact, that is whether the item was new. */
bool hll_add(struct hll *sketch, uint64_t hash);

/* The same as adding each hash in turn, and several times as fast. */
void hll_add_burst(struct hll *sketch, const uint64_t *hashes, size_t count);

/* Adds bytes as Redis's PFADD does, by MurmurHash64A under its fixed seed. Returns as hll_add. */
bool hll_add_bytes(struct hll *sketch, const void *bytes, size_t size);

/*
 * For callers that attach data to the items that set registers. Writes to `positions`, which has
 * room for `count`, the position of every hash that is new to an exact sketch or, past the exact
 * range, ranks at least as high as its register. It may list others too. Returns how many.
 */
size_t hll_screen(const struct hll *sketch, const uint64_t *hashes, size_t count,
                  uint32_t *positions);

/*
 * Makes `into` what it would be had it seen the items of `from` too. It takes the lower of the
 * two precisions, and stays exact if both were and the union fits.
 */
void hll_merge(struct hll *into, const struct hll *from);

/*
 * Lowers the precision, as if the sketch had been made with it. Returns false, and changes
 * nothing, if `precision` is above the sketch's own or below HLL_MIN_PRECISION.
 */
bool hll_fold(struct hll *sketch, unsigned precision);

/* The number of distinct items: exact where the sketch is, else estimated. */
struct hll_count hll_count(const struct hll *sketch);

/* The count of the union, which changes none of the sketches. Returns false without memory. */
bool hll_count_union(const struct hll *const *sketches, size_t count, struct hll_count *result);

/* The estimate from the registers alone. At precision 14 it rounds to Redis's PFCOUNT. */
double hll_estimate(const struct hll *sketch);

bool hll_is_exact(const struct hll *sketch);
unsigned hll_precision(const struct hll *sketch);

/* The 2^precision registers, a byte each. They belong to the sketch. */
const uint8_t *hll_registers(const struct hll *sketch);

static inline size_t hll_index(uint64_t hash, unsigned precision)
{
    return (size_t)(hash & ((UINT64_C(1) << precision) - 1));
}

/* From 1 to 65 - precision. */
static inline unsigned hll_rank(uint64_t hash, unsigned precision)
{
    return 1 + (unsigned)__builtin_ctzll(hash >> precision | UINT64_C(1) << (64 - precision));
}

/* The room that hll_encode may need for this sketch. */
size_t hll_encoded_size_max(const struct hll *sketch);

/*
 * Writes the library's own versioned encoding, and returns its size: 4 bytes and 8 an item in the
 * exact range, about 3 bits a register past it. Equal sketches give equal bytes.
 */
size_t hll_encode(const struct hll *sketch, uint8_t *out);

#define HLL_REDIS_PRECISION 14
#define HLL_REDIS_SIZE_MAX 12304

/*
 * Writes the string that Redis would store, sparse or dense, with its count cached. A higher
 * precision is folded. Returns the size, or 0 for a lower precision.
 */
size_t hll_encode_redis(const struct hll *sketch, uint8_t out[HLL_REDIS_SIZE_MAX]);

/*
 * Reads either encoding, and is safe on any bytes. Returns a new sketch, or NULL with errno
 * EINVAL or ENOMEM. Redis keeps no items, so a sketch from there is never exact.
 */
struct hll *hll_decode(const void *bytes, size_t size);

/* Reads the count cached in a Redis string. Returns false if it is stale, or there is no header. */
bool hll_redis_cached_count(const void *bytes, size_t size, uint64_t *count);

/*
 * Vector instructions are used where the CPU has them, with the same results bit for bit. This
 * allows or forbids them for the whole process; call it while no other thread uses the library.
 * Returns whether they are now in use.
 */
bool hll_use_vectors(bool allowed);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
