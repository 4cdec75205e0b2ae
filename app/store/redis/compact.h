/*
 * Keeping the samples of an interval or a roll-up from growing with the fleet. Each sensor appends
 * a piece to a list, and one of them merges the pieces. So Redis needs to know nothing of how
 * samples merge.
 */
#ifndef STORE_REDIS_COMPACT_H
#define STORE_REDIS_COMPACT_H

#include "store/record.h"
#include "store/redis/connection.h"

/* In all three, `length` is the time that the samples are of. */

/* Adds a sensor's samples, thinned to what a merge would keep of them. */
void command_add_piece(struct redis_command *command, struct value samples, nanos length);

/* Adds their union to `out`. Returns false if one is damaged. */
bool merge_pieces(const redisReply *pieces, nanos length, struct buffer *out);

/* For a sensor whose piece made the list so long. A failure only leaves the list longer. */
void compact_samples(struct redis_connection *connection, const char *key, nanos length,
                     long long pieces);

#endif
