/* Messages for people, on standard error, and errors that travel up to whoever prints them. */
#ifndef BASE_MESSAGE_H
#define BASE_MESSAGE_H

#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* One line that names the cause and, where there is one, the remedy. */
struct error {
    char text[1024];
};

/* Sets the error, whose old text may be among the arguments. */
PRINTF_LIKE(2) void error_set(struct error *error, const char *format, ...);

/* For `return fail(error, ...)`. */
#define fail(error, ...) (error_set(error, __VA_ARGS__), false)

/* Replaces control characters by '?', so that a name cannot steer the terminal. */
void disarm(char *text);

/* Prints "hllmon: " and one disarmed line. */
PRINTF_LIKE(1) void say(const char *format, ...);

/* Shows a passing line on a terminal, until the next message or status_erase. */
PRINTF_LIKE(1) void status_show(const char *format, ...);
void status_erase(void);

#endif
