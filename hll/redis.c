/*
 * Redis's HyperLogLog strings.
 *
 *     0      4          5       8                             16
 *     | HYLL | encoding | 0 0 0 | cached count, little-endian | registers ...
 *                                 (its top bit: stale)
 *
 * Dense (0): 16,384 registers of 6 bits, the least significant bit first.
 * Sparse (1): runs that cover the registers exactly. Each field holds its value minus one.
 *
 *     00nnnnnn             1 to 64 zeros
 *     01nnnnnn nnnnnnnn    1 to 16,384 zeros
 *     1vvvvvnn             the value 1 to 32, 1 to 4 times
 */
#include <endian.h>
#include <math.h>
#include <string.h>

#include "sketch.h"

#define REGISTERS ((size_t)1 << HLL_REDIS_PRECISION)
#define HEADER_SIZE 16
#define CACHE_OFFSET 8
#define STALE (UINT64_C(1) << 63)
#define SPARSE_SIZE_MAX 3000 /* where Redis turns dense by default */

enum {
    DENSE,
    SPARSE
};
enum {
    LONG_ZEROS = 0x40,
    VALUES = 0x80
};

/* Returns the size with the header, or 0 if the registers do not fit this form. */
static size_t write_sparse(const uint8_t *registers, uint8_t *out)
{
    size_t size = HEADER_SIZE;
    for (size_t index = 0, run; index < REGISTERS; index += run) {
        unsigned value = registers[index];
        size_t longest = value ? 4 : REGISTERS;
        for (run = 1; run < longest && index + run < REGISTERS && registers[index + run] == value;)
            run++;

        if (value)
            out[size++] = (uint8_t)(VALUES | (value - 1) << 2 | (run - 1));
        else if (run > 64)
            out[size++] = (uint8_t)(LONG_ZEROS | (run - 1) >> 8);
        if (!value)
            out[size++] = (uint8_t)(run - 1);
        if (value > 32 || size > SPARSE_SIZE_MAX)
            return 0;
    }
    return size;
}

static bool read_sparse(uint8_t *registers, const uint8_t *at, const uint8_t *end)
{
    size_t index = 0;
    while (at < end) {
        uint8_t code = *at++;
        size_t run = code & (code & VALUES ? 0x03 : 0x3f);
        if ((code & (VALUES | LONG_ZEROS)) == LONG_ZEROS) {
            if (at == end)
                return false;
            run = run << 8 | *at++;
        }
        if (++run > REGISTERS - index)
            return false;
        memset(registers + index, code & VALUES ? 1 + (code >> 2 & 0x1f) : 0, run);
        index += run;
    }
    return index == REGISTERS;
}

/* Four registers fill three bytes. */
static size_t write_dense(const uint8_t *registers, uint8_t *out)
{
    out += HEADER_SIZE;
    for (const uint8_t *four = registers; four < registers + REGISTERS; four += 4, out += 3) {
        uint32_t bits = htole32((uint32_t)(four[0] | four[1] << 6 | four[2] << 12 | four[3] << 18));
        memcpy(out, &bits, 3);
    }
    return HLL_REDIS_SIZE_MAX;
}

static bool read_dense(uint8_t *registers, const uint8_t *at)
{
    bool is_valid = true;
    for (size_t index = 0; index < REGISTERS; at += 3) {
        uint32_t bits = (uint32_t)(at[0] | at[1] << 8 | at[2] << 16);
        for (int i = 0; i < 4; i++, bits >>= 6) {
            registers[index++] = bits & 0x3f;
            is_valid &= (bits & 0x3f) <= hll_max_rank(HLL_REDIS_PRECISION);
        }
    }
    return is_valid;
}

size_t hll_encode_redis(const struct hll *sketch, uint8_t out[HLL_REDIS_SIZE_MAX])
{
    if (sketch->precision < HLL_REDIS_PRECISION)
        return 0;
    uint8_t registers[REGISTERS] = {0};
    hll_raise_from_finer(registers, HLL_REDIS_PRECISION, sketch->registers, sketch->precision);

    size_t size = write_sparse(registers, out);
    double count = round(hll_estimate_registers(registers, HLL_REDIS_PRECISION));
    uint64_t cache = htole64(count < 0x1p63 ? (uint64_t)count : STALE);
    memcpy(out, (uint8_t[]){'H', 'Y', 'L', 'L', size ? SPARSE : DENSE, 0, 0, 0}, CACHE_OFFSET);
    memcpy(out + CACHE_OFFSET, &cache, sizeof cache);
    return size ? size : write_dense(registers, out);
}

static bool has_header(const uint8_t *bytes, size_t size)
{
    return size >= HEADER_SIZE && memcmp(bytes, "HYLL", 4) == 0 && bytes[4] <= SPARSE &&
           (bytes[5] | bytes[6] | bytes[7]) == 0;
}

bool hll_read_redis(struct hll *sketch, const uint8_t *bytes, size_t size)
{
    sketch->state = HLL_REGISTERS;
    if (!has_header(bytes, size))
        return false;
    if (bytes[4] == SPARSE)
        return read_sparse(sketch->registers, bytes + HEADER_SIZE, bytes + size);
    return size == HLL_REDIS_SIZE_MAX && read_dense(sketch->registers, bytes + HEADER_SIZE);
}

bool hll_redis_cached_count(const void *bytes, size_t size, uint64_t *count)
{
    if (!has_header(bytes, size))
        return false;
    memcpy(count, (const uint8_t *)bytes + CACHE_OFFSET, sizeof *count);
    *count = le64toh(*count);
    return !(*count & STALE);
}
