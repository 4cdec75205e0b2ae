/*
 * --on-incident: runs a program when an incident starts and when it ends, from a thread of its own.
 * One incident's calls run in turn, and those of different incidents side by side.
 */
#ifndef REPORT_HOOK_H
#define REPORT_HOOK_H

#include "report/output.h"

struct hook_counts {
    _Atomic uint64_t calls;    /* those that are over */
    _Atomic uint64_t failures; /* of those: not run, killed, or with a status other than 0 */
};

/*
 * `path` is from find_program. Any thread may read `*counts` until the output is closed. Request a
 * stop before closing it. Closing then ends five seconds after the request, or within a minute
 * while the calls for ends keep finishing. A failed call does not fail the run.
 */
struct output *hook_open(const char *path, const struct run_info *info,
                         const struct hook_counts **counts);

#endif
