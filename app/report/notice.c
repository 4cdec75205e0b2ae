#include "report/notice.h"

#include <stdarg.h>
#include <stdio.h>

#define MOST_OF_A_CODE 20

static void add_text(struct notices *notices, const char *code, const char *text,
                     enum notice_logging logging)
{
    size_t alike = 0;
    for (size_t i = 0; i < notices->count; i++)
        alike += strcmp(notices->items[i].code, code) == 0;
    if (alike > MOST_OF_A_CODE)
        return;
    notices->items = grow(notices->items, notices->count, sizeof *notices->items);
    notices->items[notices->count++] = (struct notice){
        code, text_of("%s", alike < MOST_OF_A_CODE ? text : "there are more like these"), logging};
}

void notices_add_logged(struct notices *notices, enum notice_logging logging, const char *code,
                        const char *format, ...)
{
    char text[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    add_text(notices, code, text, logging);
    if (logging == LOGGED_NOW)
        log_warning("%s", text);
}

void notices_add_all(struct notices *notices, const struct notices *more)
{
    for (size_t i = 0; i < more->count; i++)
        add_text(notices, more->items[i].code, more->items[i].text, more->items[i].logging);
}

void notices_clear(struct notices *notices)
{
    for (size_t i = 0; i < notices->count; i++)
        free(notices->items[i].text);
    free(notices->items);
    *notices = (struct notices){0};
}
