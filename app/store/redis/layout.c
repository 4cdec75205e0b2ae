#include "store/redis/layout.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/basics.h"

static struct short_text seconds_text(nanos time)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, time % SECOND ? "%" PRId64 ".%03" PRId64 : "%" PRId64,
             time / SECOND, time % SECOND / MILLISECOND);
    return out;
}

struct short_text interval_name(struct bounds interval)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.24s:%.24s",
             seconds_text(interval.end - interval.start).text, seconds_text(interval.start).text);
    return out;
}

static nanos take_seconds(const char **text)
{
    char *end;
    double seconds = strtod(*text, &end);
    *text = end + (*end == ':');
    return llround(fmin(fmax(seconds, 0), to_seconds(TIME_MAX)) * 1000) * MILLISECOND;
}

struct bounds interval_named(const char *name)
{
    nanos length = take_seconds(&name), start = take_seconds(&name);
    return (struct bounds){start, start + MIN(length, DURATION_MAX)};
}

struct short_text interval_key(struct bounds interval, const char *part)
{
    struct short_text key;
    snprintf(key.text, sizeof key.text, KEY_PREFIX "%.40s:%.12s", interval_name(interval).text,
             part);
    return key;
}
