#include "live/packet_ring.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/if_arp.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <pcap/sll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define RING_SIZE ((size_t)64 * MIB)
#define BLOCKS 256
#define RING_BLOCK_SIZE (RING_SIZE / BLOCKS)
#define VLAN_TAG_SIZE 4

/* Each frame says where the next is, so without a prefetch the cache misses come one by one. */
#define PREFETCH_DISTANCE 2048

struct packet_ring {
    int socket;
    enum link_type link;
    uint8_t *memory;

    unsigned block;      /* the oldest that has not been released */
    uint8_t *next_frame; /* in that block; NULL until the reader has begun it */
    uint32_t frames_left;
};

static enum link_type link_type_of(unsigned short hardware)
{
    switch (hardware) {
    case ARPHRD_ETHER:
    case ARPHRD_LOOPBACK:
        return LINKTYPE_ETHERNET;
    case ARPHRD_IEEE80211:
        return LINKTYPE_IEEE802_11;
    case ARPHRD_IEEE80211_RADIOTAP:
        return LINKTYPE_IEEE802_11_RADIOTAP;
    case ARPHRD_NONE: /* tun and WireGuard */
    case ARPHRD_RAWIP:
    case ARPHRD_SIT:
    case ARPHRD_TUNNEL:
        return LINKTYPE_RAW;
    default:
        return LINKTYPE_LINUX_SLL;
    }
}

static bool set_option(const struct packet_ring *ring, int name, const void *value, socklen_t size)
{
    return setsockopt(ring->socket, SOL_PACKET, name, value, size) == 0;
}

/* A socket filter answers how many bytes of a frame to keep. */
static bool set_filter(const struct packet_ring *ring, uint32_t incoming, uint32_t outgoing)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_PKTTYPE)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, incoming),
        BPF_STMT(BPF_RET | BPF_K, outgoing),
    };
    struct sock_fprog program = {LENGTH(code), code};
    return setsockopt(ring->socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) == 0;
}

static bool map_ring(struct packet_ring *ring, nanos block_timeout)
{
    struct tpacket_req3 request = {
        .tp_block_size = RING_BLOCK_SIZE,
        .tp_block_nr = BLOCKS,
        .tp_frame_size = RING_BLOCK_SIZE, /* checked, but frames take only what they need */
        .tp_frame_nr = BLOCKS,
        .tp_retire_blk_tov = (unsigned)(block_timeout / MILLISECOND),
    };
    if (!set_option(ring, PACKET_VERSION, &(int){TPACKET_V3}, sizeof(int)) ||
        !set_option(ring, PACKET_RX_RING, &request, sizeof request))
        return false;
    ring->memory = mmap(NULL, RING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, ring->socket, 0);
    return ring->memory != MAP_FAILED;
}

/* It starts muted: until it has joined the fanout group, it would get the others' frames too. */
static bool open_muted(struct packet_ring *ring, const struct netdev *netdev, nanos block_timeout)
{
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htobe16(ETH_P_ALL), .sll_ifindex = netdev->index};
    struct packet_mreq promiscuous = {.mr_ifindex = netdev->index, .mr_type = PACKET_MR_PROMISC};
    enum link_type link = link_type_of(netdev->hardware);
    bool strips_header = link == LINKTYPE_RAW || link == LINKTYPE_LINUX_SLL;

    *ring = (struct packet_ring){
        .socket = socket(AF_PACKET, (strips_header ? SOCK_DGRAM : SOCK_RAW) | SOCK_CLOEXEC, 0),
        .link = link,
        .memory = MAP_FAILED,
    };
    return ring->socket >= 0 && set_filter(ring, 0, 0) && map_ring(ring, block_timeout) &&
           bind(ring->socket, (struct sockaddr *)&address, sizeof address) == 0 &&
           set_option(ring, PACKET_ADD_MEMBERSHIP, &promiscuous, sizeof promiscuous);
}

/* At random and not by flow: tallies merge, and a single tunnel or flood then uses every ring. */
static bool join_fanout(struct packet_ring **rings, unsigned count)
{
    uint32_t group = (PACKET_FANOUT_RND | PACKET_FANOUT_FLAG_UNIQUEID) << 16;
    socklen_t size = sizeof group;
    bool joined = set_option(rings[0], PACKET_FANOUT, &group, size) &&
                  getsockopt(rings[0]->socket, SOL_PACKET, PACKET_FANOUT, &group, &size) == 0;
    for (unsigned i = 1; joined && i < count; i++)
        joined = set_option(rings[i], PACKET_FANOUT, &group, size);
    return joined;
}

