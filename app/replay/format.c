#include "replay/format.h"

static bool begin_file(struct format *format, struct walk *walk)
{
    if (!walk_has(walk, 4))
        return false;
    if (is_pcap_magic(walk->at))
        return pcap_begin(format, walk);
    if (is_pcapng_magic(walk->at)) {
        format->kind = FORMAT_PCAPNG;
        return true;
    }
    walk->damage = "not a pcap or pcapng capture";
    return false;
}

void format_walk(struct format *format, struct walk *walk)
{
    const struct frame *first = walk->frames;
    walk->earliest = NEVER;
    walk->latest = 0;
    walk->needed = 0;
    walk->damage = NULL;

    while (format->kind != FORMAT_UNREAD || begin_file(format, walk)) {
        if (!(format->kind == FORMAT_PCAP ? pcap_walk : pcapng_walk)(format, walk))
            break;
        format->kind = FORMAT_UNREAD;
    }
    if (walk->frames > first) /* walk_emit notes only the times that go back */
        walk->earliest = MIN(walk->earliest, first->time);
}

void format_release(struct format *format)
{
    free(format->interfaces);
}
