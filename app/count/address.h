/* Addresses of either family in one form, for the paths that are not taken by every packet. */
#ifndef COUNT_ADDRESS_H
#define COUNT_ADDRESS_H

#include <string.h>

#include "packet/decode.h"

/* No padding, and unused bytes are zero, so memcmp orders them: IPv4 first. */
struct address {
    bool is_ipv6;
    uint8_t bytes[16];
};

struct endpoints {
    struct address source;
    struct address destination;
};

static inline void read_endpoints(const struct flow_burst *flows, bool ipv6, size_t position,
                                  struct endpoints *ends)
{
    *ends = (struct endpoints){.source.is_ipv6 = ipv6, .destination.is_ipv6 = ipv6};
    if (ipv6) {
        memcpy(ends->source.bytes, flows->ipv6[position].source, 16);
        memcpy(ends->destination.bytes, flows->ipv6[position].destination, 16);
    } else {
        memcpy(ends->source.bytes, flows->ipv4[position].source, 4);
        memcpy(ends->destination.bytes, flows->ipv4[position].destination, 4);
    }
}

#endif
