#include "packet/shim.h"

#include "base/basics.h"
#include "base/bytes.h"

#define ETHERNET_MAX_LENGTH 1500
#define ETHERTYPE_ARISTA 0xd28b

enum layer layer_of_ethertype(uint16_t ethertype)
{
    switch (ethertype) {
    case ETHERTYPE_IPV4:
        return LAYER_IPV4;
    case ETHERTYPE_IPV6:
        return LAYER_IPV6;
    case ETHERTYPE_VLAN:
    case 0x88a8: /* 802.1ad */
    case 0x9100: /* vendors' outer tags from before it */
    case 0x9200:
    case 0x9300:
        return LAYER_VLAN;
    case 0x6558: /* a bridged frame inside a tunnel */
        return LAYER_ETHERNET;
    case 0x880b:
        return LAYER_PPP;
    case 0x8847:
    case 0x8848:
        return LAYER_MPLS;
    case 0x8864:
        return LAYER_PPPOE;
    case 0x8870: /* in a jumbo frame, whose length would read as a type */
        return LAYER_LLC;
    case 0x88e5:
        return LAYER_MACSEC;
    case 0x88e7:
        return LAYER_PBB;
    case 0x8903:
        return LAYER_FABRICPATH;
    case 0x8926: /* VN-Tag */
    case 0x892f: /* HSR */
    case 0xf1c1: /* 802.1CB */
        return LAYER_TAG_6;
    case 0x893f: /* 802.1BR */
    case 0x8988: /* Cisco ACI's timestamp */
    case 0xdada: /* Marvell EDSA, where the link type does not say so */
        return LAYER_TAG_8;
    case ETHERTYPE_ARISTA:
        return LAYER_ARISTA;
    case 0x8909:
        return LAYER_TRUSTSEC;
    case 0x8899:
        return LAYER_REALTEK;
    case 0x894f:
        return LAYER_NSH;
    default:
        return LAYER_NON_IP;
    }
}

/* Protocols that are known to carry no IP. */
static bool is_well_known(uint16_t ethertype)
{
    static const uint16_t types[] = {
        0x0806, 0x8035,                 /* ARP, RARP */
        0x0842,                         /* Wake-on-LAN */
        0x22ea, 0x22f0, 0x88f5, 0x88f6, /* AVB and its registrations */
        0x22f4,                         /* IS-IS */
        0x6001, 0x6002, 0x6003, 0x6004, /* DEC */
        0x809b, 0x80f3, 0x8137,         /* AppleTalk, IPX */
        0x8808, 0x8809,                 /* flow control, LACP */
        0x8863, 0x888e, 0x88c7,         /* PPPoE discovery, 802.1X */
        0x887b, 0x88e1, 0x8912, 0x893a, /* HomePlug, IEEE 1905 */
        0x8892, 0x88a4, 0x88ab, 0x88cd, /* PROFINET, EtherCAT, POWERLINK, SERCOS */
        0x88a2, 0x8906, 0x8914, 0x8915, /* ATA, Fibre Channel and RDMA over Ethernet */
        0x88b8, 0x88b9, 0x88ba,         /* IEC 61850 */
        0x88cc, 0x88d9, 0x8902, 0x9000, /* LLDP, LLTD, CFM, loopback */
        0x88e3, 0x88fb,                 /* MRP, supervision of PRP and HSR */
        0x88f7, 0xaefe,                 /* PTP, eCPRI */
    };

    for (size_t i = 0; i < LENGTH(types); i++)
        if (types[i] == ethertype)
            return true;
    return false;
}

enum layer follow_ethertype(struct cursor *cursor, uint16_t ethertype)
{
    enum layer next = layer_of_ethertype(ethertype);
    if (next == LAYER_NON_IP && !is_well_known(ethertype))
        cursor->unknown_type = ethertype;
    return next;
}

enum layer layer_of_next_protocol(uint8_t protocol)
{
    static const enum layer layers[] = {LAYER_NON_IP,   LAYER_IPV4, LAYER_IPV6,
                                        LAYER_ETHERNET, LAYER_NSH,  LAYER_MPLS};
    return protocol < LENGTH(layers) ? layers[protocol] : LAYER_NON_IP;
}

/* A header of `size` bytes that ends in a type or, by IEEE 802.3, a length. */
static enum layer take_typed_header(struct cursor *cursor, size_t size)
{
    const uint8_t *header = take(cursor, size);
    if (!header)
        return LAYER_CUT;
    uint16_t type = load_be16(header + size - 2);
    return type <= ETHERNET_MAX_LENGTH ? LAYER_LLC : follow_ethertype(cursor, type);
}

enum layer step_ethernet(struct cursor *cursor)
{
    return take_typed_header(cursor, 14);
}

/* Ethernet with a switch's tag of four bytes, before its addresses or after them. */
enum layer step_dsa(struct cursor *cursor)
{
    return take_typed_header(cursor, 14 + 4);
}

