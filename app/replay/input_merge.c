#include "replay/input_merge.h"

/* Each open input holds a chunk, so with many of them the chunks are smaller. */
#define CHUNK_BUDGET (32 * MIB)

/* Each file that is being read keeps a part or two open, and only a few can be. */
#define CHECKED_OUT_MAX 4

struct input_merge {
    struct inputs *inputs;
    struct period period;
    struct input **heap; /* the unfinished inputs, the earliest first */
    size_t count;
    size_t opened;
    size_t checked_out;
    struct chunk *spares[CHECKED_OUT_MAX]; /* a new chunk costs a page fault for each page */
    size_t spare_count;
    bool has_pipe;
    uint64_t bytes_read, bytes_in_all;
};

static bool comes_before(const struct input *input, const struct input *other)
{
    return input->time != other->time ? input->time < other->time : input < other;
}

/* The earlier child of a place in the heap, or 0 if it has none. */
static size_t earlier_child(const struct input_merge *merge, size_t parent)
{
    size_t child = 2 * parent + 1;
    if (child >= merge->count)
        return 0;
    return child +
           (child + 1 < merge->count && comes_before(merge->heap[child + 1], merge->heap[child]));
}

static void sift_down(struct input_merge *merge, size_t place)
{
    struct input *input = merge->heap[place];
    for (size_t child;
         (child = earlier_child(merge, place)) && comes_before(merge->heap[child], input);
         place = child)
        merge->heap[place] = merge->heap[child];
    merge->heap[place] = input;
}

static void push(struct input_merge *merge, struct input *input)
{
    size_t place = merge->count++;
    for (; place > 0 && comes_before(input, merge->heap[(place - 1) / 2]); place = (place - 1) / 2)
        merge->heap[place] = merge->heap[(place - 1) / 2];
    merge->heap[place] = input;
}

struct input_merge *input_merge_new(struct inputs *inputs, struct period period)
{
    struct input_merge *merge = must(calloc(1, sizeof *merge));
    merge->inputs = inputs;
    merge->period = period;
    merge->heap = must(calloc(inputs->count + 1, sizeof(struct input *)));
    for (size_t i = 0; i < inputs->count; i++) {
        push(merge, &inputs->items[i]);
        merge->bytes_in_all += inputs->items[i].size;
        merge->opened += inputs->items[i].capture != NULL;
    }
    merge->has_pipe = merge->opened > 0; /* files are closed at first */
    return merge;
}

void input_merge_free(struct input_merge *merge)
{
    while (merge->spare_count > 0)
        chunk_free(merge->spares[--merge->spare_count]);
    free(merge->heap);
    free(merge);
}

static void drop_first(struct input_merge *merge)
{
    merge->heap[0] = merge->heap[--merge->count];
    sift_down(merge, 0);
}

static size_t chunk_size(const struct input_merge *merge, const struct capture *capture)
{
    if (capture->bytes_parsed == 0)
        return FIRST_CHUNK_SIZE;
    return MIN(MAX(CHUNK_BUDGET / merge->opened, FIRST_CHUNK_SIZE), CHUNK_SIZE);
}

static struct chunk *take_spare(struct input_merge *merge)
{
    return merge->spare_count > 0 ? merge->spares[--merge->spare_count] : chunk_new();
}

static void keep_as_spare(struct input_merge *merge, struct chunk *chunk)
{
    if (chunk && merge->spare_count < LENGTH(merge->spares))
        merge->spares[merge->spare_count++] = chunk;
    else
        chunk_free(chunk);
}

static void prepare_read(struct input_merge *merge, struct input *input, struct chunk **own)
{
    input->chunk = *own ? *own : take_spare(merge);
    input->read_size = chunk_size(merge, input->capture);
    *own = NULL;
}

static void note_bytes_read(struct input_merge *merge, struct input *input)
{
    merge->bytes_read += input->capture->bytes_read - input->bytes_read;
    input->bytes_read = input->capture->bytes_read;
}

