/* What the user asked for, from the command line and the config file. */
#ifndef CLI_SETTINGS_H
#define CLI_SETTINGS_H

#include <sched.h>

#include "base/basics.h"
#include "report/console.h"

/* The commands that take options, as bits. */
enum command {
    REPLAY = 1,
    LIVE = 2,
    QUERY = 4,
};

/* Texts are NULL, and numbers 0, where the user gave none and there is no default. */
struct settings {
    enum command command;
    struct strings operands; /* files, ports or histories */
    struct strings eal_arguments;
    struct strings sensors;

    nanos interval, window, duration, keep;
    nanos from, to;
    enum console_format format;
    struct top_rules top;

    enum flow_kind flow;
    bool inner;
    char *filter_text;
    struct filter *filter;
    unsigned precision;
    bool exact;
    char *key_file;

    unsigned threads, queues;
    cpu_set_t cores;
    bool busy_poll, force;

    char *html, *listen, *save, *redis, *redis_password;
};

/*
 * Reads the words after the command's name, and the config file that they name. Free the settings
 * whether or not it succeeds.
 */
bool settings_read(struct settings *settings, enum command command, char **words,
                   struct error *error);

void settings_free(struct settings *settings);

const char *command_name(enum command command);

#endif
