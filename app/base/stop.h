/* Signals: the requests to stop and to reload, and threads that stay out of their way. */
#ifndef BASE_STOP_H
#define BASE_STOP_H

#include <pthread.h>
#include <stdbool.h>

#include "base/nanos.h"

/*
 * From now on SIGINT, SIGTERM and SIGHUP request a stop, and interrupt poll and sleep. Another one,
 * more than a second after the first, ends the process at once. A SIGHUP that is ignored or
 * handled stays so.
 */
void stop_on_signals(void);

/* From now on SIGHUP requests a reload instead. */
void reload_on_hangup(void);
bool take_reload_request(void);

/* A thread that takes no signals: they are for the thread that they should wake. */
pthread_t start_background_thread(void *(*run)(void *), void *argument);

/* As the first signal would. */
void stop_request(void);

/* When the stop was requested, by the steady clock; or 0. */
nanos stop_requested_at(void);

static inline bool stop_requested(void)
{
    return stop_requested_at() != 0;
}

#endif
