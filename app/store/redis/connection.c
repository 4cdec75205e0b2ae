#include "store/redis/connection.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#if HAVE_REDIS_TLS
#include <hiredis/hiredis_ssl.h>
#include <openssl/ssl.h>
#endif

#include "base/text.h"

#define TIMEOUT_SECONDS 2
#define REDIRECTS_MAX 5

void command_add_bytes(struct redis_command *command, const void *bytes, size_t size)
{
    buffer_printf(&command->words, "$%zu\r\n", size);
    buffer_add(&command->words, bytes, size);
    buffer_add_text(&command->words, "\r\n");
    command->count++;
}

void command_add(struct redis_command *command, const char *format, ...)
{
    char *word;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&word, format, arguments);
    va_end(arguments);
    command_add_bytes(command, must(size < 0 ? NULL : word), (size_t)size);
    free(word);
}

struct redis_command script_command(const char *script, size_t key_count)
{
    struct redis_command command = {0};
    command_add(&command, "EVAL");
    command_add(&command, "%s", script);
    command_add(&command, "%zu", key_count);
    return command;
}

static void disconnect(struct redis_connection *connection)
{
    redisFree(connection->context);
    connection->context = NULL;
}

static bool has_timed_out(const struct redis_connection *connection)
{
    return errno == EAGAIN && connection->context->err == REDIS_ERR_IO;
}

/* Passes on a command's reply. If there is none, the error says why. */
static redisReply *receive(const struct redis_connection *connection, redisReply *reply,
                           struct error *error)
{
    if (!reply)
        error_set(error, "%s: %s", connection->url.name,
                  has_timed_out(connection) ? "no answer in time" : connection->context->errstr);
    return reply;
}

static bool is_error(const redisReply *reply, const char *code)
{
    return reply->type == REDIS_REPLY_ERROR && starts_with(reply->str, code);
}

/* `refusal` stands for the server's reason, or is NULL. */
static bool is_granted(struct redis_connection *connection, redisReply *reply, const char *refusal,
                       struct error *error)
{
    if (!receive(connection, reply, error))
        return false;
    if ((connection->was_denied = is_error(reply, "")))
        error_set(error, "%s%s%s", connection->url.name, refusal ? " " : ": ",
                  refusal ? refusal : reply->str);
    freeReplyObject(reply);
    return !connection->was_denied;
}

static bool log_in(struct redis_connection *connection, struct error *error)
{
    const struct redis_url *url = &connection->url;
    redisContext *context = connection->context;

    /* The reason stays unsaid, since a server may quote the command in it. */
    if (url->password &&
        !is_granted(connection,
                    url->user ? redisCommand(context, "AUTH %s %s", url->user, url->password)
                              : redisCommand(context, "AUTH %s", url->password),
                    "does not accept the user or password", error))
        return false;
    return !url->database ||
           is_granted(connection, redisCommand(context, "SELECT %u", url->database), NULL, error);
}

#if HAVE_REDIS_TLS
/* hiredis's own set-up would accept a certificate for any name. */
static SSL *new_tls_client(const char *host)
{
    SSL_CTX *settings = must(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_min_proto_version(settings, TLS1_2_VERSION);
    SSL_CTX_set_verify(settings, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_default_verify_paths(settings);
    SSL *tls = must(SSL_new(settings));
    SSL_CTX_free(settings);

    bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host);
    if (is_address || (SSL_set1_host(tls, host) && SSL_set_tlsext_host_name(tls, host)))
        return tls;
    SSL_free(tls);
    return NULL;
}

/* Every node of a cluster is held to the URL's name, since a redirect often has only an address. */
static bool start_tls(struct redis_connection *connection, struct error *error)
{
    const char *name = connection->url.name;
    SSL *tls = new_tls_client(connection->url.host);
    if (!tls)
        return fail(error, "%s: TLS cannot verify this host name", name);
    if (redisInitiateSSL(connection->context, tls) == REDIS_OK)
        return true; /* the context now owns it */

    long verify_result = SSL_get_verify_result(tls);
    bool got_no_answer = SSL_want_read(tls) && errno == EAGAIN;
    SSL_free(tls);
    if ((connection->was_denied = verify_result != X509_V_OK))
        return fail(error,
                    "%s: bad certificate: %s. It must name the URL's host, and come from a CA of "
                    "the system's or in SSL_CERT_FILE",
                    name, X509_verify_cert_error_string(verify_result));
    return fail(error, "%s: %s; is that the server's TLS port?", name,
                got_no_answer ? "no answer in time" : connection->context->errstr);
}
#endif

static bool connect_to(struct redis_connection *connection, const char *host, unsigned port,
                       struct error *error)
{
    const struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};

    disconnect(connection);
    redisContext *context = connection->context =
        must(port ? redisConnectWithTimeout(host, (int)port, timeout)
                  : redisConnectUnixWithTimeout(host, timeout));
    if (context->err || redisSetTimeout(context, timeout) != REDIS_OK)
        return fail(error, "%s: %s", connection->url.name, context->errstr);
#if HAVE_REDIS_TLS
    if (connection->url.uses_tls && !start_tls(connection, error))
        return false;
#endif
    return log_in(connection, error);
}

