/*
 * An output that stores intervals from a thread of its own, so that a slow or failing store holds
 * up neither counting nor printing. They wait in a bounded queue, and are tried again.
 */
#ifndef STORE_OUTBOX_H
#define STORE_OUTBOX_H

#include "report/output.h"
#include "store/record.h"

enum delivery {
    DELIVERED,
    TRY_LATER,
    REFUSED, /* and would be again */
};

/* A store's writer embeds this struct as its first member. */
struct courier {
    const char *name;
    /* All of the records or, as far as a retry could tell, none. */
    enum delivery (*deliver)(struct courier *courier, struct record *const *records, size_t count,
                             struct error *error);
    void (*close)(struct courier *courier);
};

/* It takes over the courier, and keeps `backlog`, which outlives it, up to date. */
struct output *outbox_open(struct courier *courier, const struct run_info *info,
                           struct backlog *backlog);

#endif
