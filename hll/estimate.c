/*
 * The improved estimator of Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog
 * sketches" (2017). It needs no range switch and no table: sigma accounts for the registers that
 * are still 0, and tau for those that have reached the highest rank.
 */
#include <math.h>

#include "kernels.h"
#include "sketch.h"

#define ALPHA_INFINITY 0.721347520444481703680 /* 1 / (2 ln 2) */
#define Z_95 1.96

/* x + the sum over k >= 1 of x^(2^k) 2^(k-1), until it stops changing. */
static double sigma(double x)
{
    if (x == 1)
        return INFINITY;
    double sum = x, weight = 1, before;
    do {
        before = sum;
        x *= x;
        sum += x * weight;
        weight *= 2;
    } while (sum != before);
    return sum;
}

/* (1 - x - the sum over k >= 1 of (1 - x^(2^-k))^2 2^-k) / 3, likewise. */
static double tau(double x)
{
    if (x == 0 || x == 1)
        return 0;
    double sum = 1 - x, weight = 1, before;
    do {
        before = sum;
        x = sqrt(x);
        weight /= 2;
        sum -= (1 - x) * (1 - x) * weight;
    } while (sum != before);
    return sum / 3;
}

/*
 * Ertl's constant is the limit for many registers, and overestimates by 7% with 16 of them. The
 * 2007 paper's constants for each m remove that. From precision 14 on they differ from the limit
 * by under 0.007%, and keeping the limit keeps the estimate equal to Redis's.
 */
static double alpha(unsigned precision)
{
    static const double few_registers[] = {0.673102, 0.697123, 0.709208};

    if (precision <= 6)
        return few_registers[precision - HLL_MIN_PRECISION];
    if (precision < 14)
        return ALPHA_INFINITY / (1 + 1.079 / (1 << precision));
    return ALPHA_INFINITY;
}

static double standard_error(unsigned precision)
{
    static const double few_registers[] = {1.106, 1.070, 1.054, 1.046};

    double beta = precision <= 7 ? few_registers[precision - HLL_MIN_PRECISION] : 1.04;
    return beta / sqrt(1 << precision);
}

double hll_estimate_registers(const uint8_t *registers, unsigned precision)
{
    uint32_t histogram[HLL_RANKS] = {0};
    hll_kernels()->histogram(registers, (size_t)1 << precision, histogram);

    double m = 1 << precision;
    unsigned max_rank = hll_max_rank(precision);
    double sum = m * tau((m - histogram[max_rank]) / m);
    for (unsigned rank = max_rank - 1; rank >= 1; rank--)
        sum = (sum + histogram[rank]) / 2;
    sum += m * sigma(histogram[0] / m);
    return alpha(precision) * m * m / sum;
}

double hll_estimate(const struct hll *sketch)
{
    return hll_estimate_registers(sketch->registers, sketch->precision);
}

/* Saturated registers estimate infinity. */
static uint64_t to_count(double whole_number, uint64_t least)
{
    if (whole_number >= 0x1p64)
        return UINT64_MAX;
    return (uint64_t)whole_number > least ? (uint64_t)whole_number : least;
}

struct hll_count hll_count(const struct hll *sketch)
{
    if (hll_is_exact(sketch))
        return (struct hll_count){sketch->item_count, sketch->item_count, sketch->item_count};

    uint64_t least = sketch->state == HLL_PAST_LIMIT ? HLL_EXACT_LIMIT + 1 : 0;
    double estimate = fmax(hll_estimate(sketch), (double)least);
    /* The error is a factor rather than an amount, which shows when registers are few. */
    double spread = exp(Z_95 * standard_error(sketch->precision));
    return (struct hll_count){
        .value = to_count(round(estimate), least),
        .low = to_count(floor(estimate / spread), least),
        .high = to_count(ceil(estimate * spread), least),
    };
}
