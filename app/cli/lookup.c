/* Finding an option by its name, or by a near miss. */
#include "cli/options.h"

#define NAME_LENGTH_MAX 32

const struct option *option_named(const char *name)
{
    for (const struct option *option = options; option->name; option++)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

/* Levenshtein's distance, a row at a time. */
static size_t edits_between(const char *typed, const char *name)
{
    size_t length = MIN(strlen(name), NAME_LENGTH_MAX), row[NAME_LENGTH_MAX + 1];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;

    for (; *typed; typed++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (*typed != name[i - 1]);
            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

const struct option *option_nearest(const char *name, unsigned commands, bool in_config)
{
    const struct option *nearest = NULL;
    size_t fewest = SIZE_MAX;

    for (const struct option *option = options; option->name; option++) {
        bool is_allowed = in_config ? option->set != NULL : !(option->traits & CONFIG_ONLY);
        bool is_abbreviated = strlen(name) > 2 && starts_with(option->name, name);
        size_t edits = is_abbreviated ? 1 : edits_between(name, option->name);
        if (option->commands & commands && is_allowed && edits < fewest) {
            nearest = option;
            fewest = edits;
        }
    }
    return nearest;
}
