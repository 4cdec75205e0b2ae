#include "store/outbox.h"

#include <pthread.h>

#include "base/basics.h"

/* Nine hours of busy 10-second intervals; more of quiet ones. */
#define QUEUE_BYTES_MAX (64 * MIB)
#define QUEUE_LENGTH_MAX 65536

#define BATCH_MAX 128
#define RETRY_PERIOD (500 * MILLISECOND)
#define LAST_CHANCE (3 * SECOND) /* for a failing store, once the run is over */

struct outbox {
    struct output output;
    struct courier *courier;
    const struct run_info *info;
    struct backlog *backlog;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t first, count, bytes;
    struct record *queue[QUEUE_LENGTH_MAX]; /* a ring */
    bool is_failing, was_refused, is_overflowing;
    nanos closed_at; /* by the steady clock, or 0 */
};

static struct record *take_first(struct outbox *outbox)
{
    struct record *record = outbox->queue[outbox->first];
    outbox->first = (outbox->first + 1) % QUEUE_LENGTH_MAX;
    outbox->count--;
    outbox->bytes -= record_size(record);
    return record;
}

static void discard(struct outbox *outbox, struct record *record, bool is_lost)
{
    outbox->backlog->waiting--;
    outbox->backlog->lost += is_lost;
    free(record);
}

static bool is_full(const struct outbox *outbox)
{
    return outbox->count == QUEUE_LENGTH_MAX || outbox->bytes >= QUEUE_BYTES_MAX;
}

static enum output_state outbox_write(struct output *output, const struct row *row)
{
    struct outbox *outbox = (struct outbox *)output;
    if (row->is_total) {
        if (row->late)
            say("the late packets are in no interval, so %s lacks them", outbox->courier->name);
        return OUTPUT_OPEN;
    }
    bool is_live = outbox->info->command == RUN_LIVE;
    struct record *record = record_of_row(row, outbox->info->sensor, outbox->info->filter);
    record->drops.is_unknown |= !is_live; /* a capture does not say what its tap lost */

    pthread_mutex_lock(&outbox->lock);
    /* A replay can outrun any store, and loses nothing by waiting for one that works. */
    while (!is_live && is_full(outbox) && !outbox->is_failing)
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    bool begins_to_overflow = is_full(outbox) && !outbox->is_overflowing;
    outbox->is_overflowing |= begins_to_overflow;
    while (is_full(outbox))
        discard(outbox, take_first(outbox), true);

    outbox->queue[(outbox->first + outbox->count++) % QUEUE_LENGTH_MAX] = record;
    outbox->bytes += record_size(record);
    outbox->backlog->waiting++;
    bool must_stop = outbox->was_refused && !is_live;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);

    if (begins_to_overflow)
        say("%s: the queue is full, so its oldest intervals are given up", outbox->courier->name);
    return must_stop ? OUTPUT_REFUSES : OUTPUT_OPEN;
}

/* Waits for records. Returns 0 when the outbox is closed and empty. */
static size_t take_batch(struct outbox *outbox, struct record **batch)
{
    size_t count = 0;
    pthread_mutex_lock(&outbox->lock);
    while (outbox->count == 0 && !outbox->closed_at)
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    while (outbox->count > 0 && count < BATCH_MAX)
        batch[count++] = take_first(outbox);
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    return count;
}

/* Says what has changed, once. Returns whether to try again. */
static bool note_outcome(struct outbox *outbox, enum delivery outcome, const struct error *error)
{
    /* A live run outlasts whatever is in its way. */
    bool is_final = outcome == REFUSED && outbox->info->command != RUN_LIVE;

    if (is_final)
        say("%s", error->text);
    else if (outcome != DELIVERED && !outbox->is_failing)
        say("%s; intervals wait, and will be tried again", error->text);
    else if (outcome == DELIVERED && outbox->is_failing)
        say("%s takes intervals again", outbox->courier->name);

    pthread_mutex_lock(&outbox->lock);
    outbox->is_failing = outcome != DELIVERED;
    outbox->is_overflowing &= outbox->is_failing;
    outbox->was_refused = is_final;
    bool has_time = !outbox->closed_at || steady_clock() - outbox->closed_at < LAST_CHANCE;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    return outcome != DELIVERED && !is_final && has_time;
}

static bool deliver(struct outbox *outbox, struct record **batch, size_t count)
{
    for (;; nap(RETRY_PERIOD)) {
        struct error error;
        enum delivery outcome = outbox->courier->deliver(outbox->courier, batch, count, &error);
        if (!note_outcome(outbox, outcome, &error))
            return outcome == DELIVERED;
    }
}

static void *run_outbox(void *argument)
{
    struct outbox *outbox = argument;
    struct record *batch[BATCH_MAX];
    bool has_given_up = false;

    for (size_t count; (count = take_batch(outbox, batch)) > 0;) {
        has_given_up = has_given_up || !deliver(outbox, batch, count);
        for (size_t i = 0; i < count; i++)
            discard(outbox, batch[i], has_given_up);
    }
    return NULL;
}

static bool outbox_close(struct output *output)
{
    struct outbox *outbox = (struct outbox *)output;

    pthread_mutex_lock(&outbox->lock);
    outbox->closed_at = steady_clock();
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    pthread_join(outbox->thread, NULL);

    uint64_t lost = outbox->backlog->lost;
    if (lost && !outbox->was_refused)
        say("%s: gave up %s interval%s", outbox->courier->name, count_text(lost).text,
            lost == 1 ? "" : "s");
    bool succeeded = lost == 0 || outbox->info->command == RUN_LIVE;

    outbox->courier->close(outbox->courier);
    pthread_cond_destroy(&outbox->changed);
    pthread_mutex_destroy(&outbox->lock);
    free(outbox);
    return succeeded;
}

struct output *outbox_open(struct courier *courier, const struct run_info *info,
                           struct backlog *backlog)
{
    struct outbox *outbox = must(calloc(1, sizeof *outbox));
    outbox->output = (struct output){outbox_write, outbox_close};
    outbox->courier = courier;
    outbox->info = info;
    outbox->backlog = backlog;
    pthread_mutex_init(&outbox->lock, NULL);
    pthread_cond_init(&outbox->changed, NULL);
    must(pthread_create(&outbox->thread, NULL, run_outbox, outbox) == 0 ? outbox : NULL);
    return &outbox->output;
}
