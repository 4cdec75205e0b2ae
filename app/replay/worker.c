#include "replay/worker.h"

#include "base/basics.h"
#include "count/counter.h"

/* For fewer frames than this, waiting for a tally costs less than merging another one later. */
#define LONG_BATCH 128

struct worker {
    pthread_mutex_t lock; /* held by whichever thread counts the batches */
    const struct count_config *counting;
    struct counter *counter;
    struct batch *batches;
    size_t batch_count, batch_capacity;

    /* Counted into when another thread holds a shared tally, and merged into that later. */
    struct tally *spare;
    struct shared_tally *spare_for;
};

struct shared_tally *shared_tally_new(const struct count_config *counting)
{
    struct shared_tally *shared = allocate_aligned(sizeof *shared);
    pthread_mutex_init(&shared->lock, NULL);
    shared->tally = tally_new(counting);
    return shared;
}

void shared_tally_free(struct shared_tally *shared)
{
    if (!shared)
        return;
    pthread_mutex_destroy(&shared->lock);
    tally_free(shared->tally);
    free(shared);
}

struct worker *worker_new(const struct count_config *counting)
{
    struct worker *worker = allocate_aligned(sizeof *worker);
    pthread_mutex_init(&worker->lock, NULL);
    worker->counting = counting;
    worker->counter = counter_new(counting);
    return worker;
}

void worker_free(struct worker *worker)
{
    pthread_mutex_destroy(&worker->lock);
    counter_free(worker->counter);
    tally_free(worker->spare);
    free(worker->batches);
    free(worker);
}

void worker_assign(struct worker *worker, struct batch batch)
{
    if (worker->batch_count == worker->batch_capacity)
        worker->batches = grow(worker->batches, worker->batch_capacity++, sizeof *worker->batches);
    worker->batches[worker->batch_count++] = batch;
}

static void merge_spare(struct worker *worker)
{
    struct shared_tally *shared = worker->spare_for;
    if (!shared)
        return;
    pthread_mutex_lock(&shared->lock);
    tally_merge(shared->tally, worker->spare);
    pthread_mutex_unlock(&shared->lock);
    tally_clear(worker->spare);
    worker->spare_for = NULL;
}

static void count_into(struct worker *worker, const struct batch *batch, struct tally *tally)
{
    count_frames(worker->counter, batch->frames, batch->count, tally);
    if (!worker->counting->rules.filter)
        traffic_cover(&tally->traffic, batch->earliest, batch->latest);
}

static void count_batch(struct worker *worker, const struct batch *batch)
{
    struct shared_tally *shared = batch->into;

    if (shared != worker->spare_for) {
        /* A long batch does not wait for the tally, unless a spare could grow without bound. */
        int busy = batch->count < LONG_BATCH || worker->counting->exact
                       ? pthread_mutex_lock(&shared->lock)
                       : pthread_mutex_trylock(&shared->lock);
        if (!busy) {
            count_into(worker, batch, shared->tally);
            pthread_mutex_unlock(&shared->lock);
            return;
        }
        merge_spare(worker);
        if (!worker->spare)
            worker->spare = tally_new(worker->counting);
        worker->spare_for = shared;
    }
    count_into(worker, batch, worker->spare);
}

static void count_queued(struct worker *worker)
{
    for (size_t i = 0; i < worker->batch_count; i++)
        count_batch(worker, &worker->batches[i]);
    worker->batch_count = 0;
}

void worker_count(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    count_queued(worker);
    pthread_mutex_unlock(&worker->lock);
}

void worker_flush(struct worker *worker, const struct shared_tally *shared)
{
    pthread_mutex_lock(&worker->lock);
    count_queued(worker); /* in case its own thread has not begun to */
    if (worker->spare_for == shared)
        merge_spare(worker);
    pthread_mutex_unlock(&worker->lock);
}
