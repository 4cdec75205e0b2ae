/* Link-layer headers, as https://www.tcpdump.org/linktypes.html lists them. */
#include <net/if_arp.h>

#include "base/bytes.h"
#include "packet/frame.h"
#include "packet/layer.h"

enum layer layer_of_link(uint32_t link)
{
    switch (link) {
    case LINK_ETHERNET:
        return LAYER_ETHERNET;
    case 0:   /* NULL */
    case 108: /* LOOP */
        return LAYER_LOOPBACK;
    case 9:  /* PPP */
    case 50: /* PPP_HDLC */
        return LAYER_PPP;
    case 51: /* PPP_ETHER */
        return LAYER_PPPOE;
    case 12: /* RAW as Linux and most BSDs number it in memory, and old tools saved it */
    case 14: /* the same from OpenBSD */
    case LINK_RAW:
        return LAYER_RAW_IP;
    case 104:
        return LAYER_CISCO_HDLC;
    case 105:
        return LAYER_WIFI;
    case 113:
        return LAYER_COOKED;
    case 117:
        return LAYER_PFLOG;
    case 127:
        return LAYER_RADIOTAP;
    case 178:
        return LAYER_JUNIPER;
    case 192:
        return LAYER_PPI;
    case 228:
        return LAYER_IPV4;
    case 229:
        return LAYER_IPV6;
    case 239:
        return LAYER_NFLOG;
    case 242:
        return LAYER_IPOIB;
    case 258:
        return LAYER_PKTAP;
    case 276:
        return LAYER_COOKED2;
    default:
        return LAYER_UNKNOWN_LINK;
    }
}

bool link_is_known(uint16_t link)
{
    return layer_of_link(link) != LAYER_UNKNOWN_LINK;
}

/* AF_INET is 2 everywhere. AF_INET6 depends on the system that captured. */
static enum layer layer_of_family(uint32_t family)
{
    switch (family) {
    case 2:
        return LAYER_IPV4;
    case 10: /* Linux */
    case 23: /* Windows */
    case 24: /* NetBSD, OpenBSD */
    case 28: /* FreeBSD */
    case 30: /* macOS */
        return LAYER_IPV6;
    default:
        return LAYER_NON_IP;
    }
}

enum layer step_raw_ip(struct cursor *cursor)
{
    const uint8_t *first = peek(cursor, 1);
    if (!first)
        return LAYER_CUT;
    return *first >> 4 == 6 ? LAYER_IPV6 : LAYER_IPV4;
}

/* An address family in the capturing host's byte order, which its zero bytes give away. */
enum layer step_loopback(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 4);
    if (!header)
        return LAYER_CUT;
    return layer_of_family(load16(header) ? load_le32(header) : load_be32(header));
}

static enum layer cooked_payload(uint16_t hardware, uint16_t protocol)
{
    if (hardware == ARPHRD_IEEE80211_RADIOTAP)
        return LAYER_RADIOTAP;
    if (hardware == 824) /* netlink, whose protocols are its own */
        return LAYER_NON_IP;
    if (protocol == 3) /* ETH_P_ALL: sent through a packet socket, header and all */
        return hardware == ARPHRD_ETHER ? LAYER_ETHERNET : LAYER_NON_IP;
    if (protocol == 4)
        return LAYER_LLC;
    return protocol < 0x600 ? LAYER_NON_IP : layer_of_ethertype(protocol);
}

enum layer step_cooked(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 16);
    return header ? cooked_payload(load_be16(header + 2), load_be16(header + 14)) : LAYER_CUT;
}

enum layer step_cooked2(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 20);
    return header ? cooked_payload(load_be16(header + 8), load_be16(header)) : LAYER_CUT;
}

enum layer step_cisco_hdlc(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 4);
    return header ? layer_of_ethertype(load_be16(header + 2)) : LAYER_CUT;
}

/* Attributes are in the capturing host's byte order. Their types are small, which shows it. */
enum layer step_nflog(struct cursor *cursor)
{
    enum {
        PACKET_HEADER = 1,
        PAYLOAD = 9
    };

    const uint8_t *header = take(cursor, 4);
    if (!header)
        return LAYER_CUT;
    enum layer payload = layer_of_family(header[0]);

    for (const uint8_t *attribute; (attribute = take(cursor, 4));) {
        bool little_endian = (attribute[2] & 0x3f) != 0;
        size_t length = little_endian ? load_le16(attribute) : load_be16(attribute);
        unsigned type = attribute[little_endian ? 2 : 3];
        if (type == PAYLOAD)
            return payload;
        if (length < 4)
            return LAYER_MALFORMED;

        const uint8_t *value = take(cursor, (length - 4 + 3) / 4 * 4);
        if (!value)
            break;
        /* Bridge and netdev tables log under a family of their own. */
        if (type == PACKET_HEADER && length >= 6 && payload == LAYER_NON_IP && load16(value))
            payload = layer_of_ethertype(load_be16(value));
    }
    return payload == LAYER_NON_IP ? LAYER_NON_IP : LAYER_CUT;
}

enum layer step_pflog(struct cursor *cursor)
{
    const uint8_t *header = peek(cursor, 2);
    if (!header)
        return LAYER_CUT;
    size_t length = ((size_t)header[0] + 3) / 4 * 4;
    return length ? skip_to(cursor, length, layer_of_family(header[1])) : LAYER_MALFORMED;
}

enum layer step_pktap(struct cursor *cursor)
{
    const uint8_t *header = peek(cursor, 12);
    if (!header)
        return LAYER_CUT;
    uint32_t length = load_le32(header);
    if (length < 12)
        return LAYER_MALFORMED;
    bool has_packet = load_le32(header + 4) == 1;
    return has_packet ? skip_to(cursor, length, layer_of_link(load_le32(header + 8)))
                      : LAYER_NON_IP;
}

enum layer step_ppi(struct cursor *cursor)
{
    const uint8_t *header = peek(cursor, 8);
    if (!header)
        return LAYER_CUT;
    uint16_t length = load_le16(header + 2);
    return length < 8 ? LAYER_MALFORMED
                      : skip_to(cursor, length, layer_of_link(load_le32(header + 4)));
}

enum layer step_juniper(struct cursor *cursor)
{
    enum {
        NO_LINK_HEADER = 0x02,
        EXTENSIONS = 0x80
    };

    const uint8_t *header = take(cursor, 4);
    if (!header)
        return LAYER_CUT;
    if (memcmp(header, "MGC", 3) != 0)
        return LAYER_MALFORMED;
    if (header[3] & EXTENSIONS) {
        const uint8_t *length = take(cursor, 2);
        if (!length || !take(cursor, load_be16(length)))
            return LAYER_CUT;
    }
    if (!(header[3] & NO_LINK_HEADER))
        return LAYER_ETHERNET;

    /* The router stripped the Ethernet header and left its own number for the protocol. */
    const uint8_t *protocol = take(cursor, 4);
    if (!protocol)
        return LAYER_CUT;
    switch (load_le32(protocol)) {
    case 2: /* IPv4 */
    case 3: /* IPv4 whose label was popped */
        return LAYER_IPV4;
    case 6:
    case 7:
        return LAYER_IPV6;
    case 4:
    case 5:
    case 8:
        return LAYER_MPLS;
    default:
        return LAYER_NON_IP;
    }
}

enum layer step_ipoib(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 44);
    return header ? layer_of_ethertype(load_be16(header + 40)) : LAYER_CUT;
}
