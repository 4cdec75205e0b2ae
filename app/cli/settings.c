#include "cli/settings.h"

#include <stdio.h>

#include "cli/config.h"
#include "count/window.h"
#include "live/cpus.h"
#include "packet/filter.h"

const char *command_name(enum command command)
{
    return command == REPLAY ? "replay" : command == LIVE ? "live" : "query";
}

static struct settings settings_default(enum command command)
{
    cpu_set_t available = cpus_available();
    return (struct settings){
        .command = command,
        .interval = command == QUERY ? 0 : 10 * SECOND,
        .to = NEVER,
        .top = {.count = 5, .ipv4_prefix = 32, .ipv6_prefix = 128},
        .precision = 14,
        .threads = (unsigned)MAX(CPU_COUNT(&available), 1),
    };
}

void settings_free(struct settings *settings)
{
    char *texts[] = {settings->filter_text,   settings->key_file, settings->html,
                     settings->listen,        settings->save,     settings->redis,
                     settings->redis_password};
    for (size_t i = 0; i < LENGTH(texts); i++)
        free(texts[i]);
    strings_clear(&settings->operands);
    strings_clear(&settings->eal_arguments);
    strings_clear(&settings->sensors);
    filter_free(settings->filter);
}

void assignments_add(struct assignments *assignments, struct assignment assignment)
{
    assignments->items = grow(assignments->items, assignments->count, sizeof assignment);
    assignments->items[assignments->count++] = assignment;
}

static const struct option *find_flag(const char *word, enum command command, struct error *error)
{
    char name[64];
    const char *start = word + strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, "="), start);

    const struct option *option = start == word + 2 ? option_named(name) : NULL;
    if (!option || option->traits & CONFIG_ONLY) {
        error_set(error, "unknown option '%.*s'; did you mean --%s? See 'hllmon %s --help'",
                  (int)strcspn(word, "="), word, option_nearest(name, command, false)->name,
                  command_name(command));
        return NULL;
    }
    if (!(option->commands & command)) {
        error_set(error, "--%s is not an option of %s", name, command_name(command));
        return NULL;
    }
    return option;
}

/* Takes --name, --name=value or --name value off the front of the words. */
static bool take_flag(char ***words, enum command command, struct assignments *assignments,
                      struct error *error)
{
    const char *word = *(*words)++, *value = strchr(word, '=');
    const struct option *option = find_flag(word, command, error);
    if (!option)
        return false;

    if (value)
        value++;
    else if (!option->value_name)
        value = "true";
    else if (**words && strncmp(**words, "--", 2) != 0)
        value = *(*words)++;
    else
        return fail(error, "--%s needs a value: %s", option->name, option->help);

    assignments_add(assignments, (struct assignment){option, text_of("%s", value), ON_COMMAND_LINE,
                                                     text_of("--%s", option->name)});
    return true;
}

static bool read_command_line(struct settings *settings, char **words,
                              struct assignments *assignments, struct error *error)
{
    while (*words && strcmp(*words, "--") != 0) {
        if (words[0][0] != '-' || words[0][1] == '\0')
            strings_add(&settings->operands, *words++);
        else if (!take_flag(&words, settings->command, assignments, error))
            return false;
    }
    while (*words && *++words)
        strings_add(settings->command == LIVE ? &settings->eal_arguments : &settings->operands,
                    *words);
    return true;
}

static bool read_config(enum command command, struct assignments *assignments, struct error *error)
{
    const char *path = NULL;
    for (size_t i = 0; i < assignments->count; i++) {
        if (assignments->items[i].option != option_named("config"))
            continue;
        if (path)
            return fail(error, "--config is given twice");
        path = assignments->items[i].value;
    }
    return !path || config_read(path, command, assignments, error);
}

static bool is_overridden(const struct assignment *assignment, const struct assignments *all,
                          const struct settings *from_command_line)
{
    if (assignment->place == IN_ANOTHER_SECTION ||
        (assignment->option == option_named("port") && from_command_line->operands.count) ||
        (assignment->option == option_named("eal") && from_command_line->eal_arguments.count))
        return true;
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].option == assignment->option && all->items[i].place > assignment->place)
            return true;
    return false;
}

/* Values that do not apply are checked too, so that a mistake shows when it is made. */
static bool apply(struct settings *settings, const struct assignments *assignments,
                  struct error *error)
{
    const struct settings from_command_line = *settings;
    struct settings unused = settings_default(QUERY);
    bool is_valid = true;

    for (size_t i = 0; is_valid && i < assignments->count; i++) {
        const struct assignment *assignment = &assignments->items[i];
        const struct option *option = assignment->option;
        struct settings *target =
            is_overridden(assignment, assignments, &from_command_line) ? &unused : settings;
        is_valid = !option->set || option->set(target, assignment->value, error);
        if (!is_valid && option->traits & SECRET)
            error_set(error, "%s: %s", assignment->label, error->text);
        else if (!is_valid)
            error_set(error, "%s '%.200s': %s", assignment->label, assignment->value, error->text);
    }
    settings_free(&unused);
    return is_valid;
}

static bool check_window(const struct settings *settings, struct error *error)
{
    nanos window = settings->window, interval = settings->interval;
    if (!window)
        return true;
    if (!interval)
        return fail(error, "--window needs an --interval to move by");
    if (window % interval)
        return fail(error, "--window %s is not a multiple of the interval, %s",
                    duration_text(window).text, duration_text(interval).text);
    if (window / interval > WINDOW_INTERVALS_MAX)
        return fail(error, "--window %s is more than %s intervals of %s; use a longer --interval",
                    duration_text(window).text, count_text(WINDOW_INTERVALS_MAX).text,
                    duration_text(interval).text);
    return true;
}

static bool check_together(const struct settings *settings, struct error *error)
{
    static const char *const wanted[] = {
        [REPLAY] = "a capture file, a folder of them, or - for standard input",
        [LIVE] = "a port to watch; 'hllmon ports' lists them",
        [QUERY] = "a history file or a redis:// address",
    };

    if (settings->operands.count == 0)
        return fail(error, "%s needs %s", command_name(settings->command),
                    wanted[settings->command]);
    if (settings->from >= settings->to)
        return fail(error, "--from, %s, is not before --to, %s", time_text(settings->from).text,
                    time_text(settings->to).text);
    if (settings->redis && !settings->key_file)
        return fail(
            error,
            "--redis needs --key-file, the same for every sensor; 'hllmon keygen' makes one");
    if (settings->redis && settings->precision < HLL_REDIS_PRECISION)
        return fail(error, "--redis needs a --precision of at least %d, which is Redis's",
                    HLL_REDIS_PRECISION);
    return check_window(settings, error);
}

bool settings_read(struct settings *settings, enum command command, char **words,
                   struct error *error)
{
    struct assignments assignments = {0};

    *settings = settings_default(command);
    bool is_valid = read_command_line(settings, words, &assignments, error) &&
                    read_config(command, &assignments, error) &&
                    apply(settings, &assignments, error) && check_together(settings, error);

    for (size_t i = 0; i < assignments.count; i++) {
        free(assignments.items[i].value);
        free(assignments.items[i].label);
    }
    free(assignments.items);
    return is_valid;
}
