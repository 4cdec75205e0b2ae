/* The notices that follow from a row's own figures, such as drops or a missing sensor. */
#ifndef REPORT_QUALIFY_H
#define REPORT_QUALIFY_H

#include "report/row.h"

/* Adds to the notices of a row whose figures are complete, and lists its missing sensors. */
void qualify_row(const struct run_info *info, struct row *row);

#endif
