#include "store/query.h"

#include <stdio.h>
#include <sys/stat.h>

#include "store/fleet.h"
#include "store/history.h"

struct query {
    const struct query_settings *settings;
    struct archive **archives;
    size_t count;
    struct strings names;
    const struct archive *model; /* the first that has anything */
    bool is_incomplete;
};

/* A file's device and inode, which all its names share. */
static char *place_of(const char *history)
{
    struct stat status;
    return stat(history, &status) == 0
               ? text_of("%ju %ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino)
               : text_of("%s", history);
}

static enum status open_archive(struct query *query, const char *history, struct error *error)
{
    const struct query_settings *settings = query->settings;
    struct archive *archive;

    if (is_redis_url(history)) {
        struct redis_url url;
        if (settings->sensors->count) {
            error_set(error,
                      "Redis has the sensors' sketches merged, so --sensor cannot pick among "
                      "them; query those sensors' history files");
            return STATUS_USAGE;
        }
        if (!redis_url_parse(history, settings->redis_password, &url, error))
            return STATUS_USAGE;
        archive = fleet_reader_open(url, error);
    } else {
        archive =
            history_reader_open(history, settings->sensors, query->archives, query->count, error);
    }
    if (!archive)
        return STATUS_PARTIAL;

    query->archives[query->count++] = archive;
    strings_add(&query->names, archive->name);
    if (!*archive->identity.fingerprint)
        return STATUS_OK;
    if (!query->model)
        query->model = archive;
    return identities_match(&archive->identity, archive->name, &query->model->identity,
                            query->model->name, error)
               ? STATUS_OK
               : STATUS_FAILED;
}

static enum status open_archives(struct query *query)
{
    const struct strings *histories = query->settings->histories;
    struct strings places = {0};
    enum status status = STATUS_OK;

    for (size_t i = 0; i < histories->count && status == STATUS_OK; i++) {
        struct error error;
        char *place = place_of(histories->items[i]);
        if (strings_add_once(&places, place) &&
            (status = open_archive(query, histories->items[i], &error)))
            say("%s", error.text);
        free(place);
        if (status == STATUS_PARTIAL) {
            query->is_incomplete = true;
            status = STATUS_OK;
        }
    }
    strings_clear(&places);
    return status == STATUS_OK && query->count == 0 ? STATUS_FAILED : status;
}

/* A mistyped name must not pass for a quiet sensor. */
static bool has_wanted_sensors(const struct query *query)
{
    const struct strings *wanted = query->settings->sensors;
    for (size_t i = 0; i < wanted->count; i++) {
        bool is_found = false;
        for (size_t j = 0; j < query->count; j++)
            is_found |= strings_contain(&query->archives[j]->sensors, wanted->items[i]);
        if (!is_found) {
            say("no sensor '%s' in this history; a query without --sensor lists them",
                wanted->items[i]);
            return false;
        }
    }
    return true;
}

struct query *query_open(const struct query_settings *settings, enum status *status)
{
    struct query *query = must(calloc(1, sizeof *query));
    query->settings = settings;
    query->archives = must(calloc(settings->histories->count, sizeof(struct archive *)));

    *status = open_archives(query);
    if (*status == STATUS_OK && !has_wanted_sensors(query))
        *status = STATUS_FAILED;
    if (*status == STATUS_OK)
        return query;
    query_close(query);
    return NULL;
}

void query_describe(const struct query *query, struct run_info *info, struct method *method)
{
    info->subjects = &query->names;
    if (!query->model)
        return;

    const struct identity *identity = &query->model->identity;
    snprintf(info->fingerprint.text, sizeof info->fingerprint.text, "%s", identity->fingerprint);
    method->rules.inner = strcmp(identity->tunnels, tunnel_mode_name(true)) == 0;
    for (enum flow_kind kind = FLOW_PAIR; kind <= FLOW_FIVE_TUPLE; kind++)
        if (strcmp(identity->flow, flow_kind_name(kind)) == 0)
            method->rules.kind = kind;
    method->precision = 0;
    for (size_t i = 0; i < query->count; i++)
        method->precision = MAX(method->precision, query->archives[i]->precision);
}

static nanos reach_back(const struct query *query, nanos time)
{
    nanos earliest = time;
    for (size_t i = 0; i < query->count; i++) {
        nanos start = query->archives[i]->reach_back(query->archives[i], time);
        earliest = MIN(earliest, start);
    }
    return earliest;
}

static nanos next_start(const struct query *query, nanos from)
{
    nanos earliest = NEVER;
    for (size_t i = 0; i < query->count; i++) {
        nanos start = query->archives[i]->next_start(query->archives[i], from);
        earliest = MIN(earliest, start);
    }
    return earliest;
}

static void read_range(const struct query *query, nanos from, nanos to, struct group *group)
{
    for (size_t i = 0; i < query->count; i++)
        query->archives[i]->read(query->archives[i], from, to, group);
}

/* Returns false if nobody reads the rows any more. */
static bool report_rows(const struct query *query, nanos from, struct group *total,
                        struct reporter *reporter)
{
    const struct query_settings *settings = query->settings;
    bool goes_on = true;

    while (goes_on && (from = next_start(query, from)) < settings->to) {
        nanos start = align_down(from, settings->interval), end = start + settings->interval;
        struct group group = {0};
        /* From its start, not from the first interval in it, so that a whole roll-up can serve. */
        read_range(query, MAX(start, MIN(from, settings->from)), MIN(end, settings->to), &group);
        if (group.tally) {
            struct row row = group_row(&group, settings->top);
            row.start = start;
            row.end = MAX(end, group.end); /* a stored interval cannot be split */
            group_merge(total, &group);
            goes_on = reporter_interval(reporter, &row, group.tally);
        }
        group_clear(&group);
        from = end;
    }
    return goes_on;
}

static void comment_on(const struct group *total)
{
    if (!total->tally)
        say("nothing is stored for this range");
    if (total->filters.count < 2 && (total->filters.count == 0 || !*total->filters.items[0]))
        return;

    struct strings quoted = {0};
    for (size_t i = 0; i < total->filters.count; i++)
        strings_take(&quoted, *total->filters.items[i] ? text_of("'%s'", total->filters.items[i])
                                                       : text_of("none"));
    char *filters = strings_join(&quoted);
    say(quoted.count > 1 ? "warning: these intervals were counted under unlike filters: %s"
                         : "these intervals were counted under the filter %s",
        filters);
    free(filters);
    strings_clear(&quoted);
}

enum status query_run(struct query *query, struct reporter *reporter)
{
    const struct query_settings *settings = query->settings;
    nanos from = reach_back(query, settings->from);
    struct group total = {0};
    bool goes_on = true;

    if (settings->interval) {
        goes_on = report_rows(query, from, &total, reporter);
    } else {
        read_range(query, from, settings->to, &total);
        if (total.tally)
            reporter_add_to_total(reporter, total.tally);
    }
    if (goes_on) {
        struct row row = group_row(&total, settings->top);
        row.sensor_names = &total.sensors;
        reporter_total(reporter, &row);
        comment_on(&total);
    }
    group_clear(&total);

    for (size_t i = 0; i < query->count; i++)
        query->is_incomplete |= query->archives[i]->is_damaged;
    return query->is_incomplete ? STATUS_PARTIAL : STATUS_OK;
}

void query_close(struct query *query)
{
    for (size_t i = 0; i < query->count; i++)
        query->archives[i]->close(query->archives[i]);
    strings_clear(&query->names);
    free(query->archives);
    free(query);
}
