#include "store/fleet_layout.h"

#include <inttypes.h>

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

#define ENTRY_FORMAT "{ss ss sI sI sI sI sI sI sI sI sb si sI so}"

char *fleet_entry_text(const struct record *record)
{
    const struct traffic *traffic = &record->traffic;
    json_t *entry = must(json_pack(
        ENTRY_FORMAT, "sensor", record->sensor, "filter", record->filter, "start",
        (json_int_t)record->start, "end", (json_int_t)record->end, "bytes",
        (json_int_t)traffic->bytes, "ip_packets", (json_int_t)traffic->ip_packets, "non_ip",
        (json_int_t)traffic->non_ip, "undecoded", (json_int_t)traffic->undecoded, "filtered",
        (json_int_t)traffic->filtered, "dropped", (json_int_t)record->drops.count, "drops_known",
        !record->drops.is_unknown, "links_down", (int)record->links_down, "top_floor",
        (json_int_t)record->top_floor, "top", json_loads(record->top, 0, NULL)));
    char *text = must(json_dumps(entry, JSON_COMPACT));
    json_decref(entry);
    return text;
}

json_t *fleet_entry_parse(const char *text, struct record *record)
{
    json_t *entry = json_loads(text, 0, NULL), *top;
    json_int_t start, end, bytes, ip_packets, non_ip, undecoded, filtered, dropped, top_floor;
    int drops_known, links_down;

    if (!entry ||
        json_unpack(entry, ENTRY_FORMAT, "sensor", &record->sensor, "filter", &record->filter,
                    "start", &start, "end", &end, "bytes", &bytes, "ip_packets", &ip_packets,
                    "non_ip", &non_ip, "undecoded", &undecoded, "filtered", &filtered, "dropped",
                    &dropped, "drops_known", &drops_known, "links_down", &links_down, "top_floor",
                    &top_floor, "top", &top) != 0) {
        json_decref(entry);
        return NULL;
    }
    record->start = start;
    record->end = end;
    record->traffic = (struct traffic){.bytes = (uint64_t)bytes,
                                       .ip_packets = (uint64_t)ip_packets,
                                       .non_ip = (uint64_t)non_ip,
                                       .undecoded = (uint64_t)undecoded,
                                       .filtered = (uint64_t)filtered,
                                       .first = start,
                                       .last = end};
    record->drops = (struct drops){(uint64_t)dropped, !drops_known};
    record->links_down = (unsigned)links_down;
    record->top_floor = (uint64_t)top_floor;

    /* A record has its lists as text, which the entry now keeps in their place. */
    char *lists = must(json_dumps(top, JSON_COMPACT | JSON_ENCODE_ANY));
    json_object_set_new(entry, "top", top = must(json_string(lists)));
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
