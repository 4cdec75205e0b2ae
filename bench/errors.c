/* Prints one sweep as CSV: errors PATTERN PRECISION TRIALS HASHED_MAX SIZE... */
#include <inttypes.h>
#include <stdio.h>

#include "base/basics.h"
#include "sweep.h"

int main(int argc, char **argv)
{
    static const char *const names[ESTIMATORS] = {"default", "figure 3", "loglog"};

    if (argc < 6) {
        fputs("usage: errors PATTERN PRECISION TRIALS HASHED_MAX SIZE...\n", stderr);
        return STATUS_USAGE;
    }
    struct sweep sweep = {(enum pattern)strtoul(argv[1], NULL, 10),
                          (unsigned)strtoul(argv[2], NULL, 10),
                          (unsigned)strtoul(argv[3], NULL, 10), strtoull(argv[4], NULL, 10)};
    size_t count = (size_t)argc - 5;
    struct sweep_point *points = must(calloc(count, sizeof *points));
    for (size_t i = 0; i < count; i++)
        points[i].size = strtoull(argv[5 + i], NULL, 10);

    sweep_run(&sweep, points, count);
    puts("estimator,size,bias,deviation,error,coverage");
    for (const struct sweep_point *point = points; point < points + count; point++)
        for (enum estimator e = 0; e < ESTIMATORS; e++)
            printf("%s,%" PRIu64 ",%g,%g,%g,%g\n", names[e], point->size, point->errors[e].bias,
                   point->errors[e].deviation, point->errors[e].error, point->coverage);
    free(points);
    return STATUS_OK;
}
