/* The items of the samples, grouped by the host or network at one of their ends. */
#ifndef ANALYSIS_HOST_TABLE_H
#define ANALYSIS_HOST_TABLE_H

#include "analysis/estimate.h"

/* An end is an item's number times two, plus the side. */
struct host_group {
    uint32_t last_end; /* 1 plus that */
    uint32_t items;    /* that have some of the amount */
    double amount;
};

/* It starts zeroed, and keeps its memory from one use to the next. */
struct host_table {
    const struct samples *samples;
    uint64_t masks[2][2]; /* by is_ipv6 */
    unsigned prefixes[2];
    uint64_t seed;

    struct host_group *groups;
    size_t group_count;
    uint32_t *slots; /* open addressing: 1 plus a group's place, or 0 */
    size_t slot_count;
    uint32_t *earlier; /* for each end: 1 plus the group's end before it, or 0 */
    size_t group_room, slot_room, earlier_room;
};

/* Starts afresh, with room for so many ends, to group them by networks of these lengths. */
void host_table_begin(struct host_table *table, const struct samples *samples,
                      const unsigned prefixes[2], size_t ends);
void host_table_release(struct host_table *table);

void host_table_add(struct host_table *table, size_t item, enum side side, double amount);

/* Adds every item by one of its ends or, with SIDES, once for each group that it touches. */
void host_table_fill(struct host_table *table, const struct samples *samples,
                     const unsigned prefixes[2], enum side side, enum amount amount);

/* The group of a network that is as long as the table's, or NULL. */
const struct host_group *host_table_find(const struct host_table *table,
                                         const struct prefix *address);

struct prefix group_address(const struct host_table *table, const struct host_group *group);

/* Replaces the subset's items by the group's. `group` may be NULL. */
void group_items(const struct host_table *table, const struct host_group *group,
                 struct subset *subset);

#endif
