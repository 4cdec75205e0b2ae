/*
 * A host's or network's traffic of one class, which may be an attack. Much of it is not enough: it
 * has to be new, and the host's other traffic must not explain it.
 */
#ifndef ANALYSIS_INCIDENT_SUSPECT_H
#define ANALYSIS_INCIDENT_SUSPECT_H

#include "analysis/incident/usual.h"

/* What a block is judged by. */
struct criteria {
    const struct evidence *evidence;
    const struct usual *usual; /* NULL without a past to go by */
    bool is_cold;              /* there is no past, or the whole link is far busier than in it */
    bool is_one_way;           /* the link does not show replies, so their lack proves nothing */
    bool is_hour;              /* it is not a block, but the SYNs of the last hour */
    double factor;
    double blocks; /* how long it is; a little more than 1 where rows do not add up to that */
    double floors[SIDES][AMOUNTS]; /* in this block; a source has one of flows alone */
};

/* Halfway from the usual to an incident. */
static inline double lesser_factor(const struct criteria *criteria)
{
    return (1 + criteria->factor) / 2;
}

struct suspect {
    struct usual_key key;
    struct clue_list clues; /* those of its class that are free */
    struct total total;
    double usual[AMOUNTS];
};

/* The caller frees the suspect's list of clues. The second is given all those of its address. */
struct suspect suspect_of(const struct criteria *criteria, struct usual_key key);
struct suspect suspect_among(const struct criteria *criteria, struct usual_key key,
                             struct clue_list all);

/* The amount by which a total is over its floor and its usual level, or AMOUNTS. */
enum amount find_excess(const struct criteria *criteria, struct usual_key key,
                        const struct total *total, const double usual[AMOUNTS]);

/* "Most" goes by the amount. */
struct service service_of_clues(const struct evidence *evidence, struct clue_list clues,
                                enum amount amount);

/* The suspect's traffic of other classes, in the opposite direction. */
double other_way(const struct criteria *criteria, const struct suspect *suspect, unsigned classes,
                 enum amount amount);

/* The datagrams of the same service in the other direction. */
struct total datagram_replies(const struct criteria *criteria, const struct suspect *suspect,
                              const struct service *service);

/* Whether it sends its SYNs again, as a client does. Forgers and scanners send each once. */
bool is_retrying(const struct suspect *suspect);

/* Some connections of every crowd fail, and all of them do when a server or an uplink is down. */
bool are_failed_connections(const struct criteria *criteria, const struct suspect *suspect,
                            const struct service *service, enum amount amount);

/* For ACKs, SYN-ACKs and resets: whether it has, or lately had, the connections to go with them. */
bool are_parts_of_connections(const struct criteria *criteria, const struct suspect *suspect,
                              enum amount amount);

#endif
