#include "live/dpdk/mbufs.h"

#include <rte_prefetch.h>

/* How much of a chained frame is looked at. */
#define HEAD_SIZE 2048

/* Field by field: built aside and copied, a frame would stall the CPU's store forwarding. */
static void describe(const struct rte_mbuf *mbuf, struct frame *frame)
{
    frame->data = rte_pktmbuf_mtod(mbuf, const uint8_t *);
    frame->time = 0;
    frame->captured = mbuf->data_len;
    frame->wire = MAX(mbuf->pkt_len, mbuf->data_len);
    frame->link = LINK_ETHERNET;
}

/* The headers may reach past the first segment. */
static void count_chain(const struct rte_mbuf *mbuf, struct counter *counter, struct tally *tally)
{
    uint8_t copy[HEAD_SIZE];
    struct frame frame;
    describe(mbuf, &frame);
    uint32_t size = MIN(frame.wire, HEAD_SIZE);
    const uint8_t *head = rte_pktmbuf_read(mbuf, 0, size, copy);
    if (head) {
        frame.data = head;
        frame.captured = size;
    }
    count_frames(counter, &frame, 1, tally);
}

void count_mbufs(struct counter *counter, struct rte_mbuf *const *mbufs, size_t count,
                 struct tally *tally)
{
    struct frame frames[DPDK_BURST];
    size_t contiguous = 0;

    for (size_t i = 0; i < count; i++) {
        if (UNLIKELY(mbufs[i]->nb_segs > 1 && mbufs[i]->data_len < HEAD_SIZE)) {
            count_chain(mbufs[i], counter, tally);
            continue;
        }
        describe(mbufs[i], &frames[contiguous]);
        rte_prefetch0(frames[contiguous++].data);
    }
    if (contiguous)
        count_frames(counter, frames, contiguous, tally);
}
