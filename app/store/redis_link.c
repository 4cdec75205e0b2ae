#include "store/redis_link.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define TIMEOUT_SECONDS 2
#define REDIRECTS_MAX 5

void command_add_bytes(struct redis_command *command, const void *bytes, size_t size)
{
    command->words[command->count] = bytes;
    command->sizes[command->count++] = size;
}

void command_add(struct redis_command *command, const char *format, ...)
{
    char *word;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&word, format, arguments);
    va_end(arguments);
    strings_take(&command->texts, must(size < 0 ? NULL : word));
    command_add_bytes(command, word, (size_t)size);
}

static void disconnect(struct redis_link *link)
{
    redisFree(link->context);
    link->context = NULL;
}

/* Takes a command's outcome. Returns false if no reply came. */
static bool receive(struct redis_link *link, redisReply *reply, struct error *error)
{
    bool timed_out = errno == EAGAIN && link->context->err == REDIS_ERR_IO;
    freeReplyObject(link->reply);
    link->reply = reply;
    return reply || fail(error, "%s: %s", link->url.name,
                         timed_out ? "no answer in time" : link->context->errstr);
}

static bool is_error(const redisReply *reply, const char *code)
{
    return reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, code, strlen(code)) == 0;
}

static bool log_in(struct redis_link *link, struct error *error)
{
    const struct redis_url *url = &link->url;

    if (url->password) {
        redisReply *reply =
            url->user ? redisCommand(link->context, "AUTH %s %s", url->user, url->password)
                      : redisCommand(link->context, "AUTH %s", url->password);
        if (!receive(link, reply, error))
            return false;
        /* Its reason stays unsaid, since a server may quote the command in it. */
        if ((link->was_denied = is_error(reply, "")))
            return fail(error, "%s does not accept the user or password", url->name);
    }
    if (url->database) {
        if (!receive(link, redisCommand(link->context, "SELECT %u", url->database), error))
            return false;
        if ((link->was_denied = is_error(link->reply, "")))
            return fail(error, "%s: %s", url->name, link->reply->str);
    }
    return true;
}

static bool connect_to(struct redis_link *link, const char *host, unsigned port,
                       struct error *error)
{
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};

    disconnect(link);
    link->context = must(port ? redisConnectWithTimeout(host, (int)port, timeout)
                              : redisConnectUnixWithTimeout(host, timeout));
    if (link->context->err || redisSetTimeout(link->context, timeout) != REDIS_OK)
        return fail(error, "%s: %s", link->url.name, link->context->errstr);
    return log_in(link, error);
}

/* "MOVED 3999 host:port", where an empty host is the one that was asked. */
static bool follow(struct redis_link *link, struct error *error)
{
    char host[256] = "";
    unsigned port;
    sscanf(link->reply->str, "MOVED %*d %255s", host);
    char *colon = strrchr(host, ':');
    if (!colon || !parse_number(colon + 1, 1, UINT16_MAX, &port))
        return fail(error, "%s: %s", link->url.name, link->reply->str);
    *colon = '\0';
    return connect_to(link, *host ? host : link->url.host, port, error);
}

static bool exchange(struct redis_link *link, struct redis_command *command, struct error *error)
{
    if (!link->context && !connect_to(link, link->url.host, link->url.port, error))
        return false;

    for (int redirects = 0;; redirects++) {
        if (!receive(
                link,
                redisCommandArgv(link->context, command->count, command->words, command->sizes),
                error))
            return false;
        if (!is_error(link->reply, "MOVED") || redirects == REDIRECTS_MAX)
            break;
        if (!follow(link, error))
            return false;
    }
    link->was_denied = is_error(link->reply, "NOAUTH") || is_error(link->reply, "NOPERM");
    if (is_error(link->reply, "NOAUTH"))
        return fail(error,
                    "%s wants a password: set HLLMON_REDIS_PASSWORD, or redis-password in "
                    "the config file",
                    link->url.name);
    return !is_error(link->reply, "") || fail(error, "%s: %s", link->url.name, link->reply->str);
}

redisReply *redis_ask(struct redis_link *link, struct redis_command *command, struct error *error)
{
    link->was_denied = false;
    bool succeeded = exchange(link, command, error);
    strings_clear(&command->texts);
    /* The next try starts from the URL again, which finds the new node after a failover. */
    if (!succeeded)
        disconnect(link);
    return succeeded ? link->reply : NULL;
}

void redis_link_release(struct redis_link *link)
{
    disconnect(link);
    freeReplyObject(link->reply);
    redis_url_release(&link->url);
}
