/* Stopping in good order on SIGINT or SIGTERM. */
#ifndef BASE_STOP_H
#define BASE_STOP_H

#include <stdbool.h>

/*
 * From now on these signals request a stop, and interrupt poll and sleep. Another one, more than
 * a second after the first, ends the process at once.
 */
void stop_on_signals(void);

bool stop_requested(void);

#endif