enum layer step_edsa(struct cursor *cursor)
{
    return take_typed_header(cursor, 14 + 8);
}

enum layer step_vlan(struct cursor *cursor)
{
    return take_typed_header(cursor, 4);
}

enum layer step_tag_6(struct cursor *cursor)
{
    return take_typed_header(cursor, 6);
}

enum layer step_tag_8(struct cursor *cursor)
{
    return take_typed_header(cursor, 8);
}

/* A subtype, a timescale, a format beside four bits about the hardware, and a timestamp. */
enum layer step_arista(struct cursor *cursor)
{
    enum {
        SUBTYPE_TIMESTAMP = 1,
        FORMAT_64_BITS = 1,
        FORMAT_48_BITS = 2
    };

    const uint8_t *header = take(cursor, 4);
    if (!header)
        return LAYER_CUT;
    unsigned format = header[3] >> 4;
    if (load_be16(header) == SUBTYPE_TIMESTAMP &&
        (format == FORMAT_64_BITS || format == FORMAT_48_BITS))
        return take_typed_header(cursor, format == FORMAT_64_BITS ? 10 : 8);
    cursor->unknown_type = ETHERTYPE_ARISTA;
    return LAYER_NON_IP;
}

/* Cisco MetaData: a version, and the length of its options in words. */
enum layer step_trustsec(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 2);
    return header ? take_typed_header(cursor, (size_t)header[1] * 4 + 2) : LAYER_CUT;
}

/* Realtek's switch tags of 4 and 8 bytes share their type with protocols that carry no IP. */
enum layer step_realtek(struct cursor *cursor)
{
    const uint8_t *protocol = peek(cursor, 1);
    if (!protocol)
        return LAYER_CUT;
    if (*protocol >> 4 == 0xa)
        return take_typed_header(cursor, 4);
    return *protocol == 0x04 ? LAYER_TAG_8 : LAYER_NON_IP;
}

/* IEEE 802.1ah: a service tag, then the customer's frame. */
enum layer step_pbb(struct cursor *cursor)
{
    return skip_to(cursor, 4, LAYER_ETHERNET);
}

enum layer step_fabricpath(struct cursor *cursor)
{
    return skip_to(cursor, 2, LAYER_ETHERNET);
}

/* IEEE 802.1AE */
enum layer step_macsec(struct cursor *cursor)
{
    enum {
        CHANGED = 0x04,
        ENCRYPTED = 0x08,
        HAS_CHANNEL_ID = 0x20
    };

    const uint8_t *flags = peek(cursor, 1);
    if (!flags)
        return LAYER_CUT;
    if (*flags & (ENCRYPTED | CHANGED))
        return LAYER_NON_IP;
    return take_typed_header(cursor, *flags & HAS_CHANNEL_ID ? 16 : 8);
}

/* RFC 8300 */
enum layer step_nsh(struct cursor *cursor)
{
    const uint8_t *header = peek(cursor, 4);
    if (!header)
        return LAYER_CUT;
    size_t length = (size_t)(header[1] & 0x3f) * 4;
    if (length < 8)
        return LAYER_MALFORMED;
    return skip_to(cursor, length, layer_of_next_protocol(header[3]));
}

/* RFC 1042, with bridged frames as in RFC 2684 and, for Frame Relay, RFC 2427. */
static enum layer take_snap(struct cursor *cursor, size_t padding_if_bridged)
{
    enum {
        OUI_BRIDGE_TUNNEL = 0x0000f8,
        OUI_BRIDGED = 0x0080c2,
        ETHERNET_WITH_FCS = 1,
        ETHERNET = 7
    };

    const uint8_t *snap = take(cursor, 5);
    if (!snap)
        return LAYER_CUT;
    uint32_t organisation = load_be32(snap) >> 8;
    uint16_t protocol = load_be16(snap + 3);
    if (organisation == 0 || organisation == OUI_BRIDGE_TUNNEL)
        return follow_ethertype(cursor, protocol);
    if (organisation == OUI_BRIDGED && (protocol == ETHERNET_WITH_FCS || protocol == ETHERNET))
        return skip_to(cursor, padding_if_bridged, LAYER_ETHERNET);
    return LAYER_NON_IP;
}

/* IEEE 802.2 */
enum layer step_llc(struct cursor *cursor)
{
    enum {
        SAP_IP = 0x06,
        SAP_SNAP = 0xaa,
        UNNUMBERED = 0x03
    };

    const uint8_t *llc = take(cursor, 3);
    if (!llc)
        return LAYER_CUT;
    if (llc[0] == SAP_IP && llc[2] == UNNUMBERED)
        return LAYER_IPV4;
    return llc[0] == SAP_SNAP && llc[1] == SAP_SNAP && llc[2] == UNNUMBERED ? take_snap(cursor, 2)
                                                                            : LAYER_NON_IP;
}

