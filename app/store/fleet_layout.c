#include "store/fleet_layout.h"

#include <inttypes.h>

#include "report/fields.h"

static struct short_text seconds_text(nanos time)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, time % SECOND ? "%" PRId64 ".%03" PRId64 : "%" PRId64,
             time / SECOND, time % SECOND / MILLISECOND);
    return out;
}

struct short_text fleet_interval_name(nanos length, nanos start)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%.24s:%.24s", seconds_text(length).text,
             seconds_text(start).text);
    return out;
}

char *fleet_entry_text(const struct record *record)
{
    int64_t numbers[RECORD_NUMBERS];
    record_get_numbers(record, numbers);

    json_t *entry = must(json_pack("{ss ss}", "sensor", record->sensor, "filter", record->filter));
    for (size_t i = 0; i < RECORD_NUMBERS; i++)
        put_field(entry, record_number_names[i], json_integer(numbers[i]));
    put_field(entry, "top", json_loads(record->top, 0, NULL));
    char *text = must(json_dumps(entry, JSON_COMPACT));
    json_decref(entry);
    return text;
}

json_t *fleet_entry_parse(const char *text, struct record *record)
{
    json_t *entry = json_loads(text, 0, NULL), *top = json_object_get(entry, "top");
    if (!top) {
        json_decref(entry);
        return NULL;
    }

    int64_t numbers[RECORD_NUMBERS];
    for (size_t i = 0; i < RECORD_NUMBERS; i++)
        numbers[i] = json_integer_value(json_object_get(entry, record_number_names[i]));
    record_set_numbers(record, numbers);
    record->sensor = json_string_value(json_object_get(entry, "sensor"));
    record->filter = json_string_value(json_object_get(entry, "filter"));

    /* A record has its lists as text, which the entry now keeps in their place. */
    char *lists = must(json_dumps(top, JSON_COMPACT | JSON_ENCODE_ANY));
    put_field(entry, "top", top = must(json_string(lists)));
    record->top = json_string_value(top);
    free(lists);
    return entry;
}

enum fleet_state fleet_read_identity(struct redis_link *link, struct identity *identity,
                                     struct error *error)
{
    struct redis_command get = {0};
    command_add(&get, "GET");
    command_add(&get, METHOD_KEY);
    const redisReply *reply = redis_ask(link, &get, error);
    if (!reply)
        return link->was_denied ? FLEET_UNUSABLE : FLEET_AWAY;

    *identity = (struct identity){0};
    if (reply->type == REDIS_REPLY_NIL ||
        (reply->type == REDIS_REPLY_STRING &&
         strncmp(reply->str, LAYOUT_VERSION, strlen(LAYOUT_VERSION)) == 0 &&
         identity_parse(reply->str + strlen(LAYOUT_VERSION), identity)))
        return FLEET_KNOWN;
    error_set(error, "%s has keys of a layout that this hllmon does not know; use a newer one",
              link->url.name);
    return FLEET_UNUSABLE;
}