/* "MOVED 3999 host:port", where an empty host is the one that was asked. */
static bool follow(struct redis_connection *connection, const char *moved, struct error *error)
{
    char host[256] = "";
    unsigned port;
    sscanf(moved, "MOVED %*d %255s", host);
    char *colon = strrchr(host, ':');
    if (!colon || !parse_number(colon + 1, 1, UINT16_MAX, &port))
        return fail(error, "%s: %s", connection->url.name, moved);
    *colon = '\0';
    return connect_to(connection, *host ? host : connection->url.host, port, error);
}

static redisReply *send_command(redisContext *context, const struct redis_command *command)
{
    char head[32];
    void *reply = NULL;
    redisAppendFormattedCommand(context, head, (size_t)sprintf(head, "*%zu\r\n", command->count));
    redisAppendFormattedCommand(context, command->words.bytes, command->words.size);
    redisGetReply(context, &reply);
    return reply;
}

static redisReply *exchange(struct redis_connection *connection,
                            const struct redis_command *command, struct error *error)
{
    /* A server hangs up on an idle client, and a proxy on any. That is no outage. */
    redisReply *reply = connection->context ? send_command(connection->context, command) : NULL;
    if (!reply && !(connection->context && has_timed_out(connection))) {
        if (!connect_to(connection, connection->url.host, connection->url.port, error))
            return NULL;
        reply = send_command(connection->context, command);
    }
    for (int redirects = 0; reply && is_error(reply, "MOVED") && redirects < REDIRECTS_MAX;
         redirects++) {
        bool has_followed = follow(connection, reply->str, error);
        freeReplyObject(reply);
        if (!has_followed)
            return NULL;
        reply = send_command(connection->context, command);
    }
    return receive(connection, reply, error);
}

static void explain(struct redis_connection *connection, const redisReply *reply,
                    struct error *error)
{
    const char *name = connection->url.name;
    connection->was_denied = is_error(reply, "NOAUTH") || is_error(reply, "NOPERM");
    if (is_error(reply, "NOAUTH"))
        error_set(error,
                  "%s wants a password: set HLLMON_REDIS_PASSWORD, or redis-password in the config "
                  "file",
                  name);
    else if (is_error(reply, "NOPERM"))
        error_set(error, "%s: %s. The manual's page on fleets has the ACL that is needed", name,
                  reply->str);
    else
        error_set(error, "%s: %s", name, reply->str);
}

redisReply *redis_ask(struct redis_connection *connection, struct redis_command *command,
                      struct error *error)
{
    connection->was_denied = false;
    redisReply *reply = exchange(connection, command, error);
    buffer_release(&command->words);
    if (reply && !is_error(reply, ""))
        return reply;

    if (reply)
        explain(connection, reply, error);
    freeReplyObject(reply);
    /* The next try starts from the URL again, which finds the new node after a failover. */
    disconnect(connection);
    return NULL;
}

bool redis_ask_integer(struct redis_connection *connection, struct redis_command *command,
                       long long *integer, struct error *error)
{
    redisReply *reply = redis_ask(connection, command, error);
    bool succeeded = reply;
    *integer = reply ? reply->integer : 0;
    freeReplyObject(reply);
    return succeeded;
}

redisReply *redis_ask_line(struct redis_connection *connection, struct error *error,
                           const char *format, ...)
{
    char line[1024], *rest;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    struct redis_command command = {0};
    for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        command_add_bytes(&command, word, strlen(word));
    return redis_ask(connection, &command, error);
}

void redis_connection_release(struct redis_connection *connection)
{
    disconnect(connection);
    redis_url_release(&connection->url);
}

const char *reply_text(const redisReply *list, size_t place)
{
    return place < list->elements && list->element[place]->str ? list->element[place]->str : "";
}
