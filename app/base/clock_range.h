/* A range whose ends were typed as times of day, such as 03:12. The data gives their dates. */
#ifndef BASE_CLOCK_RANGE_H
#define BASE_CLOCK_RANGE_H

#include "base/message.h"
#include "base/period.h"

/* Each counts from midnight, and is NEVER unless it was typed that way. */
struct clock_range {
    nanos from, to;
};

static inline bool clock_range_is_used(struct clock_range clocks)
{
    return clocks.from != NEVER || clocks.to != NEVER;
}

/*
 * Sets those of `*from` and `*to` that were typed as times of day, and logs what they became. Each
 * is the latest such time in the data; but of two, the second is the next after the first.
 */
bool clock_range_resolve(struct clock_range clocks, struct bounds data, nanos *from, nanos *to,
                         struct error *error);

#endif
