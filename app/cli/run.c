#include "cli/run.h"

#include <limits.h>
#include <unistd.h>

#include "base/stop.h"
#include "live/live.h"
#include "replay/replay.h"
#include "web/page.h"
#include "web/server.h"

struct run {
    const struct settings *settings;
    struct method method;
    struct run_info info;
    char host_name[HOST_NAME_MAX + 1];
    char *key_path; /* NULL for a throwaway key */
    struct reporter *reporter;
};

static bool load_key(struct run *run, struct error *error)
{
    const char *given = run->settings->key_file;
    if (!given)
        return secret_of_user(&run->method.secret, &run->key_path, error);
    run->key_path = text_of("%s", given);
    return secret_read(given, &run->method.secret, error);
}

static void describe(struct run *run)
{
    const struct settings *settings = run->settings;

    gethostname(run->host_name, sizeof run->host_name - 1);
    run->method.rules = (struct flow_rules){settings->flow, settings->inner, settings->filter};
    run->method.precision = settings->precision;
    run->method.sampled = settings->top.count > 0;
    run->method.exact = settings->exact;
    run->info = (struct run_info){
        .command = settings->command == LIVE ? RUN_LIVE : RUN_REPLAY,
        .subjects = &settings->operands,
        .sensor = settings->sensors.count ? settings->sensors.items[0] : run->host_name,
        .filter = settings->filter ? settings->filter_text : "",
        .interval = settings->interval,
        .window = settings->window,
        .method = &run->method,
        .top = settings->top,
        .fingerprint = hash_fingerprint(&run->method.secret, &run->method.rules),
    };
}

static bool add_output(struct run *run, struct output *output)
{
    if (output)
        reporter_add_output(run->reporter, output);
    return output;
}

static bool open_outputs(struct run *run, struct error *error)
{
    const struct settings *settings = run->settings;
    const struct run_info *info = &run->info;

    run->reporter = reporter_new(info);
    return (!settings->listen || add_output(run, server_open(settings->listen, info, error))) &&
           (!settings->html || add_output(run, page_file_open(settings->html, info, error))) &&
           add_output(run, console_new(info, settings->format));
}

static enum status begin(struct run *run)
{
    struct error error;
    if (!load_key(run, &error)) {
        say("%s", error.text);
        return STATUS_USAGE;
    }
    describe(run);
    if (!open_outputs(run, &error)) {
        say("%s", error.text);
        return STATUS_FAILED;
    }
    stop_on_signals();
    return STATUS_OK;
}

static enum status end(struct run *run, enum status status)
{
    if (run->reporter && !reporter_close(run->reporter))
        status = STATUS_FAILED;
    free(run->key_path);
    return status;
}

enum status run_replay(const struct settings *settings)
{
    struct replay_settings replay = {
        .paths = &settings->operands,
        .interval = settings->interval,
        .from = settings->from,
        .to = settings->to,
        .threads = settings->threads,
    };
    struct run run = {.settings = settings};
    enum status status = begin(&run);
    if (status == STATUS_OK)
        status = replay_run(&replay, &run.method, run.reporter);
    return end(&run, status);
}

enum status run_live(const struct settings *settings)
{
    struct live_settings live = {
        .ports = &settings->operands,
        .eal_arguments = &settings->eal_arguments,
        .cores = settings->cores,
        .queues = settings->queues,
        .interval = settings->interval,
        .duration = settings->duration,
        .busy_poll = settings->busy_poll,
        .force = settings->force,
    };
    struct run run = {.settings = settings};
    enum status status = begin(&run);
    if (status == STATUS_OK)
        status = live_run(&live, &run.method, run.reporter);
    return end(&run, status);
}
