#include <errno.h>

#include "sketches.h"

/* Also checks that no shorter or longer string passes for it. */
static struct hll *decode_strictly(const uint8_t *bytes, size_t size)
{
    uint8_t *longer = memcpy(must(calloc(size + 1, 1)), bytes, size);
    CU_ASSERT_PTR_NULL(hll_decode(longer, size - 1));
    CU_ASSERT_PTR_NULL(hll_decode(longer, size + 1));
    free(longer);
    struct hll *sketch = hll_decode(bytes, size);
    CU_ASSERT_PTR_NOT_NULL_FATAL(sketch);
    return sketch;
}

static size_t check_own_round_trip(const struct hll *sketch)
{
    uint8_t *bytes = must(malloc(hll_encoded_size_max(sketch)));
    uint8_t *again = must(malloc(hll_encoded_size_max(sketch)));
    size_t size = hll_encode(sketch, bytes);
    struct hll *copy = decode_strictly(bytes, size);
    CU_ASSERT(same_sketch(sketch, copy));
    CU_ASSERT(hll_encode(copy, again) == size && memcmp(bytes, again, size) == 0);
    hll_free(copy);
    free(bytes);
    free(again);
    return size;
}

static void every_encoding_round_trips(void)
{
    uint64_t random = 1;
    for (int trial = 0; trial < 300; trial++) {
        struct hll *sketch =
            sketch_of(random_precision(&random), next_random(&random) / 2, random_size(&random));
        for (uint64_t i = 0; trial % 3 == 0 && i < 4000; i++) /* every rank, equally often */
            hll_add(sketch, i | UINT64_C(1) << 18 << i % 47);
        check_own_round_trip(sketch);

        uint8_t string[HLL_REDIS_SIZE_MAX];
        uint64_t cached;
        size_t size = hll_encode_redis(sketch, string);
        CU_ASSERT_EQUAL(size > 0, hll_fold(sketch, HLL_REDIS_PRECISION));
        if (size > 0) {
            struct hll *copy = decode_strictly(string, size);
            CU_ASSERT(same_registers(sketch, copy) && !hll_is_exact(copy));
            CU_ASSERT(hll_redis_cached_count(string, size, &cached));
            CU_ASSERT_EQUAL(cached, hll_count(copy).value);
            check_own_round_trip(copy);
            hll_free(copy);
        }
        hll_free(sketch);
    }
}

static void sizes_are_as_promised(void)
{
    struct hll *sketch = must(hll_new(14));
    for (size_t size = 1; size < 10000000; size = 2 * size) {
        size_t bytes = check_own_round_trip(with_items(sketch, size / 2, size - size / 2));
        CU_ASSERT(size <= HLL_EXACT_LIMIT ? bytes == 4 + 8 * size : bytes < 6500);
    }
    hll_free(sketch);
}

#define DECODE(literal) hll_decode(literal, sizeof(literal) - 1)
#define STALE_SPARSE "HYLL\1\0\0\0\0\0\0\0\0\0\0\x80"

/* Users have stored these. */
static void version_1_is_pinned(void)
{
    struct hll *exact = must(DECODE("H\1\x0e\0\0\0\0\0\0\0\x40\x05"));
    CU_ASSERT(hll_is_exact(exact) && hll_count(exact).value == 1 && hll_registers(exact)[5] == 1);
    struct hll *estimated = must(DECODE("H\1\4\1\3\x09\x08\x0a\xad\xab\xaa\xaa\0"));
    CU_ASSERT(memcmp(hll_registers(estimated), "\x09\x08\x0a\x08\x09", 5) == 0);
    hll_free(exact);
    hll_free(estimated);
}

static void the_gate_refuses_what_is_invalid(void)
{
    struct hll *valid = must(DECODE(STALE_SPARSE "\x85\x7f\xfd"));
    CU_ASSERT(memcmp(hll_registers(valid), "\2\2\0", 3) == 0);
    CU_ASSERT_FALSE(hll_redis_cached_count(STALE_SPARSE, 16, &(uint64_t){0}));
    hll_free(valid);

    CU_ASSERT_PTR_NULL(DECODE(""));
    CU_ASSERT_PTR_NULL(DECODE(STALE_SPARSE "\x85\x7f\xff"));     /* too many registers */
    CU_ASSERT_PTR_NULL(DECODE(STALE_SPARSE "\x7f\xfe"));         /* too few */
    CU_ASSERT_PTR_NULL(DECODE("H\2\x0e\0"));                     /* a later version */
    CU_ASSERT_PTR_NULL(DECODE("H\1\x13\0"));                     /* no such precision */
    CU_ASSERT_PTR_NULL(DECODE("H\1\4\1\1\x3e\x55\x55\x55\x55")); /* no such rank */
    CU_ASSERT_PTR_NULL(DECODE("H\1\x0e\0"
                              "sameitemsameitem"));

    static uint8_t dense[HLL_REDIS_SIZE_MAX] = {'H', 'Y', 'L', 'L', [16] = 52};
    CU_ASSERT_PTR_NULL(hll_decode(dense, sizeof dense));
    CU_ASSERT_EQUAL(errno, EINVAL);
}

CU_TestInfo tests[] = {
    TEST(every_encoding_round_trips),       TEST(sizes_are_as_promised), TEST(version_1_is_pinned),
    TEST(the_gate_refuses_what_is_invalid), CU_TEST_INFO_NULL,
};
