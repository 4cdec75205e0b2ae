/*
 * Roll-ups: a sensor's union over ten minutes, an hour or a day, so that a long range is read from
 * a few rows. One that is missing costs only time, since its parts are read instead.
 */
#ifndef STORE_HISTORY_ROLLUP_H
#define STORE_HISTORY_ROLLUP_H

#include "store/history/select.h"

/*
 * For a writer that goes on from an interval that starts at `from` to one at `to`, or to NEVER:
 * writes the missing roll-ups of the spans that it leaves.
 */
void roll_up(const struct stored_sensor *sensor, const char *old_tunnels, nanos from, nanos to);

/* Stores a ready-made SHORTEST_ROLLUP, if it is the union of exactly the stored intervals. */
void offer_rollup(const struct stored_sensor *sensor, struct record *record);

#endif
