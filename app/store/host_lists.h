/*
 * The top lists as stored. All numbers are varints, and a count is its value, value - low and
 * high - value.
 *
 *     all:  | parts | --top | --by | --top-prefix (2) | sources | destinations |
 *     list: | hosts | is tied | host ...
 *     host: | address | flows | packets | bytes | peak - start | service |
 *
 * packet/prefix.h has the form of an address, and count/hosts.h that of a service.
 */
#ifndef STORE_HOST_LISTS_H
#define STORE_HOST_LISTS_H

#include "count/hosts.h"

void host_lists_encode(const struct top *top, nanos start, struct buffer *out);

/* These make new lists in `top`, which the caller releases even if they fail. */
bool host_lists_decode(struct scanner in, nanos start, struct top *top);
/* As 0.1.0 stored them. */
bool host_lists_decode_json(const char *text, struct top *top);

#endif
