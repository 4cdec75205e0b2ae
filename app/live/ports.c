#include "live/ports.h"

#include "live/dpdk/log.h"
#include "live/kernel_port.h"
#include "live/netdev.h"
#include "live/pci.h"

static void say_needs(const struct pci_device *pci)
{
    struct strings needs = {0};
    pci_diagnose(pci, &needs);
    for (size_t i = 0; i < needs.count; i++)
        say("%s needs %s", pci->address, needs.items[i]);
    strings_clear(&needs);
}

/* Stops before DPDK touches a device that it must not or cannot have. */
static bool may_open_pci(const char *address, bool force)
{
    struct pci_device pci;
    if (!pci_read(address, &pci)) {
        say("%s: no such PCI network device; 'hllmon ports' lists what there is", address);
        return false;
    }

    bool may_open = false;
    if (pci.host_interface && !force) {
        say("%s carries this host's addresses, and DPDK would cut it off. Watch it passively with "
            "'hllmon live %s', or insist with --force",
            address, pci.host_interface);
    } else if (!pci_is_bound(&pci)) {
        say("%s is not bound to a driver that DPDK can use (it has %s)", address,
            *pci.driver.text ? pci.driver.text : "none");
        say_needs(&pci);
    } else {
        may_open = true;
    }
    pci_release(&pci);
    return may_open;
}

static struct dpdk_device *add_device(struct ports *ports, const char *name, const char *port)
{
    size_t length = strcspn(port, ",");
    struct dpdk_device *device = &ports->devices[ports->device_count++];
    device->name = name ? text_of("%s", name) : text_of("%.*s", (int)length, port);
    device->arguments = text_of("%s", port + length + (port[length] == ','));
    return device;
}

/* Files a PORT as a kernel interface or a DPDK device. */
static bool classify(struct ports *ports, const char *port, bool force, bool *is_interface)
{
    char address[32];
    struct error error;

    *is_interface = false;
    if (pci_parse_address(port, address)) {
        add_device(ports, address, port)->is_pci = true;
        return may_open_pci(address, force);
    }
    /* The kernel would take eth0:typo for eth0. */
    if (!strchr(port, ':') && netdev_read(port).index) {
        *is_interface = true;
        return true;
    }
    if (strncmp(port, "net_", 4) != 0 && strncmp(port, "virtio_user", 11) != 0)
        error_set(&error,
                  "%s: no such interface, PCI address or virtual device; 'hllmon ports' "
                  "lists what there is",
                  port);
    else if (dpdk_inspect_virtual(add_device(ports, NULL, port), &error))
        return true;
    say("%s", error.text);
    return false;
}

static bool add_port(struct ports *ports, struct port *port)
{
    if (port)
        ports->items[ports->count++] = port;
    return port;
}

static bool open_devices(struct ports *ports, const struct ports_request *request)
{
    struct error error;
    bool opened = dpdk_start(ports->devices, ports->device_count, request->eal_arguments, &error);
    for (size_t i = 0; opened && i < ports->device_count; i++)
        opened = add_port(ports, dpdk_port_open(&ports->devices[i], &request->wishes, &error));
    dpdk_log_release();
    if (opened)
        return true;

    say("%s", error.text);
    for (size_t i = 0; i < ports->device_count; i++) {
        struct pci_device pci;
        if (ports->devices[i].is_pci && pci_read(ports->devices[i].name, &pci)) {
            say_needs(&pci);
            pci_release(&pci);
        }
    }
    return false;
}

/* A port named twice would count each packet twice. */
static bool are_distinct(const struct strings *names)
{
    struct strings seen = {0};
    bool distinct = true;
    for (size_t i = 0; distinct && i < names->count; i++) {
        char address[32];
        const char *port = names->items[i];
        char *name = pci_parse_address(port, address)
                         ? text_of("%s", address)
                         : text_of("%.*s", (int)strcspn(port, ","), port);
        distinct = strings_add_once(&seen, name);
        if (!distinct)
            say("the port %s is named twice", name);
        free(name);
    }
    strings_clear(&seen);
    return distinct;
}

enum status ports_open(struct ports *ports, const struct ports_request *request)
{
    const struct strings *names = request->names;
    if (!are_distinct(names))
        return STATUS_USAGE;

    ports->items = must(calloc(names->count, sizeof(struct port *)));
    ports->devices = must(calloc(names->count, sizeof *ports->devices));
    bool *is_interface = must(calloc(names->count, sizeof *is_interface));

    bool opened = true;
    for (size_t i = 0; opened && i < names->count; i++)
        opened = classify(ports, names->items[i], request->force, &is_interface[i]);
    if (opened && ports->device_count > 0)
        opened = open_devices(ports, request);
    for (size_t i = 0; opened && i < names->count; i++) {
        struct error error;
        if (is_interface[i])
            opened = add_port(ports, kernel_port_open(names->items[i], &request->wishes, &error));
        if (!opened)
            say("%s", error.text);
    }
    free(is_interface);
    if (!opened)
        ports_close(ports);
    return opened ? STATUS_OK : STATUS_FAILED;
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
