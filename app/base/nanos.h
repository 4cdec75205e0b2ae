/* Times and durations in nanoseconds; times count from the Unix epoch and are never negative. */
#ifndef BASE_NANOS_H
#define BASE_NANOS_H

#include <stdint.h>
#include <time.h>

typedef int64_t nanos;

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* The year 2248. Later timestamps are clamped, which leaves room to add any duration. */
#define TIME_MAX (INT64_C(8800000000) * SECOND)
#define DURATION_MAX (3660 * DAY)

/* After every time. */
#define NEVER INT64_MAX

/* The start of the interval of this length that holds `time`. */
static inline nanos align_down(nanos time, nanos length)
{
    return time - time % length;
}

static inline nanos read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline nanos wall_clock(void)
{
    return read_clock(CLOCK_REALTIME);
}

/* For measuring how long something takes: it never steps. */
static inline nanos steady_clock(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static inline struct timespec to_timespec(nanos time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

static inline double to_seconds(nanos duration)
{
    return (double)duration / SECOND;
}

/* A signal may cut it short. */
static inline void nap(nanos duration)
{
    struct timespec length = to_timespec(duration);
    nanosleep(&length, NULL);
}

#endif
