#include "report/reporter.h"

#include "base/basics.h"
#include "count/window.h"

/* Live, the advice on tunnels waits for enough packets to judge by. */
#define PACKETS_TO_JUDGE_BY 1000

struct destination {
    struct output *output;
    enum output_state state;
};

struct reporter {
    const struct run_info *info;
    struct tally *total;
    struct window *window;
    struct top_finder *top_finder; /* NULL in a query, whose rows come with their lists */
    struct destination *destinations;
    size_t count;
    bool has_mentioned_tunnels;
    bool has_mentioned_undecoded;
    bool has_mentioned_snap_length;
};

struct reporter *reporter_new(const struct run_info *info)
{
    struct reporter *reporter = must(calloc(1, sizeof *reporter));
    reporter->info = info;
    reporter->total = tally_new(info->method);
    if (info->window)
        reporter->window = window_new(info->method, info->window, info->interval);
    if (info->command != RUN_QUERY)
        reporter->top_finder = top_finder_new(&info->top, info->method->rules.kind);
    return reporter;
}

void reporter_add_output(struct reporter *reporter, struct output *output)
{
    reporter->destinations =
        grow(reporter->destinations, reporter->count, sizeof *reporter->destinations);
    reporter->destinations[reporter->count++] = (struct destination){output, OUTPUT_OPEN};
}

/* A stored host's exact count could exceed an estimate of all the flows. */
static void cap_hosts(struct top *top, struct hll_count flows)
{
    for (struct host_list *list = top->lists; list < top->lists + SIDES; list++)
        for (size_t i = 0; i < list->count; i++)
            list->hosts[i].flows = count_at_most(list->hosts[i].flows, flows);
}

static bool publish(struct reporter *reporter, struct row *row, const struct tally *tally)
{
    row->tally = tally;
    row->traffic = tally->traffic;
    tally_count(tally, reporter->info->method->rules.kind, row->counts);
    if (reporter->top_finder)
        row->top = top_find(reporter->top_finder, tally, row->counts, row->start);
    else
        cap_hosts(&row->top, row->counts[FLOWS]);

    bool is_read = false;
    for (size_t i = 0; i < reporter->count; i++) {
        struct destination *to = &reporter->destinations[i];
        if (to->state == OUTPUT_OPEN)
            to->state = to->output->write(to->output, row);
        if (to->state == OUTPUT_REFUSES)
            return false;
        is_read |= to->state == OUTPUT_OPEN;
    }
    return is_read;
}

/* Says, once each, why the counts may not be the ones that the user is after. */
static void advise(struct reporter *reporter)
{
    const struct traffic *traffic = &reporter->total->traffic;

    if (traffic->tunnelled > traffic_packets(traffic) / 2 && !reporter->has_mentioned_tunnels) {
        reporter->has_mentioned_tunnels = true;
        say("most packets are tunnelled, and the flows counted are between the tunnels' ends; "
            "--tunnels inner counts the flows inside");
    }
    if (traffic->undecoded > traffic_packets(traffic) / 2 && !traffic->snapped &&
        !reporter->has_mentioned_undecoded && reporter->info->command != RUN_QUERY) {
        reporter->has_mentioned_undecoded = true;
        say("warning: most packets are undecoded: malformed, or of a link type that is not "
            "supported");
    }
    if (traffic->snapped && !reporter->has_mentioned_snap_length) {
        reporter->has_mentioned_snap_length = true;
        say("warning: a snap length of %u bytes cut the addresses, ports or inner headers off %s "
            "packets, so flows are missing%s",
            traffic->snap_length, count_text(traffic->snapped).text,
            reporter->info->command == RUN_REPLAY ? "; capture with a longer one (tcpdump -s 256)"
                                                  : "");
    }
}

bool reporter_interval(struct reporter *reporter, struct row *row, const struct tally *tally)
{
    tally_merge(reporter->total, tally);
    if (reporter->window)
        window_advance(reporter->window, row->start, row->end, tally, row->window);
    bool goes_on = publish(reporter, row, tally);
    if (reporter->info->command == RUN_LIVE &&
        traffic_packets(&reporter->total->traffic) >= PACKETS_TO_JUDGE_BY)
        advise(reporter);
    return goes_on;
}

void reporter_add_to_total(struct reporter *reporter, const struct tally *tally)
{
    tally_merge(reporter->total, tally);
}

void reporter_total(struct reporter *reporter, struct row *row)
{
    row->is_total = true;
    if (reporter->info->command == RUN_REPLAY) {
        row->start = reporter->total->traffic.first;
        row->end = reporter->total->traffic.last;
    }
    if (publish(reporter, row, reporter->total))
        advise(reporter);
}

bool reporter_close(struct reporter *reporter)
{
    bool all_succeeded = true;
    for (size_t i = 0; i < reporter->count; i++) {
        struct output *output = reporter->destinations[i].output;
        all_succeeded &= output->close(output);
    }
    free(reporter->destinations);
    top_finder_free(reporter->top_finder);
    window_free(reporter->window);
    tally_free(reporter->total);
    free(reporter);
    return all_succeeded;
}
