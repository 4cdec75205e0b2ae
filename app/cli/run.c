#include "cli/run.h"

#include <limits.h>
#include <unistd.h>

#include "base/stop.h"
#include "live/live.h"
#include "replay/replay.h"
#include "store/fleet.h"
#include "store/history.h"
#include "store/query.h"
#include "web/page.h"
#include "web/server.h"

struct run {
    const struct settings *settings;
    struct method method;
    struct run_info info;
    struct backlog backlogs[STORES];
    char host_name[HOST_NAME_MAX + 1];
    char *key_path; /* NULL for a throwaway key */
    struct reporter *reporter;
};

static void describe(struct run *run)
{
    const struct settings *settings = run->settings;

    gethostname(run->host_name, sizeof run->host_name - 1);
    run->method = (struct method){
        .rules = {settings->flow, settings->inner, settings->filter},
        .precision = settings->precision,
        .sampled = settings->top.count > 0 && settings->command != QUERY,
        .exact = settings->exact,
    };
    run->info = (struct run_info){
        .command = settings->command == LIVE     ? RUN_LIVE
                   : settings->command == REPLAY ? RUN_REPLAY
                                                 : RUN_QUERY,
        .subjects = &settings->operands,
        .sensor = settings->sensors.count ? settings->sensors.items[0] : run->host_name,
        .filter = settings->filter ? settings->filter_text : "",
        .interval = settings->interval,
        .window = settings->window,
        .method = &run->method,
        .top = settings->top,
        .backlogs = run->backlogs,
    };
}

static bool load_key(struct run *run, struct error *error)
{
    const char *given = run->settings->key_file;
    struct secret *secret = &run->method.secret;

    run->key_path = given ? text_of("%s", given) : NULL;
    if (!(given ? secret_read(given, secret, error)
                : secret_of_user(secret, &run->key_path, error)))
        return false;
    run->info.fingerprint = hash_fingerprint(secret, &run->method.rules);
    if (!run->key_path && run->settings->save)
        return fail(error, "--save needs a key that lasts, but no state folder is writable; "
                           "make one with 'hllmon keygen' and pass it with --key-file");
    return true;
}

static bool add_output(struct run *run, struct output *output)
{
    if (output)
        reporter_add_output(run->reporter, output);
    return output;
}

static bool add_history(struct run *run, struct backlog *backlog, struct error *error)
{
    const struct settings *settings = run->settings;
    struct courier *writer = history_writer_open(settings->save, &run->info, settings->keep, error);
    if (!writer)
        return false;
    say("saving to %s as the sensor '%s'. The key file %s belongs with it: later runs need that "
        "key to add to it",
        settings->save, run->info.sensor, run->key_path);
    backlog->store = "history";
    return add_output(run, outbox_open(writer, &run->info, backlog));
}

static bool add_redis(struct run *run, struct backlog *backlog, struct error *error)
{
    const struct settings *settings = run->settings;
    nanos keep = settings->keep ? settings->keep : FLEET_DEFAULT_KEEP;
    struct redis_url url;
    struct courier *writer = redis_url_parse(settings->redis, settings->redis_password, &url, error)
                                 ? fleet_writer_open(url, &run->info, keep, error)
                                 : NULL;
    if (!writer)
        return false;
    say("publishing to %s as the sensor '%s'; the keys last %d day%s", writer->name,
        run->info.sensor, (int)(keep / DAY), keep == DAY ? "" : "s");
    backlog->store = "redis";
    return add_output(run, outbox_open(writer, &run->info, backlog));
}

/* The console comes last: it can block, and a printed row should be on its way to a store. */
static enum status open_outputs(struct run *run)
{
    const struct settings *settings = run->settings;
    const struct run_info *info = &run->info;
    struct error error;

    run->reporter = reporter_new(info);
    if ((!settings->html || add_output(run, page_file_open(settings->html, info, &error))) &&
        (!settings->save || add_history(run, &run->backlogs[0], &error)) &&
        (!settings->redis || add_redis(run, &run->backlogs[1], &error)) &&
        (!settings->listen || add_output(run, server_open(settings->listen, info, &error))) &&
        add_output(run, console_new(info, settings->format)))
        return STATUS_OK;
    say("%s", error.text);
    return STATUS_FAILED;
}

static enum status begin_counting(struct run *run)
{
    struct error error;
    describe(run);
    if (!load_key(run, &error)) {
        say("%s", error.text);
        return STATUS_USAGE;
    }
    stop_on_signals();
    return open_outputs(run);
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
    enum status status = begin_counting(&run);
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
    enum status status = begin_counting(&run);
    if (status == STATUS_OK)
        status = live_run(&live, &run.method, run.reporter);
    return end(&run, status);
}

enum status run_query(const struct settings *settings)
{
    struct query_settings asked = {
        .histories = &settings->operands,
        .sensors = &settings->sensors,
        .redis_password = settings->redis_password,
        .from = settings->from,
        .to = settings->to,
        .interval = settings->interval,
        .top = settings->top.count,
    };
    enum status status;
    struct query *query = query_open(&asked, &status);
    if (!query)
        return status;

    struct run run = {.settings = settings};
    char *sensors = strings_join(&settings->sensors);
    describe(&run);
    run.info.sensor = sensors;
    query_describe(query, &run.info, &run.method);
    status = open_outputs(&run);
    if (status == STATUS_OK)
        status = query_run(query, run.reporter);
    status = end(&run, status);
    free(sensors);
    query_close(query);
    return status;
}
