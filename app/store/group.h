/* The union of stored records: a roll-up, or a row of a query. */
#ifndef STORE_GROUP_H
#define STORE_GROUP_H

#include "base/basics.h"
#include "store/record.h"

/* A merged list keeps as many hosts as the longest list in it had, within these bounds. */
#define MERGED_HOSTS_MIN 20
#define MERGED_HOSTS_MAX 100

/* It starts zeroed. */
struct group {
    struct tally *tally; /* NULL while it is empty */
    nanos start, end;    /* of what it really covers */
    struct drops drops;
    unsigned links_down; /* the most in any record */
    struct strings sensors;
    struct strings filters;

    /* Each host with the most flows that it had in one interval. */
    size_t longest_list;
    size_t host_counts[SIDES];
    struct host hosts[SIDES][MERGED_HOSTS_MAX + 1];
    uint64_t top_floor;
};

/*
 * Stored bytes are checked here. Returns false, having added nothing, for a damaged record.
 * Without `sketches` it adds only the rest, to a group that has had the sketches already.
 */
bool group_add(struct group *group, const struct record *record, bool sketches);

/* `from` is not empty. */
void group_merge(struct group *into, const struct group *from);

/* A row of what it covers, with at most `hosts` in a list. It points into the group. */
struct row group_row(struct group *group, size_t hosts);

void group_clear(struct group *group);

#endif
