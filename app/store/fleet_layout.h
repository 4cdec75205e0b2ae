/* What the writer and the reader of a fleet's keys agree on: layout 1. */
#ifndef STORE_FLEET_LAYOUT_H
#define STORE_FLEET_LAYOUT_H

#include <jansson.h>

#include "store/identity.h"
#include "store/record.h"
#include "store/redis_link.h"

/* The braces put all keys in one slot of a cluster, so that any of them can be merged. */
#define KEY_PREFIX "{hllmon}:"
#define METHOD_KEY KEY_PREFIX "method" /* LAYOUT_VERSION, then the identity */
#define INDEX_KEY KEY_PREFIX "intervals"
#define LAYOUT_VERSION "1 "

/* An interval's name in the index and in its keys: LENGTH:START in seconds, as in 10:1772373600. */
struct short_text fleet_interval_name(nanos length, nanos start);

/* One sensor's part of an interval, without sketches, as a new string of JSON. */
char *fleet_entry_text(const struct record *record);

/* Returns what the record points into, or NULL if the text is no entry. group_add checks it. */
json_t *fleet_entry_parse(const char *text, struct record *record);

enum fleet_state {
    FLEET_KNOWN, /* the fingerprint is "" if nothing is stored yet */
    FLEET_AWAY,
    FLEET_UNUSABLE,
};

enum fleet_state fleet_read_identity(struct redis_link *link, struct identity *identity,
                                     struct error *error);

#endif
