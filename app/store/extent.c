#include "store/extent.h"

void extent_add(struct extent *extent, const struct record *record)
{
    struct traffic traffic = record_traffic(record);
    traffic_add(&extent->traffic, &traffic);
    extent->records++;

    const struct value *sketch = &record->values[COLUMN_SKETCHES + FLOWS];
    if (sketch->type == VALUE_NULL)
        sketch = &record->values[COLUMN_WITNESS];
    struct hll *flows = hll_decode(sketch->bytes, sketch->size);
    if (extent->records == 1) {
        extent->flows = flows;
        return;
    }
    if (extent->flows && flows)
        hll_merge(extent->flows, flows);
    else
        extent_release(extent);
    hll_free(flows);
}

void extent_release(struct extent *extent)
{
    hll_free(extent->flows);
    extent->flows = NULL;
}

/* Whether adding `other` to `one` would change nothing. */
static bool sketch_covers(const struct hll *one, const struct hll *other)
{
    struct hll *both = must(hll_new(MIN(hll_precision(one), hll_precision(other))));
    hll_merge(both, one);
    double before = hll_estimate(both);
    hll_merge(both, other);
    bool covers = hll_is_exact(one) && hll_is_exact(other)
                      ? hll_count(both).high == hll_count(one).high
                      : hll_estimate(both) == before;
    hll_free(both);
    return covers;
}

bool extent_covers(const struct extent *one, const struct extent *other)
{
    const struct traffic *more = &one->traffic, *less = &other->traffic;
    return more->first <= less->first && more->last >= less->last && more->bytes >= less->bytes &&
           more->ip_packets >= less->ip_packets && traffic_packets(more) >= traffic_packets(less) &&
           (!one->flows || !other->flows || sketch_covers(one->flows, other->flows));
}

static bool times_only_touch(const struct traffic *one, const struct traffic *other)
{
    return one->first == other->last || one->last == other->first;
}

bool times_overlap(const struct traffic *one, const struct traffic *other)
{
    bool has_instant = one->first == one->last || other->first == other->last;
    return one->first <= other->last && one->last >= other->first &&
           (has_instant || !times_only_touch(one, other));
}

enum store_action action_for_replayed(const struct record *record, const struct extent *stored,
                                      const char *store_name, struct error *error)
{
    if (stored->records == 0)
        return STORE_ADD;

    struct extent ours = extent_of(record);
    enum store_action action = extent_covers(&ours, stored)                        ? STORE_REPLACE
                               : extent_covers(stored, &ours)                      ? STORE_SKIP
                               : times_only_touch(&ours.traffic, &stored->traffic) ? STORE_ADD
                                                                                   : STORE_REFUSE;
    extent_release(&ours);
    if (action == STORE_REFUSE)
        error_set(error,
                  "%s has other packets of the sensor '%s' around %s, so this replay adds no row. "
                  "If it is the same capture, replay all of its files together, with the same "
                  "options. Only if it is from another tap, name that with --sensor",
                  store_name, record->sensor, zoned_time_text(ours.traffic.first).text);
    return action;
}
