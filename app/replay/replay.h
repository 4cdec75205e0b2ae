/* Counting capture files by packet time. The rows are the same for any number of threads. */
#ifndef REPLAY_REPLAY_H
#define REPLAY_REPLAY_H

#include "base/basics.h"
#include "report/reporter.h"

struct replay_settings {
    const struct strings *paths; /* files, folders, and "-" */
    nanos interval;
    nanos from, to; /* packets outside [from, to) are in no count */
    unsigned threads;
};

/* Hands each interval and the total to the reporter, and says what was wrong with the input. */
enum status replay_run(const struct replay_settings *settings, const struct method *method,
                       struct reporter *reporter);

#endif
