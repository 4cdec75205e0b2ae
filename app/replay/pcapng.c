/* The pcapng format: draft-ietf-opsawg-pcapng. */
#include "replay/format.h"

enum block_type {
    INTERFACE_DESCRIPTION = 1,
    OBSOLETE_PACKET = 2,
    SIMPLE_PACKET = 3,
    ENHANCED_PACKET = 6,
    SECTION_HEADER = 0x0a0d0d0a, /* the same in both byte orders */
};

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define BLOCK_SIZE_MIN 12 /* the type, and the length before and after the body */
#define INTERFACES_MAX 65536

/* The readers of a block's body return what is wrong with it, or NULL. */
struct body {
    const uint8_t *at;
    size_t size;
    bool is_swapped;
};

static uint16_t field16(struct body body, size_t offset)
{
    return load_file16(body.at + offset, body.is_swapped);
}

static uint32_t field32(struct body body, size_t offset)
{
    return load_file32(body.at + offset, body.is_swapped);
}

bool is_pcapng_magic(const uint8_t *at)
{
    return load32(at) == SECTION_HEADER;
}

static const char *read_section_header(struct format *format, struct body body)
{
    if (body.size < 16)
        return "a section header is too short";
    if (field16(body, 4) != 1)
        return "a pcapng version other than 1";
    format->has_header = true;
    format->interface_count = 0;
    return NULL;
}

/* A negative power of 10 or, with the top bit set, of 2. */
static bool set_resolution(struct interface *interface, uint8_t resolution)
{
    uint64_t ticks = 1;
    for (int power = 0; power < (resolution & 0x7f); power++)
        if (__builtin_mul_overflow(ticks, resolution & 0x80 ? 2 : 10, &ticks))
            return false;
    interface->ticks_per_second = ticks;
    interface->nanos_per_tick = SECOND % ticks == 0 ? SECOND / ticks : 0;
    return true;
}

static const char *read_interface_options(struct interface *interface, struct body body)
{
    enum {
        END = 0,
        RESOLUTION = 9,
        OFFSET = 14
    };

    for (size_t at = 8; at + 4 <= body.size && field16(body, at) != END;) {
        unsigned code = field16(body, at);
        size_t size = field16(body, at + 2);
        const uint8_t *value = body.at + at + 4;
        at += 4 + roundup(size, 4);
        if (at > body.size)
            return "an option runs past its block";
        if (code == RESOLUTION && size == 1 && !set_resolution(interface, *value))
            return "an interface has an absurd clock resolution";
        if (code == OFFSET && size == 8)
            interface->offset_seconds =
                (int64_t)(body.is_swapped ? __builtin_bswap64(load64(value)) : load64(value));
    }
    return NULL;
}

static const char *read_interface(struct format *format, struct body body)
{
    if (body.size < 8)
        return "an interface description is too short";
    if (format->interface_count == INTERFACES_MAX)
        return "a section has more than 65,536 interfaces";

    struct interface interface = {.link = field16(body, 0), .snap_length = field32(body, 4)};
    interface.link_is_known = link_is_known(interface.link);
    set_resolution(&interface, 6);
    const char *damage = read_interface_options(&interface, body);
    if (damage)
        return damage;

    format->has_known_link |= interface.link_is_known;
    format->interfaces = grow(format->interfaces, format->interface_count, sizeof interface);
    format->interfaces[format->interface_count++] = interface;
    return NULL;
}

static inline nanos time_of(const struct interface *interface, uint64_t ticks)
{
    nanos usual;
    if (interface->nanos_per_tick && !interface->offset_seconds &&
        !__builtin_mul_overflow(ticks, interface->nanos_per_tick, &usual))
        return MIN(usual, TIME_MAX);

    __int128_t time = (__int128_t)ticks * SECOND / interface->ticks_per_second +
                      (__int128_t)interface->offset_seconds * SECOND;
    return (nanos)MIN(MAX(time, 0), TIME_MAX);
}

