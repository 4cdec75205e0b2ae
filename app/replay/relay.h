/*
 * Threads take turns at the feed, in the order in which they queued. While one waits, it reads the
 * chunk that it expects its turn to need. So the copying from the page cache runs in parallel, and
 * yet no result depends on a guess: a wrong one is only read again.
 */
#ifndef REPLAY_RELAY_H
#define REPLAY_RELAY_H

#include "replay/capture.h"

struct relay;

struct relay *relay_new(unsigned threads);
void relay_free(struct relay *relay);

/* Returns when it is the caller's turn. It may have read ahead into the chunk, if there is one. */
void relay_take_turn(struct relay *relay, struct chunk *chunk);

/* Ends the turn. Each of the following ones is expected to read a chunk of `forecast`, or NULL. */
void relay_pass_turn(struct relay *relay, struct stream *forecast);

#endif
