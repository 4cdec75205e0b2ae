#include "replay/pace.h"

#define CHECK_PERIOD SECOND

/* Frames stamped this close to the wall clock are being captured now. */
#define LIVE_MARGIN (10 * SECOND)

/* tcpdump leaves packets in the kernel for up to a second. */
#define CAPTURE_DELAY (2 * SECOND)

/* A frame this far ahead of the one before it is believed only when the next one agrees. */
#define STRAY_LEAP HOUR

static void follow(struct pace *pace, const struct slice *slice)
{
    for (size_t i = slice->count - MIN(slice->count, 2); i < slice->count; i++) {
        nanos time = slice->frames[i].time;
        pace->position = time - pace->last_time > STRAY_LEAP ? pace->last_time : time;
        pace->last_time = time;
        pace->arrival = wall_clock();
    }
}

nanos pace_observe(struct pace *pace, const struct slice *slice)
{
    if (!slice->is_from_pipe)
        return 0;
    follow(pace, slice);
    pace->was_fed |= !slice->is_starved;

    nanos now = steady_clock();
    if (now - pace->checked_at < CHECK_PERIOD)
        return 0;

    bool is_live = llabs(pace->arrival - pace->last_time) < LIVE_MARGIN;
    nanos settled = is_live || !pace->was_fed ? MIN(pace->last_position, pace->position) : 0;
    /* On a quiet link time passes without frames, unless the writer is buffering them. */
    if (is_live && slice->count == 0 && !slice->is_mid_record)
        settled = MAX(settled, pace->last_time + (wall_clock() - pace->arrival) - CAPTURE_DELAY);

    pace->checked_at = now;
    pace->last_position = pace->position;
    pace->was_fed = false;
    return MIN(settled, slice->others_from);
}
