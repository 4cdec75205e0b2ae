/* The page, live and as a report: one file with its style, script and data inside. */
#ifndef WEB_PAGE_H
#define WEB_PAGE_H

#include <stdio.h>

#include "report/output.h"
#include "web/timeline.h"

/* `total` is NULL for a run that goes on; then the page refreshes itself. */
void page_write(FILE *out, const struct run_info *info, const struct timeline *timeline,
                const struct row *total);

/* --html: writes the page when the total comes. It fails now if it could not then. */
struct output *page_file_open(const char *path, const struct run_info *info, struct error *error);

#endif
