/*
 * The two samples of a tally, which say who and what.
 *
 * Flows are ranked by their hash, so all sensors and times that share a key sample the same ones. A
 * flow that remains has been there since its first packet, and its entry is complete.
 *
 * That sample would miss the few large flows. So packets are drawn too, with a chance that grows
 * with their size: the priority sample of Duffield, Lund and Thorup (2007).
 */
#ifndef COUNT_SAMPLES_H
#define COUNT_SAMPLES_H

#include "count/sample.h"

#define FLOW_SAMPLE_CAPACITY 16384 /* at the default precision */
#define PACKET_SAMPLE_CAPACITY 2048
#define PACKET_WEIGHT_MIN 512

struct samples {
    struct sample flows, packets;
    uint64_t ip_packets, bytes; /* of the traffic that they were drawn from */

    /* Both directions of a conversation have its rank, and an entry each. */
    bool is_undirected;

    /* Where a query has kept only some of the entries. */
    bool lacks_flow_volumes;   /* some flows were kept for only a part of their packets */
    bool lacks_packets;        /* the packet sample could not be narrowed, and is empty */
    double undecided[AMOUNTS]; /* at most so many flows, packets and bytes may have been dropped
                                  wrongly */
};

/* A fixed one has all its room from the start. */
struct samples *samples_new(size_t flow_capacity, size_t packet_capacity, bool is_fixed);
void samples_free(struct samples *samples);
void samples_clear(struct samples *samples);
void samples_merge(struct samples *into, const struct samples *from);

/* A packet's rank is a random number over this. The constant lets small packets count too. */
static inline uint64_t packet_weight(uint64_t size)
{
    return MIN(size, UINT16_MAX) + PACKET_WEIGHT_MIN;
}

#endif
