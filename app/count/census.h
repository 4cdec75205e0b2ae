/* How many sampled flows each host, or each network, has. */
#ifndef COUNT_CENSUS_H
#define COUNT_CENSUS_H

#include "count/pair.h"

struct census_entry {
    uint64_t words[2]; /* the bytes of the address, cut to its prefix */
    uint32_t is_ipv6;
    uint32_t samples;
};

struct census {
    struct census_entry *entries; /* in order of arrival */
    size_t count;

    uint64_t masks[2][2]; /* by is_ipv6 */
    uint64_t seeds[2];    /* senders choose addresses, so they must not know the table's hash */
    uint32_t *slots;      /* open addressing: 1 plus an entry's position, or 0 */
    size_t slot_count, slot_capacity;
};

struct census census_make(unsigned ipv4_prefix, unsigned ipv6_prefix);
void census_release(struct census *census);

/* Starts afresh, and credits each flow to its source or its destination, or to `both` ends. */
void census_take(struct census *census, const struct pair *flows, size_t count, bool destinations,
                 bool both);

#endif
