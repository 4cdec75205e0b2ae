/* The Ethernet types that are neither decoded nor well known, and how many frames had each. */
#ifndef PACKET_UNKNOWN_H
#define PACKET_UNKNOWN_H

#include <stddef.h>
#include <stdint.h>

#define UNKNOWN_TYPES_MAX 64

/*
 * It starts zeroed. If there are too many types, it keeps the lowest ones. Their counts are then
 * still exact, and the order of adding and merging never matters.
 */
struct unknown_types {
    uint64_t frames; /* of all types, kept or not */
    size_t count;
    struct type_count {
        uint16_t type;
        uint64_t frames;
    } kept[UNKNOWN_TYPES_MAX]; /* by rising type */
};

void unknown_types_add(struct unknown_types *types, uint16_t type);
void unknown_types_merge(struct unknown_types *into, const struct unknown_types *from);

/* The commonest of those kept, and the lowest among equals. */
struct type_count unknown_types_commonest(const struct unknown_types *types);

#endif
