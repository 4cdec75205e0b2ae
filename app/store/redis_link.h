/* A connection that comes back by itself, and follows a cluster to the node that has our keys. */
#ifndef STORE_REDIS_LINK_H
#define STORE_REDIS_LINK_H

#include <hiredis/hiredis.h>

#include "base/basics.h"
#include "store/redis_url.h"

/* It starts zeroed but for the URL, which it takes over. */
struct redis_link {
    struct redis_url url;
    redisContext *context;
    redisReply *reply;
    bool was_denied; /* the last failure was the login's, so trying again will not help */
};

/* A command being put together. It starts zeroed. */
struct redis_command {
    int count;
    const char *words[24];
    size_t sizes[24];
    struct strings texts;
};

/* The bytes are not copied. */
void command_add_bytes(struct redis_command *command, const void *bytes, size_t size);
PRINTF_LIKE(2) void command_add(struct redis_command *command, const char *format, ...);

/* Sends and releases the command. The reply lasts until the next; NULL for any kind of error. */
redisReply *redis_ask(struct redis_link *link, struct redis_command *command, struct error *error);

void redis_link_release(struct redis_link *link);

#endif
