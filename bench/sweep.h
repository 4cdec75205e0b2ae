/* Measuring the estimators' errors over many seeded trials, for the benchmark and for its test. */
#ifndef BENCH_SWEEP_H
#define BENCH_SWEEP_H

#include <stddef.h>
#include <stdint.h>

/* The flows that are counted, each trial under a new key of the real hash. */
enum pattern {
    RANDOM_PAIRS,
    SEQUENTIAL_PAIRS, /* both addresses count up */
    ONE_SOURCE_SWEEP, /* through 10.0.0.0/8 */
    IPV6_IN_ONE_NET,  /* hosts of one /64 */
};

enum estimator {
    DEFAULT,
    FIGURE_3,
    LOGLOG,
    ESTIMATORS
};

/* Relative to the truth. */
struct errors {
    double bias;
    double deviation; /* around the mean */
    double error;     /* around the truth: the root mean square */
};

struct sweep_point {
    uint64_t size; /* set by the caller, ascending */
    struct errors errors[ESTIMATORS];
    double coverage; /* by the default's 95% range */
};

struct sweep {
    enum pattern pattern;
    unsigned precision; /* at most 16 */
    unsigned trials;
    /* Beyond this size the registers are not filled by hashing, but drawn from their law. */
    uint64_t hashed_max;
};

void sweep_run(const struct sweep *sweep, struct sweep_point *points, size_t count);

#endif
