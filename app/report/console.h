/* Standard output, flushed row by row. A closed pipe ends it quietly; a full disk is a failure. */
#ifndef REPORT_CONSOLE_H
#define REPORT_CONSOLE_H

#include "report/output.h"

enum console_format {
    FORMAT_TABLE,
    FORMAT_JSON,
    FORMAT_CSV,
};

struct output *console_new(const struct run_info *info, enum console_format format);

#endif
