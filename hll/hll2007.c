#include "hll2007.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define REGISTER_BITS 5
#define REGISTER_MASK 0x1fU

struct hll2007 {
    unsigned b;
    uint8_t bits[]; /* and a spare byte, since each register is read as two */
};

struct hll2007 *hll2007_new(unsigned b)
{
    if (b < 4 || b > 16) {
        errno = EINVAL;
        return NULL;
    }
    struct hll2007 *sketch = calloc(1, sizeof *sketch + ((size_t)REGISTER_BITS << b) / 8 + 1);
    if (sketch)
        sketch->b = b;
    return sketch;
}

void hll2007_free(struct hll2007 *sketch)
{
    free(sketch);
}

unsigned hll2007_register(const struct hll2007 *sketch, size_t index)
{
    const uint8_t *pair = sketch->bits + index * REGISTER_BITS / 8;
    return (unsigned)(pair[0] | pair[1] << 8) >> index * REGISTER_BITS % 8 & REGISTER_MASK;
}

void hll2007_add(struct hll2007 *sketch, uint32_t hash)
{
    size_t index = hash >> (32 - sketch->b);
    uint32_t rest = hash << sketch->b;
    unsigned rho = rest ? 1 + (unsigned)__builtin_clz(rest) : 33 - sketch->b;

    unsigned held = hll2007_register(sketch, index);
    if (rho > held) {
        uint8_t *pair = sketch->bits + index * REGISTER_BITS / 8;
        unsigned change = (rho ^ held) << index * REGISTER_BITS % 8;
        pair[0] ^= (uint8_t)change;
        pair[1] ^= (uint8_t)(change >> 8);
    }
}

static double alpha(double m)
{
    return m == 16 ? 0.673 : m == 32 ? 0.697 : m == 64 ? 0.709 : 0.7213 / (1 + 1.079 / m);
}

double hll2007_estimate(const struct hll2007 *sketch)
{
    double m = 1 << sketch->b, sum = 0, zeros = 0;
    for (size_t index = 0; index < (size_t)m; index++) {
        unsigned held = hll2007_register(sketch, index);
        sum += 1.0 / (1U << held);
        zeros += held == 0;
    }

    double raw = alpha(m) * m * m / sum;
    if (raw <= 2.5 * m)
        return zeros > 0 ? m * log(m / zeros) : raw;
    if (raw <= 0x1p32 / 30)
        return raw;
    return raw < 0x1p32 ? -0x1p32 * log(1 - raw / 0x1p32) : NAN;
}
