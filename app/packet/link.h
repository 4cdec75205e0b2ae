/* The headers that a link type puts first, other than those in shim.h and wifi.h. */
#ifndef PACKET_LINK_H
#define PACKET_LINK_H

#include "packet/layer.h"

/* The layer that a frame starts with, or LAYER_UNKNOWN_LINK_TYPE. */
enum layer layer_of_link_type(uint32_t link_type);

enum layer step_raw_ip(struct cursor *cursor);
enum layer step_loopback(struct cursor *cursor);
enum layer step_cooked(struct cursor *cursor);
enum layer step_cooked2(struct cursor *cursor);
enum layer step_nflog(struct cursor *cursor);
enum layer step_pflog(struct cursor *cursor);
enum layer step_pktap(struct cursor *cursor);
enum layer step_ppi(struct cursor *cursor);
enum layer step_juniper(struct cursor *cursor);
enum layer step_ipoib(struct cursor *cursor);
enum layer step_enc(struct cursor *cursor);
enum layer step_mpacket(struct cursor *cursor);
enum layer step_erf(struct cursor *cursor);

#endif
