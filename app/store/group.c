#include "store/group.h"

#include <jansson.h>
#include <stdio.h>

/* A total order, so that the lists do not depend on how the records were rolled up. */
static bool outranks(const struct host *host, const struct host *other)
{
    if (host->flows.value != other->flows.value)
        return host->flows.value > other->flows.value;
    if (host->peak != other->peak)
        return host->peak < other->peak;
    int by_name = strcmp(host->name, other->name);
    return by_name ? by_name < 0 : host->flows.high < other->flows.high;
}

static void add_host(struct group *group, enum side side, const struct host *host)
{
    struct host *hosts = group->hosts[side];
    size_t room = MIN(MAX(group->longest_list, MERGED_HOSTS_MIN), MERGED_HOSTS_MAX);
    size_t *count = &group->host_counts[side], place = 0;
    if (*count == room && !outranks(host, &hosts[*count - 1]))
        return;
    while (place < *count && strcmp(hosts[place].name, host->name) != 0)
        place++;
    if (place < *count && !outranks(host, &hosts[place]))
        return;

    /* A newcomer starts in the spare place after the last. */
    *count += place == *count && *count < room;
    for (; place > 0 && outranks(host, &hosts[place - 1]); place--)
        hosts[place] = hosts[place - 1];
    hosts[place] = *host;
}

static bool read_host(json_t *fields, struct host *host)
{
    const char *name, *peak;
    json_int_t value, low, high;
    if (json_unpack(fields, "{ss sI sI sI ss}", "address", &name, "flows", &value, "flows_low",
                    &low, "flows_high", &high, "peak", &peak) != 0)
        return false;
    host->flows = (struct hll_count){(uint64_t)value, (uint64_t)low, (uint64_t)high};
    snprintf(host->name, sizeof host->name, "%s", name);
    return !name[strspn(name, "0123456789abcdef.:/")] && parse_time(peak, 0, &host->peak);
}

/* With no group, it only checks them. */
static bool read_hosts(json_t *lists, struct group *group)
{
    for (enum side side = 0; side < SIDES; side++) {
        json_t *list = json_object_get(lists, side_names[side]);
        if (!json_is_array(list))
            return false;
        if (group)
            group->longest_list = MAX(group->longest_list, json_array_size(list));
        for (size_t i = 0; i < json_array_size(list); i++) {
            struct host host;
            if (!read_host(json_array_get(list, i), &host))
                return false;
            if (group)
                add_host(group, side, &host);
        }
    }
    return true;
}

static void widen(struct group *group, unsigned precision, nanos start, nanos end)
{
    if (!group->tally) {
        group->tally = tally_new_plain(precision);
        group->start = start;
    }
    group->start = MIN(group->start, start);
    group->end = MAX(group->end, end);
}

bool group_add(struct group *group, const struct record *record, bool sketches)
{
    struct hll *decoded[MEASURES] = {0};
    json_t *lists = record->top ? json_loads(record->top, 0, NULL) : NULL;
    bool is_sound = record->sensor && record->filter && read_hosts(lists, NULL) &&
                    record->start >= 0 && record->start < record->end &&
                    record->end <= TIME_MAX + DURATION_MAX;
    for (enum measure m = 0; sketches && is_sound && m < MEASURES; m++)
        is_sound = (decoded[m] = hll_decode(record->sketches[m].bytes, record->sketches[m].size));

    if (is_sound) {
        widen(group, sketches ? hll_precision(decoded[FLOWS]) : 0, record->start, record->end);
        for (enum measure m = 0; sketches && m < MEASURES; m++)
            hll_merge(group->tally->sketches[m], decoded[m]);
        traffic_add(&group->tally->traffic, &record->traffic);
        drops_add(&group->drops, record->drops);
        group->links_down = MAX(group->links_down, record->links_down);
        group->top_floor = MAX(group->top_floor, record->top_floor);
        strings_add_once(&group->sensors, record->sensor);
        strings_add_once(&group->filters, record->filter);
        read_hosts(lists, group);
    }
    for (enum measure m = 0; m < MEASURES; m++)
        hll_free(decoded[m]);
    json_decref(lists);
    return is_sound;
}

void group_merge(struct group *into, const struct group *from)
{
    widen(into, hll_precision(from->tally->sketches[FLOWS]), from->start, from->end);
    tally_merge(into->tally, from->tally);
    drops_add(&into->drops, from->drops);
    into->links_down = MAX(into->links_down, from->links_down);
    into->longest_list = MAX(into->longest_list, from->longest_list);
    into->top_floor = MAX(into->top_floor, from->top_floor);
    for (size_t i = 0; i < from->sensors.count; i++)
        strings_add_once(&into->sensors, from->sensors.items[i]);
    for (size_t i = 0; i < from->filters.count; i++)
        strings_add_once(&into->filters, from->filters.items[i]);
    for (enum side side = 0; side < SIDES; side++)
        for (size_t i = 0; i < from->host_counts[side]; i++)
            add_host(into, side, &from->hosts[side][i]);
}

struct row group_row(struct group *group, size_t hosts)
{
    struct row row = {
        .start = group->tally ? group->start : NEVER,
        .end = group->end,
        .covered_start = group->start,
        .covered_end = group->end,
        .drops = group->drops,
        .links_down = group->links_down,
        .sensors = group->sensors.count,
        .tally = group->tally,
        .top.floor = hosts ? group->top_floor : 0,
    };
    for (enum side side = 0; side < SIDES; side++)
        row.top.lists[side] =
            (struct host_list){group->hosts[side], MIN(group->host_counts[side], hosts)};
    return row;
}

void group_clear(struct group *group)
{
    tally_free(group->tally);
    strings_clear(&group->sensors);
    strings_clear(&group->filters);
    *group = (struct group){0};
}
