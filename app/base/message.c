#include "base/message.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#define ERASE_LINE "\r\033[K"

static atomic_bool status_is_shown;

void error_set(struct error *error, const char *format, ...)
{
    struct error next;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    *error = next;
}

void disarm(char *text)
{
    for (; *text; text++)
        if (iscntrl((unsigned char)*text))
            *text = '?';
}

void say(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    disarm(line);
    status_erase();
    fprintf(stderr, "hllmon: %s\n", line);
}

void status_show(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs(ERASE_LINE, stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    status_is_shown = true;
}

void status_erase(void)
{
    if (atomic_exchange(&status_is_shown, false))
        fputs(ERASE_LINE, stderr);
}
