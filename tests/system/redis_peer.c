/* Holds the library to a real Redis on the Unix socket given. It prints each thing that differs. */
#include <hiredis/hiredis.h>
#include <hll.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/basics.h"

#define BATCH 1000

static redisContext *redis;
static size_t elements, failures;

#define EXPECT(condition)                                                                          \
    ((condition) ? 0 : (failures++, printf("at %zu: %s\n", elements, #condition)))

static redisReply *ask(const char *format, ...)
{
    static redisReply *reply;
    freeReplyObject(reply);
    va_list arguments;
    va_start(arguments, format);
    reply = must(redisvCommand(redis, format, arguments));
    va_end(arguments);
    EXPECT(reply->type != REDIS_REPLY_ERROR);
    return reply;
}

/* Elements of every length up to 40, for each case of the hash's tail. */
static void add_up_to(size_t count, struct hll *all, struct hll *halves[2])
{
    static char texts[BATCH][48];
    const char *words[2 + BATCH] = {"PFADD", "theirs"};

    while (elements < count) {
        int batch = 0;
        bool changed = false, was_exact = hll_is_exact(all);
        for (; batch < BATCH && elements < count; batch++, elements++) {
            int size =
                snprintf(texts[batch], sizeof *texts, "%.*zu", (int)(elements % 41), elements);
            words[2 + batch] = texts[batch];
            changed |= hll_add_bytes(all, texts[batch], (size_t)size);
            hll_add_bytes(halves[elements % 2], texts[batch], (size_t)size);
        }
        redisReply *reply = must(redisCommandArgv(redis, 2 + batch, words, NULL));
        EXPECT(was_exact || changed == reply->integer);
        freeReplyObject(reply);
    }
}

static bool holds_registers_of(const char *key, const struct hll *sketch)
{
    redisReply *stored = ask("GET %s", key);
    struct hll *read = hll_decode(stored->str, stored->len);
    bool same = read && memcmp(hll_registers(read), hll_registers(sketch), 1 << 14) == 0;
    hll_free(read);
    return same;
}

static void store(const char *key, const struct hll *sketch)
{
    uint8_t string[HLL_REDIS_SIZE_MAX];
    size_t size = hll_encode_redis(sketch, string);
    ask("SET %s %b", key, string, size);
}

static void compare(const struct hll *all, struct hll *halves[2])
{
    long long estimate = llround(hll_estimate(all));
    EXPECT(holds_registers_of("theirs", all));
    EXPECT(ask("PFCOUNT theirs")->integer == estimate);

    uint64_t cached = 0;
    redisReply *stored = ask("GET theirs");
    EXPECT(hll_redis_cached_count(stored->str, stored->len, &cached) &&
           cached == (uint64_t)estimate);

    store("ours", all);
    store("even", halves[0]);
    store("odd", halves[1]);
    EXPECT(ask("PFCOUNT ours")->integer == estimate);
    EXPECT(ask("PFCOUNT even odd")->integer == estimate); /* which ignores the cached counts */
    ask("PFMERGE even odd");
    EXPECT(holds_registers_of("even", all));
}

int main(int argc, char **argv)
{
    redis = must(redisConnectUnix(argv[argc - 1]));
    struct hll *all = must(hll_new(14)), *halves[] = {must(hll_new(14)), must(hll_new(17))};

    ask("PFADD theirs");
    for (size_t count = 0; elements < 1000000; count += 1 + count / 4) {
        add_up_to(MIN(count, 1000000), all, halves);
        compare(all, halves);
    }
    printf("%zu differences up to %zu elements\n", failures, elements);
    hll_free(all);
    hll_free(halves[0]);
    hll_free(halves[1]);
    redisFree(redis);
    return failures > 0;
}
