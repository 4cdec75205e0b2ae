/* What a Redis holds: how it was counted, its intervals, and a sensor's entries in them. */
#ifndef STORE_REDIS_CATALOG_H
#define STORE_REDIS_CATALOG_H

#include "store/reader.h"
#include "store/redis/connection.h"
#include "store/redis/layout.h"

/* As it was when it was read. It starts zeroed, and its owner frees `intervals`. */
struct catalog {
    struct short_text method; /* as stored, or "" */
    struct identity identity;
    struct bounds *intervals; /* by start */
    size_t count;
    nanos longest;
};

/* Sets `method` and `identity`. A later layout than ours is REFUSED. */
enum delivery catalog_read_method(struct catalog *catalog, struct redis_connection *connection,
                                  struct error *error);

/* Sets the rest. */
bool catalog_read_index(struct catalog *catalog, struct redis_connection *connection,
                        struct error *error);

/* The place of the first interval that starts at `time` or later. */
size_t catalog_place_of(const struct catalog *catalog, nanos time);

/* Where an entry is. */
struct entry_place {
    struct bounds interval;
    const char *field;
};

/*
 * Visits the sensor's entries whose packet times overlap these, having set `*place` for each. It
 * looks in the catalog's intervals, and in `also` unless that is zeroed.
 */
bool catalog_find_entries(const struct catalog *catalog, struct redis_connection *connection,
                          const char *sensor, const struct traffic *times, struct bounds also,
                          struct visitor *visitor, struct entry_place *place, struct error *error);

#endif
