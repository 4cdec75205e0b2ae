#include "count/samples.h"

#include <netinet/in.h>

#include "base/bytes.h"
#include "packet/ip.h"

enum {
    TCP_SIZE_AT = 12,
    TCP_FLAGS_AT = 13,
};

struct samples *samples_new(size_t flow_capacity, size_t packet_capacity, bool is_fixed)
{
    struct samples *samples = allocate_aligned(sizeof *samples);
    samples->flows = sample_make(flow_capacity, is_fixed ? flow_capacity : 0);
    samples->packets = sample_make(packet_capacity, is_fixed ? packet_capacity : 0);
    return samples;
}

void samples_free(struct samples *samples)
{
    if (!samples)
        return;
    sample_release(&samples->flows);
    sample_release(&samples->packets);
    free(samples);
}

void samples_clear(struct samples *samples)
{
    sample_clear(&samples->flows);
    sample_clear(&samples->packets);
    *samples =
        (struct samples){samples->flows, samples->packets, .is_undirected = samples->is_undirected};
}

void samples_merge(struct samples *into, const struct samples *from)
{
    sample_merge(&into->flows, &from->flows);
    sample_merge(&into->packets, &from->packets);
    into->ip_packets += from->ip_packets;
    into->bytes += from->bytes;
    into->is_undirected |= from->is_undirected;
    into->lacks_flow_volumes |= from->lacks_flow_volumes;
    into->lacks_packets |= from->lacks_packets;
    for (enum amount amount = 0; amount < AMOUNTS; amount++)
        into->undecided[amount] += from->undecided[amount];
}

/* What the headers say follows them. Segmentation offload leaves their length at 0. */
static size_t payload_size(const struct ip_packet *packet, const uint8_t *payload)
{
    const uint8_t *header = packet->bytes.at;
    size_t size = load_be16(header + (packet->is_ipv6 ? 4 : 2));
    size = size ? size + (packet->is_ipv6 ? IPV6_HEADER_SIZE : 0)
                : packet->bytes.left + packet->bytes.uncaptured;
    return size - MIN(size, (size_t)(payload - header));
}

/* The ports are already there. */
static void describe_tcp(const uint8_t *header, size_t size, struct sample_entry *entry)
{
    entry->tcp_flags = header[TCP_FLAGS_AT];
    if (size > (size_t)(header[TCP_SIZE_AT] >> 4) * 4 && !(entry->tcp_flags & (TCP_SYN | TCP_RST)))
        entry->marks |= MARK_DATA;
    if ((entry->tcp_flags & (TCP_SYN | TCP_ACK)) == TCP_SYN)
        entry->syn_ports = UINT64_C(1) << entry->ports[AS_DESTINATION] % 64;
}

static void describe_transport(const struct ip_packet *packet, struct sample_entry *entry)
{
    struct ip_payload payload = ip_payload(packet);
    bool is_icmp = payload.protocol == IPPROTO_ICMP || payload.protocol == IPPROTO_ICMPV6;
    const uint8_t *header = peek(&payload.bytes, 4);

    entry->protocol = payload.protocol;
    if (!protocol_has_ports(payload.protocol) && !is_icmp)
        return;
    if (!header) {
        entry->marks |= MARK_ALL_PORTLESS | MARK_SOME_PORTLESS;
        return;
    }
    entry->ports[AS_SOURCE] = load_be16(header);
    entry->ports[AS_DESTINATION] = is_icmp ? 0 : load_be16(header + 2);
    if (payload.protocol != IPPROTO_TCP)
        return;
    if (!peek(&payload.bytes, TCP_FLAGS_AT + 1)) {
        entry->marks |= MARK_MIXED_FLAGS;
        return;
    }
    describe_tcp(header, payload_size(packet, header), entry);
}

static ALWAYS_INLINE struct ip_packet packet_at(const struct burst_packets *packets, size_t i,
                                                bool ipv6)
{
    const struct frame *frame = packets->frames[i];
    const uint8_t *ip = packets->headers[i];
    size_t left = frame->captured - (size_t)(ip - frame->data);
    return (struct ip_packet){{ip, left, frame->wire - frame->captured}, ipv6};
}

/* All but the rank. */
static ALWAYS_INLINE void describe(const struct burst_packets *packets, size_t i, bool ipv6,
                                   struct sample_entry *entry)
{
    struct ip_packet packet = packet_at(packets, i, ipv6);
    *entry = (struct sample_entry){
        .packets = 1, .bytes = packets->frames[i]->wire, .marks = ipv6 ? MARK_IPV6 : 0};
    memcpy(entry->addresses, packet.bytes.at + (ipv6 ? IPV6_ADDRESSES : IPV4_ADDRESSES),
           2 * address_size(ipv6));
    describe_transport(&packet, entry);
}

