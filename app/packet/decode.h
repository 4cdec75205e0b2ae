/* From a burst of frames to the flow keys of its IP packets. */
#ifndef PACKET_DECODE_H
#define PACKET_DECODE_H

#include <stddef.h>

#include "packet/flow.h"
#include "packet/frame.h"

#define BURST_MAX 256

/* Zero it once, then reuse it under the same rules: the bytes that they leave out stay zero. */
struct flow_burst {
    _Alignas(32) struct flow4 ipv4[BURST_MAX];
    struct flow6 ipv6[BURST_MAX];
    size_t ipv4_count;
    size_t ipv6_count;
};

/* What became of the frames. */
struct traffic {
    uint64_t bytes;
    uint64_t ip_packets;
    uint64_t non_ip;
    uint64_t undecoded;
    uint64_t filtered; /* these are in no other count */
    nanos first, last; /* the times of the earliest and latest packet that counts */

    /* For advice to the user. */
    uint64_t snapped;     /* the snap length cut off addresses, ports or an inner header */
    uint32_t snap_length; /* the longest that did so */
    uint64_t tunnelled;   /* with outer headers counted, and estimated from a sample */
};

#define NO_TRAFFIC ((struct traffic){.first = NEVER})

static inline uint64_t traffic_packets(const struct traffic *traffic)
{
    return traffic->ip_packets + traffic->non_ip + traffic->undecoded;
}

/* Widens the times. */
void traffic_cover(struct traffic *traffic, nanos first, nanos last);
void traffic_add(struct traffic *sum, const struct traffic *more);

/*
 * Fills `flows` from at most BURST_MAX frames, and adds every frame to `traffic`. It covers their
 * times only under a filter. Without one every frame counts, and the source knows the times.
 */
void decode_burst(const struct flow_rules *rules, const struct frame *frames, size_t count,
                  struct flow_burst *flows, struct traffic *traffic);

#endif
