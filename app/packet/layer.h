/*
 * The decoder's inner workings. A frame is peeled one header at a time: each step takes its header
 * off the front of a cursor and names the layer that follows. Every step takes at least one byte
 * or ends the walk, so no frame can loop.
 */
#ifndef PACKET_LAYER_H
#define PACKET_LAYER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor {
    const uint8_t *at;
    size_t left;       /* captured bytes from `at` on */
    size_t uncaptured; /* bytes that followed them on the wire */
};

/* The next `size` bytes, or NULL if the capture ends before they do. */
static inline const uint8_t *peek(const struct cursor *cursor, size_t size)
{
    return size <= cursor->left ? cursor->at : NULL;
}

/* Likewise, and moves past them. */
static inline const uint8_t *take(struct cursor *cursor, size_t size)
{
    const uint8_t *bytes = peek(cursor, size);
    if (bytes) {
        cursor->at += size;
        cursor->left -= size;
    }
    return bytes;
}

enum layer {
    /* These end the walk. */
    LAYER_IPV4,
    LAYER_IPV6,
    LAYER_NON_IP,
    LAYER_CUT,
    LAYER_MALFORMED,
    LAYER_UNKNOWN_LINK,

    /* Link headers: link.c and wifi.c. */
    LAYER_RAW_IP,
    LAYER_LOOPBACK,
    LAYER_COOKED,
    LAYER_COOKED2,
    LAYER_CISCO_HDLC,
    LAYER_NFLOG,
    LAYER_PFLOG,
    LAYER_PKTAP,
    LAYER_PPI,
    LAYER_JUNIPER,
    LAYER_IPOIB,
    LAYER_RADIOTAP,
    LAYER_WIFI,

    /* Ethernet, and what stands between it and IP: shim.c. */
    LAYER_ETHERNET,
    LAYER_VLAN,
    LAYER_VNTAG,
    LAYER_PBB,
    LAYER_FABRICPATH,
    LAYER_MACSEC,
    LAYER_NSH,
    LAYER_LLC,
    LAYER_MPLS,
    LAYER_PPPOE,
    LAYER_PPP,
};

enum {
    ETHERTYPE_IPV4 = 0x0800,
    ETHERTYPE_IPV6 = 0x86dd,
    ETHERTYPE_VLAN = 0x8100,
};

/* `next`, once `size` bytes are taken. */
static inline enum layer skip_to(struct cursor *cursor, size_t size, enum layer next)
{
    return take(cursor, size) ? next : LAYER_CUT;
}

enum layer layer_of_link(uint32_t link);
enum layer layer_of_ethertype(uint16_t ethertype);

enum layer step_raw_ip(struct cursor *cursor);
enum layer step_loopback(struct cursor *cursor);
enum layer step_cooked(struct cursor *cursor);
enum layer step_cooked2(struct cursor *cursor);
enum layer step_cisco_hdlc(struct cursor *cursor);
enum layer step_nflog(struct cursor *cursor);
enum layer step_pflog(struct cursor *cursor);
enum layer step_pktap(struct cursor *cursor);
enum layer step_ppi(struct cursor *cursor);
enum layer step_juniper(struct cursor *cursor);
enum layer step_ipoib(struct cursor *cursor);
enum layer step_radiotap(struct cursor *cursor);
enum layer step_wifi(struct cursor *cursor);

enum layer step_ethernet(struct cursor *cursor);
enum layer step_vlan(struct cursor *cursor);
enum layer step_vntag(struct cursor *cursor);
enum layer step_pbb(struct cursor *cursor);
enum layer step_fabricpath(struct cursor *cursor);
enum layer step_macsec(struct cursor *cursor);
enum layer step_nsh(struct cursor *cursor);
enum layer step_llc(struct cursor *cursor);
enum layer step_mpls(struct cursor *cursor);
enum layer step_pppoe(struct cursor *cursor);
enum layer step_ppp(struct cursor *cursor);

/* Steps into what an IP packet of this protocol carries; LAYER_NON_IP if that is no tunnel. */
enum layer step_tunnel(struct cursor *payload, uint8_t protocol);

#endif
