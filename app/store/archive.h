/* Stored intervals, as a query reads them: a history file or a Redis. */
#ifndef STORE_ARCHIVE_H
#define STORE_ARCHIVE_H

#include "store/group.h"
#include "store/identity.h"

/* A reader embeds this struct as its first member. An interval is where its start is. */
struct archive {
    const char *name;         /* never with a password */
    struct identity identity; /* its fingerprint is "" if nothing was ever stored */
    unsigned precision;       /* the highest stored */
    struct strings sensors;   /* those of the wanted ones that it has, where it can tell */
    bool is_damaged;          /* it has said how; what could be read still counts */

    /* The earliest start of an interval that begins before `time` and ends after it, or `time`. */
    nanos (*reach_back)(struct archive *archive, nanos time);
    /* The first start at or after `from`, or NEVER. */
    nanos (*next_start)(struct archive *archive, nanos from);
    /* Adds the intervals that start in [from, to). */
    void (*read)(struct archive *archive, nanos from, nanos to, struct group *group);
    void (*close)(struct archive *archive);
};

/* Says it the first time only. */
static inline void archive_note_damage(struct archive *archive, const char *what)
{
    if (!archive->is_damaged)
        say("%s: %s; the results cover the rest", archive->name, what);
    archive->is_damaged = true;
}

#endif
