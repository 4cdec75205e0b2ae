#include "live/ports.h"

#include <net/if.h>

#include "live/dpdk/log.h"
#include "live/kernel_port.h"
#include "live/netdev.h"
#include "live/pci.h"

static void warn_of_needs(const char *address)
{
    struct pci_device pci;
    if (!pci_read(address, &pci))
        return;

    struct strings needs = {0};
    pci_diagnose(&pci, &needs);
    for (size_t i = 0; i < needs.count; i++)
        log_warning("%s needs %s", address, needs.items[i]);
    strings_clear(&needs);
    pci_release(&pci);
}

/* Stops before DPDK touches a device that it must not or cannot have. */
static bool check_pci(const char *address, bool force, struct error *error)
{
    struct pci_device pci;
    if (!pci_read(address, &pci))
        return fail(error, "%s: no such PCI network device; 'hllmon ports' lists what there is",
                    address);

    bool may_open = true;
    if (pci.host_interface && !force) {
        may_open = fail(error,
                        "%s carries this host's addresses, and DPDK would cut it off. Watch it "
                        "passively with 'hllmon live %s', or insist with --force",
                        address, pci.host_interface);
    } else if (pci.host_use == HOST_USE_UNKNOWN && !force) {
        may_open = fail(error,
                        "%s may carry this host's addresses, which cannot be seen from this "
                        "network namespace. Run hllmon in the device's own, or insist with --force",
                        address);
    } else if (!pci_is_bound(&pci)) {
        warn_of_needs(address);
        may_open = fail(error, "%s is not bound to a driver that DPDK can use (it has %s)", address,
                        *pci.driver.text ? pci.driver.text : "none");
    }
    pci_release(&pci);
    return may_open;
}

/* Without a ':', because the kernel would take eth0:typo for eth0. */
static bool is_kernel_interface(const char *port)
{
    return !strchr(port, ':') && netdev_read(port).index;
}

/* An interface's main name, a PCI address in full, or a device's name without its arguments. */
static char *canonical_name(const char *port)
{
    char interface[IF_NAMESIZE], address[32];
    if (is_kernel_interface(port) && if_indextoname(if_nametoindex(port), interface))
        return text_of("%s", interface);
    return pci_parse_address(port, address) ? text_of("%s", address)
                                            : text_of("%.*s", (int)strcspn(port, ","), port);
}

/* A port named twice would count each packet twice. */
static bool check_distinct(const struct strings *names, struct error *error)
{
    struct strings seen = {0};
    bool distinct = true;
    for (size_t i = 0; distinct && i < names->count; i++) {
        char *name = canonical_name(names->items[i]);
        distinct = strings_add_once(&seen, name) || fail(error, "the port %s is named twice", name);
        free(name);
    }
    strings_clear(&seen);
    return distinct;
}

static bool add_dpdk_device(struct ports *ports, const char *port, bool force, struct error *error)
{
    char address[32];
    bool is_pci = pci_parse_address(port, address);
    if (!is_pci && !starts_with(port, "net_") && !starts_with(port, "virtio_user"))
        return fail(error,
                    "%s: no such interface, PCI address or virtual device; 'hllmon ports' "
                    "lists what there is",
                    port);

    const char *comma = strchr(port, ',');
    struct dpdk_device *device = &ports->devices[ports->device_count++];
    device->name = canonical_name(port);
    device->arguments = text_of("%s", comma ? comma + 1 : "");
    device->is_pci = is_pci;
    return is_pci ? check_pci(address, force, error) : dpdk_inspect_virtual(device, force, error);
}

static bool add_port(struct ports *ports, struct port *port)
{
    if (port)
        ports->items[ports->count++] = port;
    return port;
}

static bool open_dpdk_devices(struct ports *ports, const struct port_config *config,
                              struct error *error)
{
    bool opened = dpdk_start(ports->devices, ports->device_count, config->eal_arguments, error);
    for (size_t i = 0; opened && i < ports->device_count; i++)
        opened = add_port(ports, dpdk_port_open(&ports->devices[i], config, error));
    dpdk_log_release();

    for (size_t i = 0; !opened && i < ports->device_count; i++)
        if (ports->devices[i].is_pci)
            warn_of_needs(ports->devices[i].name);
    return opened;
}

enum status ports_open(struct ports *ports, const struct strings *names,
                       const struct port_config *config, struct error *error)
{
    if (!check_distinct(names, error))
        return STATUS_USAGE;

    *ports = (struct ports){
        .items = must(calloc(names->count, sizeof(struct port *))),
        .devices = must(calloc(names->count, sizeof *ports->devices)),
    };
    bool *is_interface = must(calloc(names->count, sizeof *is_interface));

    bool opened = true;
    for (size_t i = 0; opened && i < names->count; i++) {
        is_interface[i] = is_kernel_interface(names->items[i]);
        opened = is_interface[i] || add_dpdk_device(ports, names->items[i], config->force, error);
    }
    if (opened && ports->device_count > 0)
        opened = open_dpdk_devices(ports, config, error);
    for (size_t i = 0; opened && i < names->count; i++)
        if (is_interface[i])
            opened = add_port(ports, kernel_port_open(names->items[i], config, error));
    free(is_interface);
    if (!opened)
        ports_close(ports);
    return opened ? STATUS_OK : STATUS_FAILED;
}

bool ports_check(const struct ports *ports, struct error *error)
{
    for (size_t i = 0; i < ports->count; i++) {
        struct port *port = ports->items[i];
        const char *fault = port->fault ? port->fault(port) : NULL;
        if (fault)
            return fail(error, "%s %s, so the run ends; start it again once the port is back",
                        port->name, fault);
    }
    return true;
}

void ports_close(struct ports *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        ports->items[i]->close(ports->items[i]);
    dpdk_stop();
    for (size_t i = 0; i < ports->device_count; i++) {
        free(ports->devices[i].name);
        free(ports->devices[i].arguments);
        free(ports->devices[i].interface);
    }
    free(ports->devices);
    free(ports->items);
    *ports = (struct ports){0};
}
