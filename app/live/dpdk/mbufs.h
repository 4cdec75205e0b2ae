/* From mbufs to the packet path. */
#ifndef LIVE_DPDK_MBUFS_H
#define LIVE_DPDK_MBUFS_H

#include <rte_mbuf.h>

#include "base/basics.h"
#include "count/counter.h"

/* Vector drivers return nothing for small bursts. */
#define DPDK_BURST 64

/* Counts at most DPDK_BURST Ethernet frames, and leaves the mbufs to the caller. */
void count_mbufs(struct counter *counter, struct rte_mbuf *const *mbufs, size_t count,
                 struct tally *tally);

#endif
