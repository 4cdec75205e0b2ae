/* A row as named fields. Scripts depend on the names, which docs/outputs.md lists. */
#ifndef REPORT_FIELDS_H
#define REPORT_FIELDS_H

#include <jansson.h>

#include "report/row.h"

/* A new object, its fields in the order in which they are printed. */
json_t *row_fields(const struct run_info *info, const struct row *row);

/* Takes over a new value. */
void put_field(json_t *object, const char *name, json_t *value);

/* Adds the three fields of a count, as in flows, flows_low and flows_high. */
void put_count_fields(json_t *object, const char *prefix, const char *name, struct hll_count count);

/* A new number, or null. */
json_t *drops_field(struct drops drops);

/* A new array of {address, flows, flows_low, flows_high}, with `peak` if the hosts have one. */
json_t *host_list_fields(const struct host_list *list, bool with_peak);

#endif
