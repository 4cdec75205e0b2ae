/* The part of the packet path that fills the two samples. */
#ifndef COUNT_SAMPLER_H
#define COUNT_SAMPLER_H

#include "count/samples.h"
#include "packet/decode.h"

/*
 * Draws from a burst's IPv4 or IPv6 packets, whose flows have these hashes. Packets without a time
 * are numbered from a `serial` that no others have; else it is 0. Returns whether every flow was
 * known already.
 */
bool samples_add_burst(struct samples *samples, const struct flow_burst *flows, bool ipv6,
                       const uint64_t *hashes, uint64_t serial);

#endif
