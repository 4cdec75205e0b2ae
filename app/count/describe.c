#include "count/describe.h"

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

void describe_transport(const struct ip_packet *packet, struct sample_entry *entry)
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
