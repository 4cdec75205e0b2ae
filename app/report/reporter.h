/* Turns tallies into rows, keeps the total and the window, and writes to the outputs. */
#ifndef REPORT_REPORTER_H
#define REPORT_REPORTER_H

#include "report/output.h"

/* One thread at a time uses a reporter. */
struct reporter;

/* `info` outlives it. */
struct reporter *reporter_new(const struct run_info *info);

/* It takes over the output. Each row goes to the outputs in the order in which they were added. */
void reporter_add_output(struct reporter *reporter, struct output *output);

/* Completes and writes a row whose source has set its part. Returns whether to go on. */
bool reporter_interval(struct reporter *reporter, struct row *row, const struct tally *tally);

/* For traffic that is in no row. */
void reporter_add_to_total(struct reporter *reporter, const struct tally *tally);

/* Likewise for the total, whose times in a replay are those of the first and last packet. */
void reporter_total(struct reporter *reporter, struct row *row);

/* Closes the outputs and frees the reporter. Returns false if one of them has failed. */
bool reporter_close(struct reporter *reporter);

#endif
