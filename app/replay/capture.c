#include "replay/capture.h"

/* Enough for the start of any usual frame, and pages that none reaches are never touched. */
#define HEADROOM (68 * KIB)

static void reserve(struct chunk *chunk, size_t capacity)
{
    if (capacity <= chunk->capacity)
        return;
    free(chunk->buffer);
    free(chunk->frames);
    chunk->capacity = roundup(capacity, 4 * KIB);
    chunk->buffer = must(aligned_alloc(4 * KIB, chunk->capacity));
    chunk->frames = must(malloc(chunk->capacity / RECORD_SIZE_MIN * sizeof *chunk->frames));
}

struct chunk *chunk_new(void)
{
    struct chunk *chunk = allocate_aligned(sizeof *chunk);
    reserve(chunk, HEADROOM + CHUNK_SIZE);
    return chunk;
}

static void forget_read_ahead(struct chunk *chunk)
{
    stream_release(chunk->ahead_of);
    chunk->ahead_of = NULL;
}

void chunk_free(struct chunk *chunk)
{
    if (!chunk)
        return;
    forget_read_ahead(chunk);
    free(chunk->buffer);
    free(chunk->frames);
    free(chunk);
}

void chunk_read_ahead(struct chunk *chunk, struct stream *stream, uint64_t offset)
{
    forget_read_ahead(chunk);
    chunk->ahead_of = stream;
    chunk->ahead_offset = offset;
    if (!stream_peek(stream, offset, chunk->buffer + HEADROOM, CHUNK_SIZE))
        forget_read_ahead(chunk);
}

struct capture *capture_open(const char *path, struct error *error)
{
    struct stream *stream = stream_open(path, error);
    if (!stream)
        return NULL;
    struct capture *capture = must(calloc(1, sizeof *capture));
    capture->stream = stream;
    capture->codec = stream_codec(stream);
    return capture;
}

void capture_close(struct capture *capture)
{
    if (!capture)
        return;
    stream_release(capture->stream);
    format_release(&capture->format);
    free(capture->damage);
    free(capture->carry);
    free(capture);
}

/* Puts the carried bytes and new ones side by side in the chunk, for the walk. */
static void fill(struct capture *capture, struct chunk *chunk, size_t size, struct walk *walk)
{
    struct stream *stream = capture->stream;
    size_t headroom = MAX(HEADROOM, capture->carried);
    if (capture->needed > capture->carried + size)
        size = capture->needed - capture->carried;

    size_t got = size;
    if (chunk->ahead_of == stream && chunk->ahead_offset == stream_offset(stream) &&
        size == CHUNK_SIZE && headroom == HEADROOM) {
        stream_skip(stream, size);
    } else {
        reserve(chunk, headroom + size);
        got = stream_read(stream, chunk->buffer + headroom, size);
    }
    forget_read_ahead(chunk);
    chunk->is_starved = got < size && !stream_has_ended(stream);
    capture->bytes_read = stream_offset(stream);

    uint8_t *start = chunk->buffer + headroom - capture->carried;
    if (capture->carried)
        memcpy(start, capture->carry, capture->carried);
    *walk = (struct walk){.at = start, .end = start + capture->carried + got};
    walk->frames = chunk->frames;
}

static void finish(struct capture *capture, const char *damage)
{
    if (!damage)
        damage = stream_failure(capture->stream);
    if (!damage && capture->format.has_header && capture->carried)
        damage = "cut short inside a record";
    if (!damage && !capture->format.has_header)
        damage = capture->carried == 0  ? "empty, without even the header of a capture"
                 : capture->carried < 4 ? "not a pcap or pcapng capture"
                                        : "cut short inside the file header";
    capture->damage = damage ? text_of("%s", damage) : NULL;
    stream_release(capture->stream);
    capture->stream = NULL;
}

void capture_read(struct capture *capture, struct chunk *chunk, size_t size)
{
    struct walk walk;
    fill(capture, chunk, size, &walk);

    const uint8_t *start = walk.at;
    format_walk(&capture->format, &walk);
    chunk->count = (size_t)(walk.frames - chunk->frames);
    chunk->earliest = walk.earliest;
    chunk->latest = walk.latest;
    capture->record_offset += (size_t)(walk.at - start);
    capture->carried = (size_t)(walk.end - walk.at);
    capture->needed = walk.needed;

    if (walk.damage || stream_has_ended(capture->stream)) {
        finish(capture, walk.damage);
    } else if (capture->carried) {
        capture->carry = must(realloc(capture->carry, capture->carried));
        memcpy(capture->carry, walk.at, capture->carried);
    }
}
