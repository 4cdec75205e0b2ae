#include "replay/relay.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

/* A turn usually comes sooner than a sleeping thread could be woken. */
#define SPIN_TIME (200 * MICROSECOND)

struct relay {
    pthread_mutex_t lock;
    uint64_t tickets; /* given out */
    uint64_t turn;    /* the ticket that has, or is about to have, its turn */
    struct stream *forecast;
    uint64_t forecast_offset; /* for that ticket */

    unsigned threads;
    sem_t go[]; /* by ticket, modulo the threads */
};

struct relay *relay_new(unsigned threads)
{
    struct relay *relay = allocate_aligned(sizeof *relay + threads * sizeof(sem_t));
    pthread_mutex_init(&relay->lock, NULL);
    relay->threads = threads;
    for (unsigned i = 0; i < threads; i++)
        sem_init(&relay->go[i], 0, i == 0);
    return relay;
}

void relay_free(struct relay *relay)
{
    stream_release(relay->forecast);
    for (unsigned i = 0; i < relay->threads; i++)
        sem_destroy(&relay->go[i]);
    pthread_mutex_destroy(&relay->lock);
    free(relay);
}

static void wait_for(sem_t *go)
{
    for (nanos until = steady_clock() + SPIN_TIME; sem_trywait(go) != 0; sched_yield()) {
        if (steady_clock() > until && sem_wait(go) == 0)
            return;
    }
}

void relay_take_turn(struct relay *relay, struct chunk *chunk)
{
    pthread_mutex_lock(&relay->lock);
    uint64_t ticket = relay->tickets++;
    uint64_t offset = relay->forecast_offset + (ticket - relay->turn) * CHUNK_SIZE;
    struct stream *stream = chunk && relay->forecast ? stream_retain(relay->forecast) : NULL;
    pthread_mutex_unlock(&relay->lock);

    if (stream)
        chunk_read_ahead(chunk, stream, offset);
    wait_for(&relay->go[ticket % relay->threads]);
}

void relay_pass_turn(struct relay *relay, struct stream *forecast)
{
    pthread_mutex_lock(&relay->lock);
    struct stream *outdated = relay->forecast;
    relay->forecast = forecast ? stream_retain(forecast) : NULL;
    relay->forecast_offset = forecast ? stream_offset(forecast) : 0;
    uint64_t next = ++relay->turn;
    pthread_mutex_unlock(&relay->lock);

    sem_post(&relay->go[next % relay->threads]);
    stream_release(outdated);
}