static ALWAYS_INLINE bool covers_port(const struct sample_entry *flow, enum side side,
                                      const uint8_t *header)
{
    unsigned port = load_be16(header + sizeof(uint16_t) * side);
    return LIKELY(port == flow->ports[side]) ||
           (port > flow->ports[side] && entry_has_mixed_port(flow, side));
}

static ALWAYS_INLINE bool covers_tcp(const struct sample_entry *flow, const uint8_t *header,
                                     int size)
{
    unsigned flags = header[TCP_FLAGS_AT];
    unsigned mark_needed = flags == flow->tcp_flags ? 0 : MARK_MIXED_FLAGS;
    return size > TCP_FLAGS_AT && !(flags & (~flow->tcp_flags | TCP_SYN)) &&
           !(mark_needed & ~flow->marks) &&
           (flow->marks & MARK_DATA || size <= (header[TCP_SIZE_AT] >> 4) * 4);
}

/*
 * The fast lane. Most packets of a known flow are TCP or UDP right after the IP header, and change
 * nothing in its entry but the sums. Returns whether this is one.
 */
static ALWAYS_INLINE bool only_adds_to(const struct sample_entry *flow, const struct frame *frame,
                                       const uint8_t *ip, bool ipv6)
{
    const size_t header_size = ipv6 ? IPV6_HEADER_SIZE : IPV4_HEADER_SIZE;
    const uint8_t *header = ip + header_size;
    if (UNLIKELY(header + TCP_FLAGS_AT >= frame->data + frame->captured))
        return false;
    if (UNLIKELY(!ipv6 && (load64(ip) & htobe64(0xff00000000001fff)) != htobe64(0x45ULL << 56)))
        return false; /* it has options, or is a later fragment */

    int size = load_be16(ip + (ipv6 ? 4 : 2)) - (ipv6 ? 0 : (int)header_size);
    unsigned protocol = ip[ipv6 ? 6 : 9];
    if (UNLIKELY(protocol != flow->protocol) &&
        (protocol < flow->protocol || !(flow->marks & MARK_MIXED_PROTOCOL)))
        return false;
    if (UNLIKELY(flow->marks & MARK_ALL_PORTLESS) || !covers_port(flow, AS_SOURCE, header) ||
        !covers_port(flow, AS_DESTINATION, header))
        return false;
    if (protocol == IPPROTO_UDP)
        return LIKELY(size >= 4) && (LIKELY(!flow->tcp_flags) || flow->marks & MARK_MIXED_FLAGS);
    return protocol == IPPROTO_TCP && covers_tcp(flow, header, size);
}

/* One family's packets of a burst, and those of them that may enter each sample. */
struct candidates {
    const struct burst_packets *packets;
    const uint64_t *hashes;
    uint64_t serial; /* of the first packet, if they have no times; else 0 */
    uint8_t for_flows[BURST_MAX], for_packets[BURST_MAX];
    size_t flow_count, packet_count;
};

/*
 * A number that no sender can foresee, and that depends on the packet alone. IPv4's identification
 * and checksum tell apart packets with one timestamp.
 */
static ALWAYS_INLINE uint64_t draw(const struct burst_packets *packets, size_t i,
                                   uint64_t flow_hash, uint64_t serial)
{
    uint64_t moment = serial ? serial + i : (uint64_t)packets->frames[i]->time;
    uint64_t detail = serial ? 0 : load64(packets->headers[i] + 4);
    uint64_t bits = __builtin_bswap64((flow_hash + moment) * 0x9e3779b97f4a7c15);
    return (bits ^ detail) * 0xd6e8feb86659fd93;
}

/* No packet of up to this size enters a sample of this level with a higher draw. */
static uint64_t highest_draw(unsigned level, uint32_t size)
{
    __uint128_t above = ((__uint128_t)level_limit(level) + 1) * packet_weight(size);
    return (uint64_t)MIN(above - 1, UINT64_MAX);
}

/* Any share of the flows may pass, so they are picked without a branch. Few packets do. */
static ALWAYS_INLINE void screen(struct candidates *found, size_t count, uint64_t flow_limit,
                                 uint64_t draw_limit, uint64_t serial)
{
    const struct burst_packets *packets = found->packets;
    const uint64_t *hashes = found->hashes;
    size_t flow_count = 0, packet_count = 0;

#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const uint64_t hash = hashes[i];
        found->for_flows[flow_count] = (uint8_t)i;
        flow_count += hash <= flow_limit;
        if (UNLIKELY(draw(packets, i, hash, serial) <= draw_limit))
            found->for_packets[packet_count++] = (uint8_t)i;
    }
    found->flow_count = flow_count;
    found->packet_count = packet_count;
}

