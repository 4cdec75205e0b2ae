/* The figures of one interval or of a whole run, as every output receives them. */
#ifndef REPORT_ROW_H
#define REPORT_ROW_H

#include "base/basics.h"
#include "count/top.h"

/* Intervals on their way to a store, whose thread updates it. */
struct backlog {
    const char *store; /* "history" or "redis"; NULL if the run does not use it */
    _Atomic uint64_t waiting;
    _Atomic uint64_t lost;
};

#define STORES 2

/* What holds for every row of a run. */
struct run_info {
    enum {
        RUN_REPLAY,
        RUN_LIVE,
        RUN_QUERY
    } command;
    const struct strings *subjects; /* the files, ports or histories, as the user named them */
    const char *sensor;
    const char *filter; /* "" without one */
    nanos interval;     /* 0 for a query of the total alone */
    nanos window;       /* 0 without one */
    const struct method *method;
    struct top_rules top;
    struct short_text fingerprint;
    const struct backlog *backlogs; /* one for each of the STORES */
};

/* Packets lost before the monitor saw them. */
struct drops {
    uint64_t count;
    bool is_unknown; /* there may have been more: a driver cannot tell */
};

static inline void drops_add(struct drops *sum, struct drops more)
{
    sum->count += more.count;
    sum->is_unknown |= more.is_unknown;
}

struct port_health {
    const char *name;
    bool is_up;    /* at the end of the row */
    bool was_down; /* at any time in it */
    struct drops drops;
};

struct core_health {
    const char *name; /* its CPU's number, or "any" */
    double busy;      /* the share of the time that it had packets to count */
};

struct row {
    bool is_total;
    nanos start, end; /* in a total without packets or intervals, start > end */

    /* Replay, in the total. */
    uint64_t late;
    bool is_partial;

    /* Live, and from history. */
    struct drops drops;
    unsigned links_down;

    /* Live. */
    const struct port_health *ports;
    size_t port_count;
    const struct core_health *cores;
    size_t core_count;

    /* From history. */
    size_t sensors;
    const struct strings *sensor_names; /* in the total */
    nanos covered_start, covered_end;

    /* The reporter fills in the rest. The pointers last while the row is being written. */
    const struct tally *tally;
    struct traffic traffic;
    struct hll_count counts[MEASURES];
    struct hll_count window[MEASURES]; /* in an interval, with a window */
    struct top top;
};

static inline bool row_has_times(const struct row *row)
{
    return row->start <= row->end;
}

/* So many a second. A sliver of a row is taken as longer, or one burst would read as a flood. */
static inline double row_rate(const struct row *interval, uint64_t count)
{
    nanos length = interval->sensors ? interval->covered_end - interval->covered_start
                                     : interval->end - interval->start;
    return (double)count / to_seconds(length > MILLISECOND ? length : MILLISECOND);
}

static inline double row_busiest_core(const struct row *row)
{
    double busiest = 0;
    for (size_t i = 0; i < row->core_count; i++)
        busiest = row->cores[i].busy > busiest ? row->cores[i].busy : busiest;
    return busiest;
}

#endif
