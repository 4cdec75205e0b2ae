/* The commands that count: from settings to a source, a reporter and its outputs. */
#ifndef CLI_RUN_H
#define CLI_RUN_H

#include "cli/settings.h"

enum status run_replay(const struct settings *settings);
enum status run_live(const struct settings *settings);
enum status run_query(const struct settings *settings);

#endif
