/* The scalar fields as CSV on standard output. None holds a user's text, so none needs quoting. */
#ifndef REPORT_CSV_H
#define REPORT_CSV_H

#include "report/row.h"

struct csv;

struct csv *csv_new(const struct run_info *info);
void csv_free(struct csv *csv);

/* The header comes with the first row. A field that is null, or that the row lacks, is empty. */
void csv_print(struct csv *csv, const struct row *row);

#endif
