/*
 * When to print rows early. Intervals stay open as long as they can, for the sake of disordered
 * packets; but behind a slow pipe someone is waiting to see them.
 */
#ifndef REPLAY_PACE_H
#define REPLAY_PACE_H

#include "replay/feed.h"

/* It starts zeroed. */
struct pace {
    nanos last_time;     /* of the last frame */
    nanos position;      /* the same, unless that frame looks like a stray */
    nanos arrival;       /* when it came, by the wall clock */
    nanos checked_at;    /* by the steady clock */
    nanos last_position; /* at that check */
    bool was_fed;        /* since then the pipe has, at least once, kept up with its reader */
};

/* Takes note of a slice. Returns the time before which no more frames are expected, or 0. */
nanos pace_observe(struct pace *pace, const struct slice *slice);

#endif
