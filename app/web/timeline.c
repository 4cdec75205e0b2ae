#include "web/timeline.h"

#include <math.h>

#include "base/basics.h"
#include "report/fields.h"

static struct point point_of(const struct row *row)
{
    struct point point = {
        .start = row->start,
        .end = row->end,
        .intervals = 1,
        .packet_rate = row_rate(row, traffic_packets(&row->traffic)),
        .drop_rate = row_rate(row, row->drops.count),
        .drops = row->drops,
        .link_was_down = row->links_down > 0,
        .fewest_sensors = row->sensors,
        .peak = row->start,
    };
    memcpy(point.counts, row->counts, sizeof point.counts);
    for (enum side side = 0; side < SIDES; side++) {
        point.host_counts[side] = MIN(row->top.lists[side].count, POINT_HOSTS);
        for (size_t i = 0; i < point.host_counts[side]; i++)
            point.hosts[side][i] = row->top.lists[side].hosts[i];
    }
    return point;
}

static void absorb(struct point *point, const struct point *next)
{
    if (next->counts[FLOWS].value > point->counts[FLOWS].value) {
        point->peak = next->peak;
        memcpy(point->host_counts, next->host_counts, sizeof point->host_counts);
        memcpy(point->hosts, next->hosts, sizeof point->hosts);
    }
    for (enum measure m = 0; m < MEASURES; m++)
        if (next->counts[m].value > point->counts[m].value)
            point->counts[m] = next->counts[m];
    point->end = MAX(point->end, next->end);
    point->intervals += next->intervals;
    point->packet_rate = fmax(point->packet_rate, next->packet_rate);
    point->drop_rate = fmax(point->drop_rate, next->drop_rate);
    drops_add(&point->drops, next->drops);
    point->link_was_down |= next->link_was_down;
    point->fewest_sensors = MIN(point->fewest_sensors, next->fewest_sensors);
}

/* Stretches without rows take no point, so a gap of years costs the rest no detail. */
static void append(struct timeline *timeline, struct point point)
{
    struct point *last = timeline->count ? &timeline->points[timeline->count - 1] : NULL;
    if (last && timeline->grain && last->start / timeline->grain == point.start / timeline->grain)
        absorb(last, &point);
    else
        timeline->points[timeline->count++] = point;
}

void timeline_add_thinning(struct timeline *timeline, const struct row *interval)
{
    while (timeline->count == TIMELINE_POINTS) {
        timeline->grain = 2 * (timeline->grain ? timeline->grain : interval->end - interval->start);
        timeline->count = 0;
        for (size_t i = 0; i < TIMELINE_POINTS; i++)
            append(timeline, timeline->points[i]);
    }
    append(timeline, point_of(interval));
}

void timeline_add_forgetting(struct timeline *timeline, const struct row *interval)
{
    /* After a step back of the clock, a chart cannot show both passes through the same time. */
    while (timeline->count &&
           timeline->points[(timeline->oldest + timeline->count - 1) % TIMELINE_POINTS].start >=
               interval->start)
        timeline->count--;

    if (timeline->count == TIMELINE_POINTS) {
        timeline->oldest = (timeline->oldest + 1) % TIMELINE_POINTS;
        timeline->count--;
    }
    timeline->points[(timeline->oldest + timeline->count++) % TIMELINE_POINTS] = point_of(interval);
}

static json_t *point_fields(const struct point *point)
{
    json_t *fields = must(json_object());
    put_field(fields, "start", json_integer(point->start / MILLISECOND));
    put_field(fields, "end", json_integer(howmany(point->end, MILLISECOND)));
    put_field(fields, "peak", json_integer(point->peak / MILLISECOND));
    put_field(fields, "intervals", json_integer((json_int_t)point->intervals));
    put_field(fields, "packet_rate", json_real(point->packet_rate));
    put_field(fields, "drop_rate", json_real(point->drop_rate));
    put_field(fields, "dropped", drops_field(point->drops));
    put_field(fields, "links_down", json_boolean(point->link_was_down));
    put_field(fields, "sensors", json_integer((json_int_t)point->fewest_sensors));
    for (enum measure m = 0; m < MEASURES; m++)
        put_count_fields(fields, "", measure_names[m], point->counts[m]);
    for (enum side side = 0; side < SIDES; side++) {
        struct host_list list = {(struct host *)point->hosts[side], point->host_counts[side]};
        put_field(fields, side_names[side], host_list_fields(&list, false));
    }
    return fields;
}

json_t *timeline_fields(const struct timeline *timeline)
{
    json_t *points = must(json_array());
    for (size_t i = 0; i < timeline->count; i++)
        json_array_append_new(
            points, point_fields(&timeline->points[(timeline->oldest + i) % TIMELINE_POINTS]));
    return points;
}
