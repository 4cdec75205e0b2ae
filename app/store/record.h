/* What is stored of one sensor's interval, or of several rolled up. */
#ifndef STORE_RECORD_H
#define STORE_RECORD_H

#include "report/row.h"

struct blob {
    const void *bytes;
    size_t size;
};

/* A view: whoever made it says how long its pointers last. */
struct record {
    const char *sensor;
    const char *filter; /* "" without one */
    nanos start, end;
    struct traffic traffic;
    struct drops drops;
    unsigned links_down;
    const char *top; /* JSON: top_sources and top_destinations, each host with its peak */
    uint64_t top_floor;
    struct blob sketches[MEASURES]; /* encoded */
};

/*
 * A new record of a row, in one allocation to be freed with free. Its sensor and filter are the
 * caller's.
 */
struct record *record_of_row(const struct row *row, const char *sensor, const char *filter);

/* The size of that allocation. */
size_t record_size(const struct record *record);

/* A record's numbers as both stores keep them: in this order, and under these names. */
#define RECORD_NUMBERS 13
extern const char *const record_number_names[RECORD_NUMBERS];

void record_get_numbers(const struct record *record, int64_t numbers[RECORD_NUMBERS]);
void record_set_numbers(struct record *record, const int64_t numbers[RECORD_NUMBERS]);

#endif
