/* The hosts with the most distinct flows, read from a tally's sample. */
#ifndef COUNT_TOP_H
#define COUNT_TOP_H

#include "count/tally.h"

#define TOP_MAX 1000

enum side {
    AS_SOURCE,
    AS_DESTINATION,
    SIDES,
};

/* "top_sources" and "top_destinations" */
extern const char *const side_names[SIDES];

struct host {
    char name[56]; /* an address, or a network with its length */
    struct hll_count flows;
    nanos peak; /* the start of the interval in which it had that many */
};

/* Most flows first. */
struct host_list {
    struct host *hosts;
    size_t count;
};

struct top {
    struct host_list lists[SIDES];
    uint64_t floor; /* hosts with fewer flows may be missing */
};

struct top_rules {
    unsigned count;       /* hosts in a list */
    unsigned ipv4_prefix; /* 32 and 128 name hosts; shorter ones, networks */
    unsigned ipv6_prefix;
};

struct top_finder;

struct top_finder *top_finder_new(const struct top_rules *rules, enum flow_kind kind);
void top_finder_free(struct top_finder *finder);

/* `counts` and `start` are the tally's. The lists belong to the finder, until its next call. */
struct top top_find(struct top_finder *finder, const struct tally *tally,
                    const struct hll_count counts[MEASURES], nanos start);

#endif
