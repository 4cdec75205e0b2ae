/*
 * Walking the records of pcap and pcapng in memory. A record is only ever found by the length of
 * the one before it: payloads can hold records too, and a miscounted flow cannot be taken back.
 */
#ifndef REPLAY_FORMAT_H
#define REPLAY_FORMAT_H

#include <stddef.h>

#include "base/basics.h"
#include "base/bytes.h"
#include "packet/frame.h"

#define RECORD_SIZE_MIN 16         /* of a record that holds a packet */
#define RECORD_SIZE_MAX (16 * MIB) /* a longer one is damage */

/* Each record's place depends on the one before, so the walk must not wait for the L2 cache. */
#define PREFETCH_DISTANCE 1024

/* How a pcapng interface's timestamps read. */
struct interface {
    uint16_t link;
    uint32_t snap_length;
    uint64_t ticks_per_second;
    int64_t offset_seconds;
    uint64_t plain_ticks; /* below this, a timestamp times `nanos_per_tick` is the time; or 0 */
    uint64_t nanos_per_tick;
};

/* What one piece of a capture passes on to the next. It starts zeroed. */
struct format {
    enum {
        FORMAT_UNREAD,
        FORMAT_PCAP,
        FORMAT_PCAPNG
    } kind;
    bool is_swapped; /* not in this machine's byte order */

    size_t record_header_size; /* pcap */
    uint32_t nanos_per_tick;
    uint32_t captured_max;
    uint16_t link;

    struct interface *interfaces; /* pcapng, in this section */
    size_t interface_count;
    nanos last_time;

    bool has_header;
    bool has_known_link;
    bool has_unknown_link; /* on a packet */
    uint16_t unknown_link;
};

struct walk {
    const uint8_t *at, *end; /* `at` stops at the first record that is incomplete or damaged */
    struct frame *frames;    /* moves past those written; needs room for the most that could fit */
    nanos earliest, latest;  /* among those */
    size_t needed;           /* the size of the incomplete record, as far as it is known */
    const char *damage;      /* or NULL */
};

void format_walk(struct format *format, struct walk *walk);
void format_release(struct format *format);

/* The rest is for pcap.c and pcapng.c. */

/* Reads the file header and returns true, or returns false if it is not all there or not pcap's. */
bool pcap_begin(struct format *format, struct walk *walk);
/* These return true if they stopped at the header of another file, as `cat` would leave it. */
bool pcap_walk(struct format *format, struct walk *walk);
bool pcapng_walk(struct format *format, struct walk *walk);

bool is_pcap_magic(const uint8_t *at);
bool is_pcapng_magic(const uint8_t *at);

static inline uint16_t load_file16(const uint8_t *at, bool is_swapped)
{
    return is_swapped ? __builtin_bswap16(load16(at)) : load16(at);
}

static inline uint32_t load_file32(const uint8_t *at, bool is_swapped)
{
    return is_swapped ? __builtin_bswap32(load32(at)) : load32(at);
}

/* Whether `size` bytes are there; if not, notes that they are needed. */
static inline bool walk_has(struct walk *walk, size_t size)
{
    if (LIKELY(size <= (size_t)(walk->end - walk->at)))
        return true;
    walk->needed = size;
    return false;
}

/* Branches, which sorted and sound captures predict, cost less here than minima and maxima. */
static inline void walk_emit(struct walk *walk, struct frame frame)
{
    *walk->frames++ = frame;
    if (UNLIKELY(frame.wire < frame.captured))
        walk->frames[-1].wire = frame.captured;
    if (LIKELY(frame.time >= walk->latest))
        walk->latest = frame.time;
    else if (frame.time < walk->earliest)
        walk->earliest = frame.time;
}

#endif
