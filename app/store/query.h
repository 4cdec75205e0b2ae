/* The union of stored intervals over a range, as a total or regrouped. It needs no key. */
#ifndef STORE_QUERY_H
#define STORE_QUERY_H

#include "base/basics.h"
#include "report/reporter.h"

struct query_settings {
    const struct strings *histories; /* files and Redis URLs */
    const struct strings *sensors;   /* empty: all */
    const char *redis_password;      /* or NULL */
    nanos from, to;                  /* every interval that reaches into [from, to) counts */
    nanos interval;                  /* 0: the total alone */
    unsigned top;
};

struct query;

/* Opens what it can, and says why not. Without a query, `*status` tells why. */
struct query *query_open(const struct query_settings *settings, enum status *status);

/* Sets what the archives tell of the run: its subjects, fingerprint and method. */
void query_describe(const struct query *query, struct run_info *info, struct method *method);

enum status query_run(struct query *query, struct reporter *reporter);
void query_close(struct query *query);

#endif
