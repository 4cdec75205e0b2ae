/* A fleet's intervals in Redis. docs/fleets.md describes the keys. */
#ifndef STORE_FLEET_H
#define STORE_FLEET_H

#include "store/archive.h"
#include "store/outbox.h"
#include "store/redis_url.h"

#define FLEET_DEFAULT_KEEP (7 * DAY)

/* Both take over the URL. The writer starts even if the server is away. */
struct courier *fleet_writer_open(struct redis_url url, const struct run_info *info, nanos keep,
                                  struct error *error);
struct archive *fleet_reader_open(struct redis_url url, struct error *error);

#endif
