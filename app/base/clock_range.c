#include "base/clock_range.h"

#include "base/basics.h"
#include "base/text.h"
#include "base/zone.h"

/* The latest reading with this time of day that is not after `limit`. */
static nanos latest_reading(nanos time_of_day, nanos limit)
{
    return limit - ((limit - time_of_day) % DAY + DAY) % DAY;
}

/*
 * The latest reading with this time of day from the first time to the last. If there is none, it is
 * the one on their date; or, if they have two dates, the one that is nearer to them.
 */
static nanos reading_in(nanos time_of_day, nanos first_time, nanos last_time)
{
    nanos first = zone_reading(first_time), last = zone_reading(last_time);
    nanos before = latest_reading(time_of_day, last), after = before + DAY;
    if (before >= first)
        return before;
    if (first / DAY == last / DAY)
        return align_down(first, DAY) + time_of_day;
    return first - before <= after - last ? before : after;
}

static bool resolve_end(const char *option, nanos reading, nanos *time, struct error *error)
{
    if (!time_of_reading(reading, time, error))
        return fail(error, "%s: %s", option, error->text);
    log_info("%s is %s", option, zoned_time_text(*time).text);
    return true;
}

bool clock_range_resolve(struct clock_range clocks, struct bounds data, nanos *from, nanos *to,
                         struct error *error)
{
    if (clocks.from != NEVER) {
        nanos last = MIN(data.end, *to) - 1;
        if (!resolve_end("--from", reading_in(clocks.from, MIN(data.start, last), last), from,
                         error))
            return false;
    }
    if (clocks.to != NEVER) {
        nanos reading = clocks.from != NEVER ? latest_reading(clocks.to, zone_reading(*from)) + DAY
                                             : reading_in(clocks.to, data.start, data.end);
        if (!resolve_end("--to", reading, to, error))
            return false;
    }
    return *from < *to || fail(error, "--from, %s, is not before --to, %s",
                               zoned_time_text(*from).text, zoned_time_text(*to).text);
}
