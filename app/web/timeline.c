#include "web/timeline.h"

#include <math.h>

#include "analysis/key_set.h"
#include "base/bytes.h"
#include "web/spans.h"

#define REPORT_STEPS 50000 /* about 4 MB of the page */
#define LIVE_STEPS 2160

/* What a chart needs of a row. */
struct figures {
    nanos start, counted;
    struct hll_count packets, bytes;
    struct drops drops;
    struct hll_count counts[MEASURES];
    struct {
        struct prefix address;
        struct hll_count flows; /* 0 if there is no such host */
    } leaders[SIDES];
};

/*
 * One row or, after thinning, several neighbours, of which one is shown. Their union would flatten
 * a spike, and their highest figures would describe an interval that never was.
 */
struct step {
    nanos start, end;
    uint64_t intervals;
    struct figures shown;
};

struct timeline {
    bool is_live;
    nanos grain; /* rows that start in one such stretch share a step; 0 until it is full */
    struct step *steps;
    size_t count;
    struct spans spans;
};

struct timeline *timeline_new(bool is_live)
{
    struct timeline *timeline = must(calloc(1, sizeof *timeline));
    timeline->is_live = is_live;
    timeline->steps = must(malloc((is_live ? LIVE_STEPS : REPORT_STEPS) * sizeof(struct step)));
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    spans_release(&timeline->spans);
    free(timeline->steps);
    free(timeline);
}

static struct step step_of(const struct row *row)
{
    struct figures figures = {
        .start = row->start,
        .counted = MAX(row_length(row), MILLISECOND),
        .packets = row->amounts[AMOUNT_PACKETS],
        .bytes = row->amounts[AMOUNT_BYTES],
        .drops = {row->traffic.dropped, !row->traffic.drops_known},
    };
    memcpy(figures.counts, row->counts, sizeof figures.counts);
    for (enum side side = 0; side < SIDES; side++) {
        const struct host_list *list = &row->top.lists[side];
        if (list->count && !list->is_tied) {
            figures.leaders[side].address = list->hosts[0].address;
            figures.leaders[side].flows = list->hosts[0].amounts[AMOUNT_FLOWS];
        }
    }
    return (struct step){row->start, row->end, 1, figures};
}

/* The constant keeps small numbers, which vary a lot by chance, from standing out. */
static double ratio(uint64_t one, uint64_t other, double constant)
{
    return ((double)one + constant) / ((double)other + constant);
}

/* How far one interval rises over another. Flows vary less than volumes, and so count for more. */
static double excess(const struct figures *one, const struct figures *other)
{
    double most = fmax(ratio(one->packets.value + one->drops.count,
                             other->packets.value + other->drops.count, 100),
                       ratio(one->bytes.value, other->bytes.value, 100000));
    for (enum measure m = 0; m < MEASURES; m++)
        most = fmax(most, pow(ratio(one->counts[m].value, other->counts[m].value, 10), 2));
    return most;
}

/* Stretches without rows take no step, so a gap of years costs the rest no detail. */
static void append(struct timeline *timeline, struct step step)
{
    struct step *last = timeline->steps + timeline->count - (timeline->count > 0);
    if (!timeline->count || !timeline->grain ||
        last->start / timeline->grain != step.start / timeline->grain) {
        timeline->steps[timeline->count++] = step;
        return;
    }
    if (excess(&step.shown, &last->shown) > excess(&last->shown, &step.shown))
        last->shown = step.shown;
    last->end = MAX(last->end, step.end);
    last->intervals += step.intervals;
}

static void thin_if_full(struct timeline *timeline, nanos interval)
{
    while (timeline->count == REPORT_STEPS) {
        timeline->grain = 2 * (timeline->grain ? timeline->grain : interval);
        timeline->count = 0;
        for (size_t i = 0; i < REPORT_STEPS; i++)
            append(timeline, timeline->steps[i]);
    }
}

