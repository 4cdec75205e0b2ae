/* The notices of a run's intervals, joined into stretches of time for the page to mark. */
#ifndef WEB_SPANS_H
#define WEB_SPANS_H

#include "report/row.h"
#include "report/writer.h"

/* It starts zeroed. */
struct spans {
    struct span_of_notice *items;
    size_t count;
    nanos last_row_end;
};

/* Rows come in time order. Once there are many spans, a notice extends an old one over the gap. */
void spans_add(struct spans *spans, const struct row *interval);

/* Forgets what lies outside [from, to). */
void spans_keep(struct spans *spans, nanos from, nanos to);

void spans_release(struct spans *spans);
void write_spans(struct writer *writer, const struct spans *spans);

#endif
