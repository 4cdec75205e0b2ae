#include "analysis/incident/search.h"

#include "analysis/incident/flood.h"
#include "analysis/incident/locate.h"
#include "analysis/incident/sweep.h"

/* A group with less than this share of every floor is not worth remembering. */
#define NOTEWORTHY 0.05

/* Bounds the work that forged traffic can cause. */
#define SUBJECTS_PER_GROUP_MAX 300

/* The heavier subjects come first, and each noteworthy host is a group of its own too. */
#define SMALL_IN_A_ROW_MAX 8

static bool reaches_any(const double amounts[AMOUNTS], const double limits[AMOUNTS])
{
    for (enum amount amount = 0; amount < AMOUNTS; amount++)
        if (amounts[amount] >= limits[amount])
            return true;
    return false;
}

static bool is_noteworthy(struct clue_list clues, enum side side, const double amounts[AMOUNTS],
                          const double floors[AMOUNTS])
{
    /* On a busy link any single entry stands for many flows. */
    if (clues.count > 2 && amounts[AMOUNT_FLOWS] >= NOTEWORTHY * floors[AMOUNT_FLOWS])
        return true;
    if (side == AS_SOURCE)
        return (clues.count > 2 && amounts[AMOUNT_PACKETS] >= 32) ||
               __builtin_popcountll(clue_syn_ports(clues.clues[0]) |
                                    clue_syn_ports(clues.clues[clues.count > 1])) > 4;
    return amounts[AMOUNT_PACKETS] >= NOTEWORTHY * floors[AMOUNT_PACKETS] ||
           amounts[AMOUNT_BYTES] >= NOTEWORTHY * floors[AMOUNT_BYTES];
}

static void add_groups(struct groups *groups, const struct criteria *criteria, enum side side,
                       bool is_ipv6)
{
    struct clue_list rest[GROUP_LEVELS] = {
        evidence_within(criteria->evidence, side, &(struct prefix){.is_ipv6 = is_ipv6})};

    for (unsigned level = 0; level > 0 || rest[0].count;) {
        if (rest[level].count == 0) {
            level--;
            continue;
        }
        unsigned length = group_length(is_ipv6, level);
        struct clue_list clues = clues_first_group(rest[level], side, length);
        rest[level] = clues_after(rest[level], clues.count);

        double amounts[AMOUNTS] = {0};
        for (size_t i = 0; i < clues.count; i++)
#pragma GCC unroll 3
            for (enum amount amount = 0; amount < AMOUNTS; amount++)
                amounts[amount] += clues.clues[i]->amounts[amount];
        if (!is_noteworthy(clues, side, amounts, criteria->floors[side]))
            continue;
        groups->items = grow(groups->items, groups->count, sizeof *groups->items);
        groups->items[groups->count++] =
            (struct group){clue_prefix(clues.clues[0], side, length), side, clues,
                           reaches_any(amounts, criteria->floors[side])};
        if (level + 1 < GROUP_LEVELS)
            rest[++level] = clues;
    }
}

void groups_find(struct groups *groups, const struct criteria *criteria)
{
    groups->count = 0;
    for (enum side side = 0; side < SIDES; side++) {
        add_groups(groups, criteria, side, false);
        add_groups(groups, criteria, side, true);
    }
}

bool groups_have_busy_target(const struct groups *groups)
{
    for (const struct group *group = groups->items; group < groups->items + groups->count; group++)
        if (group->side == AS_DESTINATION && group->reaches_floor &&
            prefix_is_host(&group->address))
            return true;
    return false;
}

bool groups_are_one_way(const struct groups *groups, const struct evidence *evidence,
                        bool was_one_way)
{
    double balance = 0;
    for (const struct group *group = groups->items; group < groups->items + groups->count;
         group++) {
        if (!prefix_is_host(&group->address))
            continue;
        double completed =
            clues_total(group->clues, ONLY(CLASS_COMPLETED), false).amounts[AMOUNT_FLOWS];
        balance +=
            evidence_within(evidence, !group->side, &group->address).count ? -completed : completed;
    }
    return balance == 0 ? was_one_way : balance > 0;
}

static void pass_over(struct clue_list clues, unsigned classes, bool is_passed_over)
{
    for (size_t i = 0; i < clues.count; i++)
        if (classes & ONLY(clues.clues[i]->traffic_class))
            clues.clues[i]->is_passed_over = is_passed_over;
}

