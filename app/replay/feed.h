/*
 * The frames of all inputs, interleaved by time to within an interval. The order follows from the
 * inputs alone. One thread at a time uses a feed.
 */
#ifndef REPLAY_FEED_H
#define REPLAY_FEED_H

#include "replay/inputs.h"

/* Consecutive frames of one input; perhaps none, if it is a pipe that has stalled. */
struct slice {
    const struct frame *frames;
    size_t count;
    bool ends_chunk;
    bool is_whole_chunk;
    nanos earliest, latest; /* in the chunk */

    bool is_from_pipe;
    bool is_starved;    /* the pipe is slower than its reader */
    bool is_mid_record; /* its writer holds back the rest of a record */
    nanos others_from;  /* where the other inputs are in time, or NEVER */
};

struct feed;

/* The inputs outlive the feed. */
struct feed *feed_new(struct inputs *inputs, nanos interval);
void feed_free(struct feed *feed);

/*
 * Returns false at the end. `*own` is the caller's chunk, or NULL; the feed may take it to read
 * into. A slice lasts until the next call, unless it ends its chunk: then the chunk is the
 * caller's, in `*own`, and the frames can be counted while other threads use the feed.
 */
bool feed_next(struct feed *feed, struct chunk **own, struct slice *slice);

/* The stream whose next chunks are likely to be wanted and can be read ahead, or NULL. */
struct stream *feed_forecast(const struct feed *feed);

/* Bytes of files read so far, and in all. */
uint64_t feed_bytes_read(const struct feed *feed);
uint64_t feed_bytes_in_all(const struct feed *feed);

#endif