static inline void emit(struct format *format, const struct interface *interface, struct walk *walk,
                        struct frame frame)
{
    if (!interface->link_is_known) {
        format->has_unknown_link = true;
        format->unknown_link = interface->link;
    }
    frame.link = interface->link;
    walk_emit(walk, frame);
}

/* The enhanced and the obsolete block differ only in the width of the interface's number. */
static inline const char *read_packet(struct format *format, struct walk *walk, struct body body,
                                      bool is_obsolete)
{
    const size_t header_size = 20;

    if (body.size < header_size || field32(body, 12) > body.size - header_size)
        return "a packet runs past its block";
    uint32_t number = is_obsolete ? field16(body, 0) : field32(body, 0);
    if (number >= format->interface_count)
        return "a packet is from an interface that was not described";

    const struct interface *interface = &format->interfaces[number];
    format->last_time = time_of(interface, (uint64_t)field32(body, 4) << 32 | field32(body, 8));
    emit(format, interface, walk,
         (struct frame){.data = body.at + header_size,
                        .time = format->last_time,
                        .captured = field32(body, 12),
                        .wire = field32(body, 16)});
    return NULL;
}

/* It has no timestamp, so it takes the one before it. */
static inline const char *read_simple_packet(struct format *format, struct walk *walk,
                                             struct body body)
{
    if (body.size < 4)
        return "a packet runs past its block";
    if (format->interface_count == 0)
        return "a packet is from an interface that was not described";

    const struct interface *interface = &format->interfaces[0];
    uint32_t wire = field32(body, 0), captured = MIN(wire, (uint32_t)body.size - 4);
    if (interface->snap_length)
        captured = MIN(captured, interface->snap_length);
    emit(format, interface, walk,
         (struct frame){
             .data = body.at + 4, .time = format->last_time, .captured = captured, .wire = wire});
    return NULL;
}

static inline const char *read_block(struct format *format, struct walk *walk, uint32_t type,
                                     struct body body)
{
    if (type == ENHANCED_PACKET || type == OBSOLETE_PACKET)
        return read_packet(format, walk, body, type == OBSOLETE_PACKET);
    if (type == SIMPLE_PACKET)
        return read_simple_packet(format, walk, body);
    if (type == INTERFACE_DESCRIPTION)
        return read_interface(format, body);
    return type == SECTION_HEADER ? read_section_header(format, body) : NULL;
}

static inline const char *walk_blocks(struct format *format, struct walk *walk)
{
    while (walk_has(walk, BLOCK_SIZE_MIN)) {
        const uint8_t *block = walk->at;
        if (is_pcapng_magic(block)) {
            format->is_swapped = load32(block + 8) != BYTE_ORDER_MAGIC;
            if (load_file32(block + 8, format->is_swapped) != BYTE_ORDER_MAGIC)
                return "a section header has no byte order";
        }

        bool is_swapped = format->is_swapped;
        size_t size = load_file32(block + 4, is_swapped);
        if (size < BLOCK_SIZE_MIN || size > RECORD_SIZE_MAX || size % 4 != 0)
            return "a block has an absurd length";
        if (!walk_has(walk, size))
            break;
        if (load32(block + size - 4) != load32(block + 4))
            return "a block's two lengths differ";

        struct body body = {block + 8, size - BLOCK_SIZE_MIN, is_swapped};
        const char *damage = read_block(format, walk, load_file32(block, is_swapped), body);
        if (damage)
            return damage;
        walk->at += size;
    }
    return NULL;
}

bool pcapng_walk(struct format *format, struct walk *shared_walk)
{
    struct walk walk = *shared_walk; /* a copy stays in registers */
    walk.damage = walk_blocks(format, &walk);
    bool is_another_file = walk.damage && is_pcap_magic(walk.at);
    if (is_another_file)
        walk.damage = NULL;
    *shared_walk = walk;
    return is_another_file;
}