/* A resolver that is as busy as ever must not widen the prefix of a flood next to it. */
static void pass_over_usual_hosts(const struct criteria *criteria, const struct groups *groups,
                                  const struct group *network, enum traffic_class traffic_class,
                                  enum amount amount)
{
    for (const struct group *host = network + 1;
         criteria->usual && host < groups->items + groups->count && host->side == network->side &&
         prefix_contains(&network->address, &host->address);
         host++) {
        double usual[AMOUNTS];
        if (!prefix_is_host(&host->address))
            continue;
        usual_of(criteria->usual, (struct usual_key){host->side, traffic_class, host->address},
                 usual);
        if (clues_total(host->clues, ONLY(traffic_class), true).amounts[amount] <
            lesser_factor(criteria) * usual[amount])
            pass_over(host->clues, ONLY(traffic_class), true);
    }
}

struct search {
    const struct criteria *criteria;
    const struct groups *groups;
    bool lenient;
    struct finder *finder;
};

/* Afterwards its clues are no longer free. Returns whether it is over a floor and its usual. */
static bool examine(const struct search *search, struct usual_key key)
{
    const struct criteria *criteria = search->criteria;
    struct suspect suspect = suspect_of(criteria, key);
    enum amount excess = find_excess(criteria, key, &suspect.total, suspect.usual);

    if (excess != AMOUNTS && (key.side == AS_SOURCE ? is_sweep(criteria, &suspect, search->lenient)
                                                    : is_flood(criteria, &suspect, excess)))
        search->finder->found(search->finder,
                              key.side == AS_SOURCE ? INCIDENT_SWEEP : INCIDENT_FLOOD, &suspect);
    pass_over(suspect.clues, ONLY(key.traffic_class), true);
    free(suspect.clues.clues);
    return excess != AMOUNTS;
}

static void search_group(const struct search *search, const struct group *group,
                         enum traffic_class traffic_class)
{
    const struct criteria *criteria = search->criteria;
    struct usual_key key = {group->side, traffic_class, group->address};

    for (int round = 0, small = 0; round < SUBJECTS_PER_GROUP_MAX && small < SMALL_IN_A_ROW_MAX;
         round++) {
        struct suspect all = suspect_among(criteria, key, group->clues);
        enum amount excess = find_excess(criteria, key, &all.total, all.usual);
        if (excess != AMOUNTS && round == 0) {
            pass_over_usual_hosts(criteria, search->groups, group, traffic_class, excess);
        } else if (excess != AMOUNTS) {
            struct prefix subject = locate_subject(all.clues, group->side, group->address.length,
                                                   excess, criteria->floors[group->side][excess]);
            if (subject.is_ipv6 && !prefix_is_host(&subject) && group->side == AS_SOURCE)
                subject = prefix_of(subject.bytes, true, MIN(subject.length, 64));
            small = examine(search, (struct usual_key){group->side, traffic_class, subject})
                        ? 0
                        : small + 1;
        }
        free(all.clues.clues);
        if (excess == AMOUNTS)
            break;
    }
    pass_over(group->clues, ONLY(traffic_class), false);
}

/* A quick test that any suspect with an excess passes. */
static bool may_have_excess(const struct criteria *criteria, struct usual_key key,
                            const double amounts[AMOUNTS])
{
    const double *floors = criteria->floors[key.side];
    if (!reaches_any(amounts, floors))
        return false;

    double limits[AMOUNTS] = {0};
    if (criteria->usual)
        usual_of(criteria->usual, key, limits);
    for (enum amount amount = 0; amount < AMOUNTS; amount++)
        limits[amount] = MAX(floors[amount], criteria->factor * limits[amount]);
    return reaches_any(amounts, limits);
}

static void search_side(const struct search *search, enum side side, unsigned classes)
{
    const struct groups *groups = search->groups;

    for (const struct group *group = groups->items; group < groups->items + groups->count;
         group++) {
        if (group->side != side || !group->reaches_floor)
            continue;
        double amounts[CLASSES][AMOUNTS];
        clues_sum_unowned(group->clues, amounts);
        for (enum traffic_class traffic_class = FIRST_SUSPECT_CLASS; traffic_class < CLASSES;
             traffic_class++)
            if (classes & ONLY(traffic_class) &&
                may_have_excess(search->criteria,
                                (struct usual_key){side, traffic_class, group->address},
                                amounts[traffic_class]))
                search_group(search, group, traffic_class);
    }
}

void search_sweeps(const struct criteria *criteria, const struct groups *groups, bool lenient,
                   struct finder *finder)
{
    search_side(&(struct search){criteria, groups, lenient, finder}, AS_SOURCE,
                sweep_classes(criteria));
}

void search_floods(const struct criteria *criteria, const struct groups *groups,
                   struct finder *finder)
{
    search_side(&(struct search){criteria, groups, false, finder}, AS_DESTINATION, ~0U);
}
