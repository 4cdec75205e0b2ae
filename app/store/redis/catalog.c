#include "store/redis/catalog.h"

#include <stdio.h>

#include "store/extent.h"
#include "store/redis/entry.h"

enum delivery catalog_read_method(struct catalog *catalog, struct redis_connection *connection,
                                  struct error *error)
{
    redisReply *reply = redis_ask_line(connection, error, "GET " METHOD_KEY);
    if (!reply)
        return connection->was_denied ? REFUSED : TRY_LATER;
    char *text = catalog->method.text;
    snprintf(text, sizeof catalog->method.text, "%s", reply->str ? reply->str : "");
    freeReplyObject(reply);

    catalog->identity = (struct identity){0};
    if (!*text || (text[0] >= '1' && text[0] <= '0' + LAYOUT_VERSION && text[1] == ' ' &&
                   identity_parse(text + 2, &catalog->identity)))
        return DELIVERED;
    error_set(error, "%s has keys of a layout that this hllmon does not know; use a newer one",
              connection->url.name);
    return REFUSED;
}

bool catalog_read_index(struct catalog *catalog, struct redis_connection *connection,
                        struct error *error)
{
    redisReply *names = redis_ask_line(connection, error, "ZRANGE " INDEX_KEY " 0 -1");
    if (!names)
        return false;
    catalog->count = names->elements;
    catalog->intervals =
        must(reallocarray(catalog->intervals, catalog->count + 1, sizeof *catalog->intervals));
    for (size_t i = 0; i < catalog->count; i++) {
        struct bounds interval = catalog->intervals[i] = interval_named(reply_text(names, i));
        catalog->longest = MAX(catalog->longest, interval.end - interval.start);
    }
    freeReplyObject(names);
    return true;
}

size_t catalog_place_of(const struct catalog *catalog, nanos time)
{
    size_t low = 0;
    for (size_t high = catalog->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (catalog->intervals[middle].start < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct entry_search {
    const char *sensor;
    const struct traffic *times;
    uint32_t seed;
    struct visitor *visitor;
    struct entry_place *place;
    bool is_over;
};

static bool search_interval(struct entry_search *search, struct redis_connection *connection,
                            struct bounds interval, struct error *error)
{
    redisReply *fields =
        redis_ask_line(connection, error, "HGETALL %s", interval_key(interval, "sensors").text);
    for (size_t i = 0; fields && i < fields->elements && !search->is_over; i += 2) {
        *search->place = (struct entry_place){interval, reply_text(fields, i)};
        if (!starts_with(search->place->field, search->sensor))
            continue;
        struct entry entry;
        if (entry_parse(reply_text(fields, i + 1), search->seed, &entry) &&
            strcmp(entry.record.sensor, search->sensor) == 0) {
            struct traffic stored = record_traffic(&entry.record);
            search->is_over = times_overlap(&stored, search->times) &&
                              !search->visitor->visit(search->visitor, &entry.record, false);
        }
        entry_release(&entry);
    }
    freeReplyObject(fields);
    return fields;
}

bool catalog_find_entries(const struct catalog *catalog, struct redis_connection *connection,
                          const char *sensor, const struct traffic *times, struct bounds also,
                          struct visitor *visitor, struct entry_place *place, struct error *error)
{
    struct entry_search search = {sensor, times, identity_seed(&catalog->identity), visitor, place};
    bool succeeded = !also.end || search_interval(&search, connection, also, error);

    for (size_t i = catalog_place_of(catalog, times->first - catalog->longest);
         succeeded && !search.is_over && i < catalog->count; i++) {
        struct bounds each = catalog->intervals[i];
        if (each.start > times->last)
            break;
        if (each.end > times->first && !is_same_interval(each, also))
            succeeded = search_interval(&search, connection, each, error);
    }
    return succeeded;
}