/* Gives the input its next chunk. Returns false if it has no more. */
static bool refill(struct input_merge *merge, struct input *input, struct chunk **own)
{
    if (!input->capture) {
        if (!input_open(merge->inputs, input))
            return false;
        merge->opened++;
    }
    if (capture_has_ended(input->capture)) {
        /* Without a pipe, which file ends first depends on the threads, so its notices wait. */
        if (merge->has_pipe)
            input_finish(merge->inputs, input);
        merge->opened--;
        return false;
    }
    prepare_read(merge, input, own);
    input_read(input);
    note_bytes_read(merge, input);
    return true;
}

struct input *input_merge_check_out(struct input_merge *merge, struct chunk **own)
{
    if (merge->has_pipe || merge->count < 2 || merge->checked_out == CHECKED_OUT_MAX)
        return NULL;
    struct input *input = merge->heap[0];
    const struct capture *capture = input->capture;
    if (input->chunk || !capture || !capture->codec || capture_has_ended(capture))
        return NULL;
    prepare_read(merge, input, own);
    drop_first(merge);
    merge->checked_out++;
    return input;
}

void input_merge_check_in(struct input_merge *merge, struct input *input)
{
    note_bytes_read(merge, input);
    push(merge, input);
    merge->checked_out--;
}

bool input_merge_has_ended(const struct input_merge *merge)
{
    return merge->count + merge->checked_out == 0;
}

void input_merge_finish(struct input_merge *merge)
{
    for (size_t i = 0; i < merge->inputs->count; i++) {
        struct input *input = &merge->inputs->items[i];
        if (input->capture && capture_has_ended(input->capture) && !input->chunk)
            input_finish(merge->inputs, input);
    }
}

/*
 * Moves past the input's frames until one is at or after `until`, and notes that time. The next few
 * frames must be that late too, or one wrong timestamp would hold back the rest of its file.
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

bool input_merge_next(struct input_merge *merge, struct chunk **own, struct slice *slice)
{
    while (merge->count > 0 && !merge->heap[0]->chunk && !refill(merge, merge->heap[0], own))
        drop_first(merge);
    if (merge->count == 0)
        return false;

    struct input *input = merge->heap[0];
    struct chunk *chunk = input->chunk;
    size_t first = input->next_frame, second = earlier_child(merge, 0);
    nanos others_from = second ? merge->heap[second]->time : NEVER;
    advance_until(input,
                  others_from == NEVER ? NEVER : period_around(merge->period, others_from).end);

    *slice = (struct slice){
        .frames = chunk->frames + first,
        .count = input->next_frame - first,
        .earliest = chunk->earliest,
        .latest = chunk->latest,
        .ends_chunk = input->next_frame == chunk->count,
        .is_whole_chunk = input->next_frame - first == chunk->count,
        .is_from_pipe = input->capture->stream && stream_is_pipe(input->capture->stream),
        .is_underfilled = chunk->is_underfilled,
        .is_mid_packet = input->capture->carried > 0,
        .others_from = others_from,
    };
    if (slice->ends_chunk) {
        keep_as_spare(merge, *own);
        *own = chunk;
        input->chunk = NULL;
    } else {
        sift_down(merge, 0);
    }
    return true;
}

struct stream *input_merge_next_stream(const struct input_merge *merge)
{
    const struct capture *capture = merge->count ? merge->heap[0]->capture : NULL;
    if (!capture || capture_has_ended(capture) || chunk_size(merge, capture) != CHUNK_SIZE)
        return NULL;
    return stream_can_peek(capture->stream) ? capture->stream : NULL;
}

uint64_t input_merge_bytes_read(const struct input_merge *merge)
{
    return merge->bytes_read;
}

uint64_t input_merge_bytes_in_all(const struct input_merge *merge)
{
    return merge->bytes_in_all;
}
