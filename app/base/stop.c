#include "base/stop.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/basics.h"

static _Atomic nanos requested_at;
static atomic_bool wants_reload;

void stop_request(void)
{
    atomic_compare_exchange_strong(&requested_at, &(nanos){0}, steady_clock());
}

static void on_signal(int number)
{
    static _Atomic nanos first_signal_at;

    /* timeout(1) sends each signal twice, so a second one counts only if it comes later. */
    nanos now = steady_clock(), first = 0;
    if (!atomic_compare_exchange_strong(&first_signal_at, &first, now) && now - first > SECOND) {
        signal(number, SIG_DFL);
        raise(number);
    }
    stop_request();
}

void stop_on_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_DFL)
        sigaction(SIGHUP, &action, NULL);
}

static void on_hangup(int number)
{
    (void)number;
    wants_reload = true;
}

void reload_on_hangup(void)
{
    sigaction(SIGHUP, &(struct sigaction){.sa_handler = on_hangup, .sa_flags = SA_RESTART}, NULL);
}

bool take_reload_request(void)
{
    return atomic_exchange(&wants_reload, false);
}

pthread_t start_background_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all_signals;
    sigfillset(&all_signals);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all_signals);
    must(pthread_create(&thread, &attributes, run, argument) == 0 ? &thread : NULL);
    pthread_attr_destroy(&attributes);
    return thread;
}

nanos stop_requested_at(void)
{
    return requested_at;
}