int packet_rings_open(struct packet_ring **rings, unsigned count, const struct netdev *netdev,
                      const struct packet_ring_config *config)
{
    /* Loopback shows each frame twice, going out and coming in. */
    uint32_t outgoing = netdev->hardware == ARPHRD_LOOPBACK ? 0 : config->snap_length;
    unsigned made = 0;
    bool is_open = true;

    for (; is_open && made < count; made++) {
        rings[made] = allocate_aligned(sizeof **rings);
        is_open = open_muted(rings[made], netdev, config->block_timeout);
    }
    is_open = is_open && (count < 2 || join_fanout(rings, count));
    for (unsigned i = 0; is_open && i < count; i++)
        is_open = set_filter(rings[i], config->snap_length, outgoing);
    if (is_open)
        return 0;

    int failure = errno;
    while (made > 0)
        packet_ring_close(rings[--made]);
    return failure;
}

void packet_ring_close(struct packet_ring *ring)
{
    if (ring->memory != MAP_FAILED)
        munmap(ring->memory, RING_SIZE);
    if (ring->socket >= 0)
        close(ring->socket);
    free(ring);
}

static struct tpacket_block_desc *block_at(const struct packet_ring *ring, unsigned ahead)
{
    return (void *)(ring->memory + (ring->block + ahead) % BLOCKS * RING_BLOCK_SIZE);
}

static bool is_retired(const struct tpacket_block_desc *block)
{
    return __atomic_load_n(&block->hdr.bh1.block_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER;
}

/* The kernel leaves room for this header before a frame whose own it has stripped. */
static void prepend_cooked_header(uint8_t *slot, struct frame *frame)
{
    const struct tpacket3_hdr *header = (void *)slot;
    const struct sockaddr_ll *from = (void *)(slot + TPACKET_ALIGN(sizeof *header));
    struct sll_header cooked = {.sll_hatype = htobe16(from->sll_hatype),
                                .sll_protocol = from->sll_protocol};
    frame->data = memcpy(slot + header->tp_mac - sizeof cooked, &cooked, sizeof cooked);
    frame->captured += sizeof cooked;
    frame->wire += sizeof cooked;
}

size_t packet_ring_receive(struct packet_ring *ring, struct frame *frames, size_t most)
{
    while (!ring->next_frame) {
        struct tpacket_block_desc *block = block_at(ring, 0);
        if (!is_retired(block))
            return 0;
        ring->next_frame = (uint8_t *)block + block->hdr.bh1.offset_to_first_pkt;
        ring->frames_left = block->hdr.bh1.num_pkts;
        packet_ring_release(ring); /* if it is empty */
    }

    size_t count = MIN(most, ring->frames_left);
    uint8_t *slot = ring->next_frame;
    for (struct frame *frame = frames; frame < frames + count; frame++) {
        const struct tpacket3_hdr *header = (void *)slot;
        bool lost_its_tag = header->tp_status & TP_STATUS_VLAN_VALID;
        __builtin_prefetch(slot + PREFETCH_DISTANCE);
        __builtin_prefetch(slot + PREFETCH_DISTANCE + CACHE_LINE);
        *frame = (struct frame){
            .data = slot + header->tp_mac,
            .captured = header->tp_snaplen,
            .wire = header->tp_len + (lost_its_tag ? VLAN_TAG_SIZE : 0),
            .link = (uint16_t)ring->link,
        };
        if (ring->link == LINKTYPE_LINUX_SLL)
            prepend_cooked_header(slot, frame);
        slot += header->tp_next_offset;
    }
    ring->next_frame = slot;
    ring->frames_left -= (uint32_t)count;
    return count;
}

void packet_ring_release(struct packet_ring *ring)
{
    if (ring->frames_left > 0)
        return;
    struct tpacket_hdr_v1 *header = &block_at(ring, 0)->hdr.bh1;
    header->num_pkts = 0; /* or the backlog would count them again until the kernel reopens it */
    __atomic_store_n(&header->block_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    ring->block = (ring->block + 1) % BLOCKS;
    ring->next_frame = NULL;
}

/* The kernel counts a frame before it copies it, so an open block can be counted but not read. */
size_t packet_ring_backlog(const struct packet_ring *ring)
{
    size_t frames = ring->frames_left;
    bool has_more = true;
    for (unsigned ahead = ring->next_frame ? 1 : 0; has_more && ahead < BLOCKS; ahead++) {
        const struct tpacket_block_desc *block = block_at(ring, ahead);
        has_more = is_retired(block);
        frames += __atomic_load_n(&block->hdr.bh1.num_pkts, __ATOMIC_RELAXED);
    }
    return frames;
}

int packet_ring_socket(const struct packet_ring *ring)
{
    return ring->socket;
}

bool packet_ring_is_bound(const struct packet_ring *ring)
{
    struct sockaddr_ll address = {0};
    socklen_t size = sizeof address;
    return getsockname(ring->socket, (struct sockaddr *)&address, &size) == 0 &&
           address.sll_ifindex > 0;
}

void packet_ring_mute(struct packet_ring *ring)
{
    set_filter(ring, 0, 0);
}

uint64_t packet_ring_take_drops(struct packet_ring *ring)
{
    struct tpacket_stats_v3 since_last = {0};
    socklen_t size = sizeof since_last;
    getsockopt(ring->socket, SOL_PACKET, PACKET_STATISTICS, &since_last, &size);
    return since_last.tp_drops;
}