/* RFC 2427, or Cisco's framing, which has an Ethernet type straight after the address. */
enum layer step_frame_relay(struct cursor *cursor)
{
    const uint8_t ends_address = 0x01, unnumbered = 0x03;

    const uint8_t *address = take(cursor, 2);
    for (size_t last = 1; address && !(address[last] & ends_address); last++) {
        if (last == 3)
            return LAYER_MALFORMED;
        if (!take(cursor, 1))
            return LAYER_CUT;
    }
    const uint8_t *control = address ? take(cursor, 2) : NULL;
    if (!control)
        return LAYER_CUT;
    if (control[0] != unnumbered)
        return layer_of_ethertype(load_be16(control));

    const uint8_t *protocol = control[1] ? control + 1 : take(cursor, 1); /* 0 is padding */
    if (!protocol)
        return LAYER_CUT;
    switch (*protocol) {
    case 0x80: /* these are ISO's NLPIDs */
        return take_snap(cursor, 0);
    case 0x8e:
        return LAYER_IPV6;
    case 0xcc:
        return LAYER_IPV4;
    case 0xcf:
        return LAYER_PPP;
    default:
        return LAYER_NON_IP;
    }
}

bool fits_as_ip(const struct cursor *cursor, enum layer version)
{
    const size_t padded_size = 46, checksum_size = 4; /* Ethernet's */

    const uint8_t *header = peek(cursor, 6);
    if (!header || !starts_ip(version, header[0]))
        return false;
    size_t length = version == LAYER_IPV4 ? load_be16(header + 2)
                                          : IPV6_HEADER_SIZE + (size_t)load_be16(header + 4);
    size_t room = cursor->left + cursor->uncaptured;
    return length >= IPV4_HEADER_SIZE && length <= room &&
           room <= MAX(length, padded_size) + checksum_size;
}

static bool looks_like_ethernet(const struct cursor *cursor)
{
    const uint16_t arp = 0x0806;

    const uint8_t *header = peek(cursor, 15);
    if (!header)
        return false;
    uint16_t type = load_be16(header + 12);
    if (type == ETHERTYPE_IPV4 || type == ETHERTYPE_IPV6)
        return header[14] >> 4 == (type == ETHERTYPE_IPV4 ? 4 : 6);
    return type == arp || layer_of_ethertype(type) != LAYER_NON_IP;
}

/*
 * RFC 3032. Labels do not say what they carry. The first four bits tell IP from a pseudowire's
 * control word (RFC 4385), but a pseudowire without one starts with a MAC address, which can look
 * like either.
 */
enum layer step_mpls(struct cursor *cursor)
{
    const uint8_t bottom_of_stack = 0x01;

    const uint8_t *label = take(cursor, 4);
    if (!label)
        return LAYER_CUT;
    if (!(label[2] & bottom_of_stack))
        return LAYER_MPLS;

    const uint8_t *first = peek(cursor, 1);
    if (!first)
        return LAYER_CUT;
    const unsigned nibble = *first >> 4;
    const enum layer version = nibble == 4 ? LAYER_IPV4 : LAYER_IPV6;
    if (!fits_as_ip(cursor, version) && looks_like_ethernet(cursor))
        return LAYER_ETHERNET;
    if (nibble == 4 || nibble == 6)
        return version;
    return nibble == 0 ? skip_to(cursor, 4, LAYER_ETHERNET) : LAYER_NON_IP;
}

/* RFC 2516. Only session data has the code 0. */
enum layer step_pppoe(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 6);
    if (!header)
        return LAYER_CUT;
    return header[1] == 0 ? LAYER_PPP : LAYER_NON_IP;
}

enum layer step_cisco_hdlc(struct cursor *cursor)
{
    const uint8_t *header = take(cursor, 4);
    return header ? layer_of_ethertype(load_be16(header + 2)) : LAYER_CUT;
}

/* RFC 1661 and 1662. Address and control may be left out, and an odd protocol takes one byte. */
enum layer step_ppp(struct cursor *cursor)
{
    const uint8_t *first = peek(cursor, 1);
    if (first && (*first == 0x0f || *first == 0x8f))
        return step_cisco_hdlc(cursor); /* serial links capture both under one link type */
    if (first && *first == 0xff)
        first = take(cursor, 2) ? peek(cursor, 1) : NULL;
    if (!first || !take(cursor, *first & 1 ? 1 : 2))
        return LAYER_CUT;

    switch (*first & 1 ? *first : load_be16(first)) {
    case 0x0021:
        return LAYER_IPV4;
    case 0x0057:
        return LAYER_IPV6;
    case 0x0031: /* a bridged frame, RFC 3518 */
        return skip_to(cursor, 2, LAYER_ETHERNET);
    case 0x0281:
    case 0x0283:
        return LAYER_MPLS;
    default:
        return LAYER_NON_IP;
    }
}
