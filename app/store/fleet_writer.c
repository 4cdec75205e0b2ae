#include <inttypes.h>

#include "store/fleet.h"
#include "store/fleet_layout.h"

/* One interval of one sensor, atomically. Running it twice does what running it once does. */
static const char publish_script[] =
    "local method, index, expiry, scratch, sensors = unpack(KEYS)\n"
    "local identity, ttl, name, start, field, entry = unpack(ARGV)\n"
    "if (redis.call('GET', method) or identity) ~= identity then return 0 end\n"
    "redis.call('SETNX', method, identity)\n"
    "for i = 1, 3 do\n"
    "  redis.call('SET', scratch, ARGV[6 + i])\n"
    "  redis.call('PFMERGE', KEYS[5 + i], scratch)\n"
    "end\n"
    "redis.call('DEL', scratch)\n"
    "redis.call('HSET', sensors, field, entry)\n"
    "local now = redis.call('TIME')[1]\n"
    "for _, old in ipairs(redis.call('ZRANGEBYSCORE', expiry, 0, now, 'LIMIT', 0, 16)) do\n"
    "  redis.call('ZREM', index, old)\n"
    "  redis.call('ZREM', expiry, old)\n"
    "end\n"
    "redis.call('ZADD', index, start, name)\n"
    "redis.call('ZADD', expiry, now + math.max(redis.call('TTL', sensors), ttl), name)\n"
    "for _, key in ipairs(KEYS) do\n"
    "  if redis.call('TTL', key) < tonumber(ttl) then redis.call('EXPIRE', key, ttl) end\n"
    "end\n"
    "return 1\n";

struct writer {
    struct courier courier;
    struct redis_link link;
    const struct run_info *info;
    struct identity identity;
    nanos keep;
    struct short_text run;
};

static enum delivery check_fleet(struct writer *writer, struct error *error)
{
    struct identity theirs;
    enum fleet_state state = fleet_read_identity(&writer->link, &theirs, error);
    if (state != FLEET_KNOWN)
        return state == FLEET_AWAY ? TRY_LATER : REFUSED;
    return !*theirs.fingerprint || identities_match(&writer->identity, "this run", &theirs,
                                                    writer->courier.name, error)
               ? DELIVERED
               : REFUSED;
}

static void add_keys(struct redis_command *command, const char *interval)
{
    command_add(command, "%d", 5 + MEASURES);
    command_add(command, METHOD_KEY);
    command_add(command, INDEX_KEY);
    command_add(command, KEY_PREFIX "expiry");
    command_add(command, KEY_PREFIX "scratch");
    command_add(command, KEY_PREFIX "%s:sensors", interval);
    for (enum measure m = 0; m < MEASURES; m++)
        command_add(command, KEY_PREFIX "%s:%s", interval, measure_names[m]);
}

/* A replay is known by its packets, so that replaying a capture again doubles nothing. */
static void add_field(struct redis_command *command, const struct writer *writer,
                      const struct record *record)
{
    const struct traffic *traffic = &record->traffic;
    if (writer->info->command == RUN_LIVE)
        command_add(command, "%s/%s/%" PRId64, record->sensor, writer->run.text, record->start);
    else
        command_add(command, "%s/replay/%" PRId64 "-%" PRId64 "-%" PRIu64, record->sensor,
                    traffic->first, traffic->last, traffic->bytes);
}

static enum delivery publish(struct writer *writer, const struct record *record,
                             struct error *error)
{
    nanos start = align_down(record->start, writer->info->interval);
    struct short_text interval = fleet_interval_name(writer->info->interval, start);
    struct redis_command command = {0};

    command_add(&command, "EVAL");
    command_add(&command, "%s", publish_script);
    add_keys(&command, interval.text);
    command_add(&command, LAYOUT_VERSION "%s", identity_text(&writer->identity).text);
    command_add(&command, "%" PRId64, writer->keep / SECOND);
    command_add(&command, "%s", interval.text);
    command_add(&command, "%" PRId64, start / MILLISECOND);
    add_field(&command, writer, record);
    char *entry = fleet_entry_text(record);
    command_add(&command, "%s", entry);
    free(entry);

    uint8_t strings[MEASURES][HLL_REDIS_SIZE_MAX];
    for (enum measure m = 0; m < MEASURES; m++) {
        struct hll *sketch = must(hll_decode(record->sketches[m].bytes, record->sketches[m].size));
        command_add_bytes(&command, strings[m], hll_encode_redis(sketch, strings[m]));
        hll_free(sketch);
    }

    const redisReply *reply = redis_ask(&writer->link, &command, error);
    if (!reply)
        return writer->link.was_denied ? REFUSED : TRY_LATER;
    if (reply->type == REDIS_REPLY_INTEGER && reply->integer == 1)
        return DELIVERED;
    error_set(error, "%s did not take an interval", writer->courier.name);
    return check_fleet(writer, error) == REFUSED ? REFUSED : TRY_LATER;
}

static enum delivery write_batch(struct courier *courier, struct record *const *records,
                                 size_t count, struct error *error)
{
    enum delivery outcome = DELIVERED;
    for (size_t i = 0; i < count && outcome == DELIVERED; i++)
        outcome = publish((struct writer *)courier, records[i], error);
    return outcome;
}

static void close_writer(struct courier *courier)
{
    redis_link_release(&((struct writer *)courier)->link);
    free(courier);
}

struct courier *fleet_writer_open(struct redis_url url, const struct run_info *info, nanos keep,
                                  struct error *error)
{
    uint8_t run[8];
    arc4random_buf(run, sizeof run);

    struct writer *writer = must(malloc(sizeof *writer));
    *writer = (struct writer){
        .courier = {url.name, write_batch, close_writer},
        .link.url = url,
        .info = info,
        .identity = identity_of_run(info),
        .keep = keep,
        .run = hex_text(run, sizeof run),
    };
    if (check_fleet(writer, error) != REFUSED)
        return &writer->courier;
    close_writer(&writer->courier);
    return NULL;
}
