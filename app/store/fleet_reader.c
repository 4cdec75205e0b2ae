#include <inttypes.h>

#include "store/fleet.h"
#include "store/fleet_layout.h"

#define PAGE_SIZE 256

struct reader {
    struct archive archive;
    struct redis_link link;
    bool is_lost; /* a command failed, and each further one would only wait as long */
};

/* A reply that is an array of strings and nils, or NULL. */
static redisReply *ask_for_list(struct reader *reader, struct redis_command *command)
{
    struct error error = {""};
    redisReply *reply = reader->is_lost ? NULL : redis_ask(&reader->link, command, &error);
    strings_clear(&command->texts);
    if (reply && reply->type == REDIS_REPLY_ARRAY) {
        reader->link.reply = NULL;
        return reply;
    }
    if (!reader->is_lost)
        say("%s; the results cover what was read",
            *error.text ? error.text : "an odd reply from Redis");
    reader->is_lost = reader->archive.is_damaged = true;
    return NULL;
}

static const char *text_at(const redisReply *list, size_t place)
{
    return list && place < list->elements && list->element[place]->str ? list->element[place]->str
                                                                       : "";
}

/* Names and starts, in turn, of the intervals that start in [from, to). */
static redisReply *list_intervals(struct reader *reader, nanos from, nanos to, bool latest_first,
                                  size_t offset, size_t count)
{
    int64_t least = howmany(from, MILLISECOND), most = (to - 1) / MILLISECOND;
    struct redis_command command = {0};
    command_add(&command, "%s", latest_first ? "ZREVRANGEBYSCORE" : "ZRANGEBYSCORE");
    command_add(&command, INDEX_KEY);
    command_add(&command, "%" PRId64, latest_first ? most : least);
    command_add(&command, "%" PRId64, latest_first ? least : most);
    command_add(&command, "WITHSCORES");
    command_add(&command, "LIMIT");
    command_add(&command, "%zu", offset);
    command_add(&command, "%zu", count);
    return ask_for_list(reader, &command);
}

static nanos start_at(const redisReply *intervals, size_t place)
{
    double milliseconds = strtod(text_at(intervals, place + 1), NULL);
    return milliseconds >= 0 && milliseconds * MILLISECOND <= (double)TIME_MAX
               ? (nanos)milliseconds * MILLISECOND
               : TIME_MAX;
}

static nanos reach_back(struct archive *archive, nanos time)
{
    nanos earliest = time;
    redisReply *before =
        time ? list_intervals((struct reader *)archive, 0, time, true, 0, PAGE_SIZE) : NULL;
    for (size_t i = 0; before && i < before->elements; i += 2) {
        double length = strtod(text_at(before, i), NULL);
        if (length > to_seconds(time - start_at(before, i)))
            earliest = start_at(before, i);
    }
    freeReplyObject(before);
    return earliest;
}

static nanos next_start(struct archive *archive, nanos from)
{
    redisReply *first = list_intervals((struct reader *)archive, from, TIME_MAX, false, 0, 1);
    nanos start = first && first->elements ? MAX(start_at(first, 0), from) : NEVER;
    freeReplyObject(first);
    return start;
}

static void read_interval(struct reader *reader, const char *name, struct group *group)
{
    /* The entries come first, so that the sketches have at least the flows that those count. */
    struct redis_command get_entries = {0}, get_sketches = {0};
    command_add(&get_entries, "HVALS");
    command_add(&get_entries, KEY_PREFIX "%s:sensors", name);
    command_add(&get_sketches, "MGET");
    for (enum measure m = 0; m < MEASURES; m++)
        command_add(&get_sketches, KEY_PREFIX "%s:%s", name, measure_names[m]);
    redisReply *entries = ask_for_list(reader, &get_entries);
    redisReply *sketches = ask_for_list(reader, &get_sketches);

    struct record record = {0};
    for (enum measure m = 0; sketches && m < MIN(MEASURES, sketches->elements); m++)
        record.sketches[m] = (struct blob){sketches->element[m]->str, sketches->element[m]->len};

    /* An interval that has expired has no entries. The first sound one brings the sketches. */
    bool has_sketches = false;
    for (size_t i = 0; entries && sketches && i < entries->elements; i++) {
        json_t *entry = fleet_entry_parse(text_at(entries, i), &record);
        if (entry && group_add(group, &record, !has_sketches))
            has_sketches = true;
        else
            archive_note_damage(&reader->archive, "an interval is damaged, or partly evicted");
        json_decref(entry);
    }
    freeReplyObject(entries);
    freeReplyObject(sketches);
}

static void read_range(struct archive *archive, nanos from, nanos to, struct group *group)
{
    struct reader *reader = (struct reader *)archive;

    /* Each page goes on from the last start, since old intervals leave the index meanwhile. */
    for (size_t seen_at_from = 0, count = PAGE_SIZE; count == PAGE_SIZE;) {
        redisReply *page = list_intervals(reader, from, to, false, seen_at_from, PAGE_SIZE);
        count = page ? page->elements / 2 : 0;
        for (size_t i = 0; i < count; i++) {
            read_interval(reader, text_at(page, 2 * i), group);
            seen_at_from = start_at(page, 2 * i) == from ? seen_at_from + 1 : 1;
            from = start_at(page, 2 * i);
        }
        freeReplyObject(page);
    }
}

static void close_reader(struct archive *archive)
{
    redis_link_release(&((struct reader *)archive)->link);
    free(archive);
}

struct archive *fleet_reader_open(struct redis_url url, struct error *error)
{
    struct reader *reader = must(malloc(sizeof *reader));
    *reader = (struct reader){
        .archive = {.name = url.name,
                    .precision = HLL_REDIS_PRECISION,
                    .reach_back = reach_back,
                    .next_start = next_start,
                    .read = read_range,
                    .close = close_reader},
        .link.url = url,
    };
    if (fleet_read_identity(&reader->link, &reader->archive.identity, error) == FLEET_KNOWN)
        return &reader->archive;
    close_reader(&reader->archive);
    return NULL;
}
