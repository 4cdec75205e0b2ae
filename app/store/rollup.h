/*
 * Roll-ups: each sensor's union over every ten minutes, hour and day, so that a long range is read
 * from a few rows. They change in the same transaction as the intervals.
 */
#ifndef STORE_ROLLUP_H
#define STORE_ROLLUP_H

#include "store/database.h"
#include "store/group.h"

/* Set `database` and `sensor`; the rest starts zeroed. */
struct roller {
    struct database *database;
    int64_t sensor;
    struct group pending; /* neighbouring intervals, so that their roll-ups are rewritten once */
};

void roller_add(struct roller *roller, const struct record *interval);

/* Before the transaction ends. */
void roller_flush(struct roller *roller);

/* Makes anew the roll-ups of the days from that of `first` to that of `last`. */
void roller_rebuild(struct roller *roller, nanos first, nanos last);

#endif
