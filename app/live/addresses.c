#include "live/addresses.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

/* By index, since a port may be an alternative name, and an address may have a label: eth0:1. */
static bool is_among_ports(const char *interface, const struct strings *ports)
{
    unsigned index = if_nametoindex(interface);
    for (size_t i = 0; index && i < ports->count; i++)
        if (if_nametoindex(ports->items[i]) == index)
            return true;
    return false;
}

struct prefix *addresses_of_ports(const struct strings *ports, size_t *count)
{
    struct prefix *addresses = NULL;
    struct ifaddrs *all;
    *count = 0;
    if (getifaddrs(&all) != 0)
        return NULL;

    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        const struct sockaddr *address = each->ifa_addr;
        if (address && (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
            is_among_ports(each->ifa_name, ports)) {
            bool is_ipv6 = address->sa_family == AF_INET6;
            const void *bytes = is_ipv6 ? (void *)&((struct sockaddr_in6 *)address)->sin6_addr
                                        : (void *)&((struct sockaddr_in *)address)->sin_addr;
            addresses = grow(addresses, *count, sizeof *addresses);
            addresses[(*count)++] = prefix_of(bytes, is_ipv6, address_bits(is_ipv6));
        }
    }
    freeifaddrs(all);
    return addresses;
}
