/* A source of live frames: a kernel interface or a DPDK device. */
#ifndef LIVE_PORT_H
#define LIVE_PORT_H

#include "count/counter.h"
#include "report/row.h"

/* A port embeds this struct as its first member. */
struct port {
    const char *name;
    char *description;  /* how it is read, and what it does instead of what was asked */
    const char *remedy; /* for sustained drops */
    unsigned queues;
    size_t backlog; /* the most frames that can wait in a queue */
    int numa_node;  /* or -1 */
    int wait_file;  /* readable when frames wait; -1 if the port has to be polled */

    /* Counts one burst and returns its size. One core at a time polls a queue. */
    size_t (*poll)(struct port *port, unsigned queue, struct counter *counter, struct tally *tally);

    /* The rest is for the reporter's thread. */
    bool (*is_up)(struct port *port);
    struct drops (*take_drops)(struct port *port); /* since the last call */
    void (*close)(struct port *port);
};

/* What a kernel interface or a DPDK device is opened with. */
struct port_wishes {
    unsigned queues; /* 0: one for each core */
    unsigned cores;
    bool reads_deep; /* tunnels are opened, or a filter may look at the payload */
};

#endif