/* Adds the candidates that the fast lane takes, and leaves the others. */
static ALWAYS_INLINE void add_to_known_flows(const struct sample *sample, struct candidates *found,
                                             bool ipv6)
{
    const struct burst_packets *packets = found->packets;
    const uint64_t *hashes = found->hashes;
    const size_t count = found->flow_count;

    struct sample_entry *guesses[BURST_MAX];
    for (size_t j = 0; j < count; j++) {
        guesses[j] = sample_guess(sample, hashes[found->for_flows[j]]);
        __builtin_prefetch(guesses[j], 1);
        __builtin_prefetch(guesses[j]->addresses);
    }

    size_t left = 0;
    for (size_t j = 0; j < count; j++) {
        size_t i = found->for_flows[j];
        struct sample_entry *flow = guesses[j];
        const struct frame *frame = packets->frames[i];
        const uint8_t *ip = packets->headers[i];
        if (LIKELY(flow->rank == hashes[i]) &&
            LIKELY(memcmp(flow->addresses, ip + (ipv6 ? IPV6_ADDRESSES : IPV4_ADDRESSES),
                          address_size(ipv6)) == 0) &&
            LIKELY(only_adds_to(flow, frame, ip, ipv6))) {
            flow->packets++;
            flow->bytes += frame->wire;
        } else {
            found->for_flows[left++] = (uint8_t)i;
        }
    }
    found->flow_count = left;
}

/* Returns how many flows were new. An entry is slow to read just after it was written. */
static ALWAYS_INLINE size_t add_flows(struct sample *sample, const struct candidates *found,
                                      bool ipv6)
{
    struct sample_entry entries[BURST_MAX];
    size_t fresh = 0;
    for (size_t j = 0; j < found->flow_count; j++) {
        describe(found->packets, found->for_flows[j], ipv6, &entries[j]);
        entries[j].rank = found->hashes[found->for_flows[j]];
    }
    for (size_t j = 0; j < found->flow_count; j++)
        fresh += !sample_add(sample, &entries[j]);
    return fresh;
}

static ALWAYS_INLINE void add_packets(struct sample *sample, const struct candidates *found,
                                      bool ipv6, struct port_list vxlan_ports)
{
    for (size_t j = 0; j < found->packet_count; j++) {
        size_t i = found->for_packets[j];
        uint64_t rank = draw(found->packets, i, found->hashes[i], found->serial) /
                        packet_weight(found->packets->frames[i]->wire);
        if (rank > level_limit(sample->level))
            continue;

        struct sample_entry entry;
        struct ip_packet packet = packet_at(found->packets, i, ipv6);
        describe(found->packets, i, ipv6, &entry);
        entry.rank = rank;
        entry.syn_ports = 0;
        entry.flow_level = (uint8_t)level_of_rank(found->hashes[i]);
        entry.is_tunnel = layer_is_ip(ip_open_tunnel(&packet, vxlan_ports));
        sample_add(sample, &entry);
    }
}

static ALWAYS_INLINE bool add_burst(struct samples *samples, const struct flow_burst *burst,
                                    bool ipv6, const uint64_t *hashes, uint64_t serial)
{
    const size_t count = ipv6 ? burst->ipv6_count : burst->ipv4_count;
    const uint64_t flow_limit = level_limit(samples->flows.level);
    const uint64_t draw_limit = highest_draw(samples->packets.level, burst->wire_bound);

    struct candidates found; /* clearing its lists would take time */
    found.packets = &burst->packets[ipv6];
    found.hashes = hashes;
    found.serial = serial;
    if (serial) /* a loop for each, which does not ask again */
        screen(&found, count, flow_limit, draw_limit, serial);
    else
        screen(&found, count, flow_limit, draw_limit, 0);
    bool are_all_sampled = found.flow_count == count;

    /* New flows come last, since they may move the entries. */
    if (samples->flows.count > 0)
        add_to_known_flows(&samples->flows, &found, ipv6);
    size_t fresh = add_flows(&samples->flows, &found, ipv6);
    add_packets(&samples->packets, &found, ipv6, burst->vxlan_ports);
    return are_all_sampled && fresh == 0;
}

bool samples_add_burst(struct samples *samples, const struct flow_burst *flows, bool ipv6,
                       const uint64_t *hashes, uint64_t serial)
{
    _Static_assert(BURST_MAX <= UINT8_MAX + 1, "a place in a burst fits a byte");
    return ipv6 ? add_burst(samples, flows, true, hashes, serial)
                : add_burst(samples, flows, false, hashes, serial);
}