static void forget_to_fit(struct timeline *timeline, nanos start)
{
    /* After a step back of the clock, a chart cannot show both passes through the same time. */
    while (timeline->count && timeline->steps[timeline->count - 1].start >= start)
        timeline->count--;
    if (timeline->count == LIVE_STEPS)
        memmove(timeline->steps, timeline->steps + 1, --timeline->count * sizeof(struct step));
    spans_keep(&timeline->spans, timeline->count ? timeline->steps[0].start : start, start);
}

void timeline_add(struct timeline *timeline, const struct row *interval)
{
    if (timeline->is_live)
        forget_to_fit(timeline, interval->start);
    else
        thin_if_full(timeline, interval->end - interval->start);
    append(timeline, step_of(interval));
    spans_add(&timeline->spans, interval);
}

static void write_if_known(struct writer *writer, uint64_t value, bool is_known)
{
    if (is_known)
        write_number(writer, NULL, value);
    else
        write_null(writer, NULL);
}

/* The value, and how far its range reaches below and above it. */
static void write_count_with_range(struct writer *writer, struct hll_count count)
{
    bool is_known = !count_is_unknown(count);
    write_if_known(writer, count.value, is_known);
    write_number(writer, NULL, is_known ? count.value - count.low : 0);
    write_number(writer, NULL, is_known ? count.high - count.value : 0);
}

/* Its index in the list "addresses", to which it is added if it is new. */
static uint64_t place_of(struct key_set *addresses, const struct prefix *address)
{
    uint64_t hash = (load64(address->bytes) * 0x9e3779b97f4a7c15 ^ load64(address->bytes + 8)) *
                    0xd6e8feb86659fd93;
    struct key_entry *entry = key_set_add(addresses, address, hash >> 32);
    if (!entry->value)
        entry->value = addresses->count;
    return entry->value - 1;
}

/*
 * In the order in which data.js unpacks it, with times in milliseconds. Returns where the step
 * ends, and never begins it before `previous_end`.
 */
static uint64_t write_step(struct writer *writer, const struct step *step, uint64_t previous_end,
                           struct key_set *addresses)
{
    const struct figures *shown = &step->shown;
    uint64_t start = MAX((uint64_t)(step->start / MILLISECOND), previous_end);
    uint64_t end = MAX((uint64_t)(step->end / MILLISECOND), start + 1);
    const uint64_t numbers[] = {
        start - previous_end,
        end - start,
        step->intervals,
        MAX((uint64_t)(shown->start / MILLISECOND), start) - start,
        (uint64_t)(shown->counted / MILLISECOND),
    };

    open_list(writer, NULL);
    for (size_t i = 0; i < LENGTH(numbers); i++)
        write_number(writer, NULL, numbers[i]);
    write_if_known(writer, shown->packets.value, !count_is_unknown(shown->packets));
    write_if_known(writer, shown->bytes.value, !count_is_unknown(shown->bytes));
    write_if_known(writer, shown->drops.count, !shown->drops.is_unknown);
    for (enum measure m = 0; m < MEASURES; m++)
        write_count_with_range(writer, shown->counts[m]);
    for (enum side side = 0; side < SIDES; side++) {
        if (shown->leaders[side].flows.high)
            write_number(writer, NULL, place_of(addresses, &shown->leaders[side].address));
        else
            write_null(writer, NULL);
        write_count_with_range(writer, shown->leaders[side].flows);
    }
    close_list(writer);
    return end;
}

void write_timeline(struct writer *writer, const struct timeline *timeline)
{
    struct key_set addresses = {sizeof(struct prefix)};
    uint64_t end = 0;

    open_list(writer, "steps");
    for (size_t i = 0; i < timeline->count; i++)
        end = write_step(writer, &timeline->steps[i], end, &addresses);
    close_list(writer);

    open_list(writer, "addresses");
    for (size_t i = 0; i < addresses.count; i++)
        write_word(writer, NULL, prefix_text((struct prefix *)key_set_at(&addresses, i)->key).text);
    close_list(writer);
    key_set_release(&addresses);
    write_spans(writer, &timeline->spans);
}
