/* From the PORTs that the user named to open ports, or to the reason why not. */
#ifndef LIVE_PORTS_H
#define LIVE_PORTS_H

#include "live/dpdk/dpdk.h"

struct ports {
    struct port **items;
    size_t count;
    struct dpdk_device *devices;
    size_t device_count;
};

struct ports_request {
    const struct strings *names;
    const struct strings *eal_arguments;
    struct port_wishes wishes;
    bool force; /* even a PCI device that carries the host's addresses */
};

/* Opens all of them, or none and says why. `ports` starts zeroed. */
enum status ports_open(struct ports *ports, const struct ports_request *request);
void ports_close(struct ports *ports);

#endif
