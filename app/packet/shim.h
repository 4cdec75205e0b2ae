/* Ethernet, and the tags, labels and framings that stand between a link header and IP. */
#ifndef PACKET_SHIM_H
#define PACKET_SHIM_H

#include "packet/layer.h"

/* LAYER_NON_IP for a type that is not decoded. */
enum layer layer_of_ethertype(uint16_t ethertype);
/* The same, and notes in the cursor a type that is neither decoded nor well known. */
enum layer follow_ethertype(struct cursor *cursor, uint16_t ethertype);
/* By the numbers that NSH and VXLAN-GPE share. */
enum layer layer_of_next_protocol(uint8_t protocol);

/* Whether a packet of this IP version starts here and ends where the frame does, padding aside. */
bool fits_as_ip(const struct cursor *cursor, enum layer version);

enum layer step_ethernet(struct cursor *cursor);
enum layer step_dsa(struct cursor *cursor);
enum layer step_edsa(struct cursor *cursor);
enum layer step_vlan(struct cursor *cursor);
enum layer step_tag_6(struct cursor *cursor);
enum layer step_tag_8(struct cursor *cursor);
enum layer step_arista(struct cursor *cursor);
enum layer step_trustsec(struct cursor *cursor);
enum layer step_realtek(struct cursor *cursor);
enum layer step_pbb(struct cursor *cursor);
enum layer step_fabricpath(struct cursor *cursor);
enum layer step_macsec(struct cursor *cursor);
enum layer step_nsh(struct cursor *cursor);
enum layer step_llc(struct cursor *cursor);
enum layer step_frame_relay(struct cursor *cursor);
enum layer step_mpls(struct cursor *cursor);
enum layer step_pppoe(struct cursor *cursor);
enum layer step_cisco_hdlc(struct cursor *cursor);
enum layer step_ppp(struct cursor *cursor);

#endif
