/* Looking through a block's free clues for attacks that are not known yet. */
#ifndef ANALYSIS_INCIDENT_SEARCH_H
#define ANALYSIS_INCIDENT_SEARCH_H

#include "analysis/incident/incident.h"
#include "analysis/incident/suspect.h"

/* Whoever searches embeds this struct as its first member. */
struct finder {
    /* Gives the suspect's clues an owner. */
    void (*found)(struct finder *finder, enum incident_kind kind, const struct suspect *suspect);
};

/* The hosts and networks of a block that have enough of anything to matter. It starts zeroed. */
struct groups {
    struct group {
        struct prefix address;
        enum side side;
        struct clue_list clues;
        bool reaches_floor; /* with all its clues together */
    } * items;              /* each network before what is in it */
    size_t count;
};

void groups_find(struct groups *groups, const struct criteria *criteria);

/* Whether any one destination reaches a floor. */
bool groups_have_busy_target(const struct groups *groups);

/* Whether the busiest hosts of TCP show no traffic the other way. With none, `was_one_way`. */
bool groups_are_one_way(const struct groups *groups, const struct evidence *evidence,
                        bool was_one_way);

/* is_sweep says what `lenient` is. */
void search_sweeps(const struct criteria *criteria, const struct groups *groups, bool lenient,
                   struct finder *finder);
void search_floods(const struct criteria *criteria, const struct groups *groups,
                   struct finder *finder);

#endif
