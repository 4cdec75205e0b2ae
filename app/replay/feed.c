#include "replay/feed.h"

/* Each open input holds a chunk, so with many of them the chunks are smaller. */
#define CHUNK_BUDGET (32 * MIB)

struct feed {
    struct inputs *inputs;
    nanos interval;
    struct input **heap; /* the unfinished inputs, the earliest first */
    size_t count;
    size_t opened;
    uint64_t bytes_read, bytes_in_all;
};

static bool comes_before(const struct input *input, const struct input *other)
{
    return input->time != other->time ? input->time < other->time : input < other;
}

/* The earlier child of a place in the heap, or 0 if it has none. */
static size_t earlier_child(const struct feed *feed, size_t parent)
{
    size_t child = 2 * parent + 1;
    if (child >= feed->count)
        return 0;
    return child +
           (child + 1 < feed->count && comes_before(feed->heap[child + 1], feed->heap[child]));
}

static void sift_down(struct feed *feed, size_t place)
{
    struct input *input = feed->heap[place];
    for (size_t child;
         (child = earlier_child(feed, place)) && comes_before(feed->heap[child], input);
         place = child)
        feed->heap[place] = feed->heap[child];
    feed->heap[place] = input;
}

struct feed *feed_new(struct inputs *inputs, nanos interval)
{
    struct feed *feed = must(calloc(1, sizeof *feed));
    feed->inputs = inputs;
    feed->interval = interval;
    feed->count = inputs->count;
    feed->heap = must(calloc(inputs->count + 1, sizeof(struct input *)));
    for (size_t i = inputs->count; i-- > 0;) {
        feed->heap[i] = &inputs->items[i];
        feed->bytes_in_all += inputs->items[i].size;
        feed->opened += inputs->items[i].capture != NULL;
        sift_down(feed, i);
    }
    return feed;
}

void feed_free(struct feed *feed)
{
    free(feed->heap);
    free(feed);
}

static void drop_first(struct feed *feed)
{
    feed->heap[0] = feed->heap[--feed->count];
    sift_down(feed, 0);
}

static size_t chunk_size(const struct feed *feed, const struct capture *capture)
{
    if (capture->record_offset == 0)
        return FIRST_CHUNK_SIZE;
    return MIN(MAX(CHUNK_BUDGET / feed->opened, FIRST_CHUNK_SIZE), CHUNK_SIZE);
}

/* Gives the input its next chunk. Returns false if it has no more. */
static bool refill(struct feed *feed, struct input *input, struct chunk **own)
{
    if (!input->capture) {
        if (!input_open(feed->inputs, input))
            return false;
        feed->opened++;
    }
    struct capture *capture = input->capture;
    if (capture_has_ended(capture)) {
        input_finish(feed->inputs, input);
        feed->opened--;
        return false;
    }

    input->chunk = *own ? *own : chunk_new();
    input->next_frame = 0;
    *own = NULL;
    feed->bytes_read -= capture->bytes_read;
    capture_read(capture, input->chunk, chunk_size(feed, capture));
    feed->bytes_read += capture->bytes_read;
    return true;
}

/*
 * Moves past the input's frames up to the first that belongs after `until`, and notes that time.
 * A frame belongs there only if those after it agree; else one stray timestamp would hold back
 * the rest of its file.
 */
static void advance_until(struct input *input, nanos until)
{
    const struct chunk *chunk = input->chunk;
    size_t next = chunk->latest < until ? chunk->count : input->next_frame;

    for (; next < chunk->count; next++) {
        if (chunk->frames[next].time < until)
            continue;
        nanos time = earliest_ahead(chunk->frames + next, chunk->count - next);
        bool is_unconfirmed = next + 1 == chunk->count && !capture_has_ended(input->capture);
        if (time >= until && !is_unconfirmed) {
            input->time = time;
            break;
        }
    }
    input->next_frame = next;
}

bool feed_next(struct feed *feed, struct chunk **own, struct slice *slice)
{
    while (feed->count > 0 && !feed->heap[0]->chunk && !refill(feed, feed->heap[0], own))
        drop_first(feed);
    if (feed->count == 0)
        return false;

    struct input *input = feed->heap[0];
    struct chunk *chunk = input->chunk;
    size_t first = input->next_frame, runner_up = earlier_child(feed, 0);
    nanos others_from = runner_up ? feed->heap[runner_up]->time : NEVER;
    advance_until(input, others_from == NEVER
                             ? NEVER
                             : align_down(others_from, feed->interval) + feed->interval);

    *slice = (struct slice){
        .frames = chunk->frames + first,
        .count = input->next_frame - first,
        .earliest = chunk->earliest,
        .latest = chunk->latest,
        .ends_chunk = input->next_frame == chunk->count,
        .is_whole_chunk = input->next_frame - first == chunk->count,
        .is_from_pipe = input->capture->stream && stream_is_pipe(input->capture->stream),
        .is_starved = chunk->is_starved,
        .is_mid_record = input->capture->carried > 0,
        .others_from = others_from,
    };
    if (slice->ends_chunk) {
        chunk_free(*own);
        *own = chunk;
        input->chunk = NULL;
    } else {
        sift_down(feed, 0);
    }
    return true;
}

struct stream *feed_forecast(const struct feed *feed)
{
    const struct capture *capture = feed->count ? feed->heap[0]->capture : NULL;
    if (!capture || capture_has_ended(capture) || chunk_size(feed, capture) != CHUNK_SIZE)
        return NULL;
    return stream_can_peek(capture->stream) ? capture->stream : NULL;
}

uint64_t feed_bytes_read(const struct feed *feed)
{
    return feed->bytes_read;
}

uint64_t feed_bytes_in_all(const struct feed *feed)
{
    return feed->bytes_in_all;
}
