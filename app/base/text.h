/* Times, durations and numbers as people write and read them. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

#include "base/nanos.h"

/* Returned by value, so that `time_text(t).text` can stand among printf's arguments. */
struct short_text {
    char text[64];
};

/* RFC 3339 in UTC, with 0, 3, 6 or 9 decimals as needed: 2026-03-01T14:00:00.250Z. */
struct short_text time_text(nanos time);

/* For tables, in UTC, cut to `decimals` from 0 to 9: 2026-03-01 14:00:00.250. */
struct short_text plain_time_text(nanos time, int decimals);

/* In the two largest units that matter: 250ms, 10s, 1h30m. */
struct short_text duration_text(nanos duration);

/* 1,234,567 */
struct short_text count_text(uint64_t count);

/* Three digits and a decimal prefix: 999, 1.00k, 23.4M. */
struct short_text scaled_text(double amount);

/* Lower-case hex of at most 31 bytes. */
struct short_text hex_text(const uint8_t *bytes, size_t size);

/* 250ms, 1.5s, 5m, 1h30m, 1d, or a bare number of seconds; at most DURATION_MAX. */
bool parse_duration(const char *text, nanos *duration);

/* RFC 3339, "2026-03-01 14:00", a date, "now", or "-2h" before `now`. UTC unless it has a zone. */
bool parse_time(const char *text, nanos now, nanos *time);

/* Decimal digits alone, from `least` to `most`. */
bool parse_number(const char *text, unsigned least, unsigned most, unsigned *number);

#endif
