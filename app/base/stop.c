#include "base/stop.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/nanos.h"

static _Atomic nanos requested_at;

static void on_signal(int number)
{
    /* timeout(1) sends each signal twice, so a quick second one is not impatience. */
    nanos now = steady_clock(), first = 0;
    if (!atomic_compare_exchange_strong(&requested_at, &first, now) && now - first > SECOND) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

void stop_on_signals(void)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool stop_requested(void)
{
    return requested_at != 0;
}
