/* Whatever qualifies a row's figures, for the page and for JSON. */
#ifndef REPORT_NOTICE_H
#define REPORT_NOTICE_H

#include "base/basics.h"

/* Whether a notice is a warning on standard error too. The reporter logs a code only once. */
enum notice_logging {
    NOT_LOGGED,
    LOGGED_NOW,        /* when it is added, each time */
    LOGGED_WITH_ROW,   /* by the reporter, with the first row that has it */
    LOGGED_WITH_TOTAL, /* likewise in a live run, and else with the total */
};

/* It starts zeroed. */
struct notices {
    struct notice {
        const char *code; /* a literal, which docs/outputs.md lists */
        char *text;
        enum notice_logging logging;
    } * items;
    size_t count;
};

/* Past 20 of one code, the last only says that there are more. */
PRINTF_LIKE(4)
void notices_add_logged(struct notices *notices, enum notice_logging logging, const char *code,
                        const char *format, ...);

#define notices_add(notices, ...) notices_add_logged(notices, NOT_LOGGED, __VA_ARGS__)
#define notices_warn(notices, ...) notices_add_logged(notices, LOGGED_NOW, __VA_ARGS__)

void notices_add_all(struct notices *notices, const struct notices *more);
void notices_clear(struct notices *notices);

#endif
