/* The input is an encoded sketch. Whatever passes the gate must be safe to use and to store. */
#include <hll.h>
#include <string.h>

#include "base/basics.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    hll_redis_cached_count(data, size, &(uint64_t){0});
    struct hll *sketch = hll_decode(data, size);
    if (!sketch)
        return 0;

    struct hll_count count = hll_count(sketch);
    REQUIRE(count.low <= count.value && count.value <= count.high);

    uint8_t *bytes = must(malloc(hll_encoded_size_max(sketch))), string[HLL_REDIS_SIZE_MAX];
    struct hll *copy = hll_decode(bytes, hll_encode(sketch, bytes));
    REQUIRE(copy && hll_count(copy).value == count.value);
    REQUIRE(memcmp(hll_registers(copy), hll_registers(sketch), (size_t)1 << hll_precision(copy)) ==
            0);

    struct hll *from_redis = hll_decode(string, hll_encode_redis(sketch, string));
    REQUIRE(from_redis || hll_precision(sketch) < HLL_REDIS_PRECISION);
    hll_fold(copy, HLL_MIN_PRECISION);
    hll_merge(sketch, copy);
    hll_count(sketch);

    hll_free(from_redis);
    hll_free(copy);
    hll_free(sketch);
    free(bytes);
    return 0;
}
