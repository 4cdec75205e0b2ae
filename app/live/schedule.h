/* Where live rows begin and end: on the wall clock's boundaries, whatever that clock does. */
#ifndef LIVE_SCHEDULE_H
#define LIVE_SCHEDULE_H

#include <stdbool.h>

#include "base/nanos.h"

/* Both clocks, read at once. */
struct moment {
    nanos wall;
    nanos steady;
};

struct schedule {
    nanos interval;
    nanos row_start;
    nanos deadline;     /* by the steady clock, or NEVER */
    struct moment last; /* when it was last asked */
};

struct cut {
    nanos start, end; /* of the row that is over */
    nanos step;       /* by how much the wall clock jumped, if that ended the row */
    bool is_last;
};

/* `duration` is 0 for a run until stopped. */
struct schedule schedule_begin(nanos interval, nanos duration, struct moment now);

/* How long until the next cut is due, if nothing else happens. */
nanos schedule_wait(const struct schedule *schedule, struct moment now);

/* Returns whether a row ends now. Rows follow each other without a gap, but for a step. */
bool schedule_cut(struct schedule *schedule, struct moment now, bool must_stop, struct cut *cut);

#endif
