/* Finds the files and interfaces in a virtual device's arguments, and checks them. */
#include <net/if_arp.h>
#include <pcap/pcap.h>

#include "live/dpdk/dpdk.h"
#include "live/netdev.h"

/* DPDK hands over every frame as Ethernet, whatever it was. */
static bool inspect_file(struct dpdk_device *device, const char *path, struct error *error)
{
    char reason[PCAP_ERRBUF_SIZE];
    pcap_t *pcap = pcap_open_offline(path, reason);
    if (!pcap)
        return fail(error, "%s: %s%s%s", device->name, strstr(reason, path) ? "" : path,
                    strstr(reason, path) ? "" : ": ", reason);

    bool is_ethernet = pcap_datalink(pcap) == DLT_EN10MB;
    struct pcap_pkthdr header;
    if (strstr(device->arguments, "infinite_rx=1"))
        while (pcap_next(pcap, &header))
            device->looped_frames++;
    pcap_close(pcap);
    return is_ethernet || fail(error, "%s reads only Ethernet captures; use 'hllmon replay %s'",
                               device->name, path);
}

static bool inspect_interface(struct dpdk_device *device, const char *name, struct error *error)
{
    struct netdev netdev = netdev_read(name);
    if (!netdev.index)
        return fail(error, "%s: there is no interface %s", device->name, name);
    if (netdev.hardware != ARPHRD_ETHER && netdev.hardware != ARPHRD_LOOPBACK)
        return fail(error, "%s reads only Ethernet interfaces; use 'hllmon live %s'", device->name,
                    name);
    if (!device->interface)
        device->interface = text_of("%s", name);
    return true;
}

static bool check_unused_by_host(const struct dpdk_device *device, const char *name,
                                 struct error *error)
{
    enum host_use use = netdev_host_use(name);
    return use == HOST_USE_NONE ||
           fail(error,
                "%s %s, and %s would cut it off. Watch it passively with 'hllmon live %s', or "
                "insist with --force",
                name,
                use == HOST_USE_ADDRESSES
                    ? "carries this host's addresses"
                    : "may carry this host's addresses (/sys does not show it)",
                device->name, name);
}

bool dpdk_inspect_virtual(struct dpdk_device *device, bool force, struct error *error)
{
    /* net_tap and net_vhost use `iface` for something that they create. */
    bool reads_interface =
        starts_with(device->name, "net_pcap") || starts_with(device->name, "net_af_");
    bool must_be_unused = starts_with(device->name, "net_af_xdp") && !force;
    char *arguments = text_of("%s", device->arguments), *rest;
    bool is_sound = true;

    for (char *pair = strtok_r(arguments, ",", &rest); pair && is_sound;
         pair = strtok_r(NULL, ",", &rest)) {
        const char *value = strchr(pair, '=');
        if (starts_with(pair, "rx_pcap="))
            is_sound = inspect_file(device, value + 1, error);
        else if (value && reads_interface &&
                 (starts_with(pair, "iface=") || starts_with(pair, "rx_iface")))
            is_sound = inspect_interface(device, value + 1, error) &&
                       (!must_be_unused || check_unused_by_host(device, value + 1, error));
    }
    free(arguments);
    return is_sound;
}
