#include "analysis/incident/locate.h"

#include <math.h>

#define NEARLY_ALL 0.9

/* What lies alone in so many more bits of address space is a cluster, apart from the rest. */
#define GAP_BITS 3
#define WIDE_GAP_BITS 6

/* The way down the tree of addresses, always into the heavier half. */
struct path {
    double amounts[129]; /* by the length of the prefix */
    const struct clue *leaf;
    unsigned bits;
};

static void descend(struct clue_list clues, enum side side, unsigned length, enum amount amount,
                    struct path *path)
{
    double *before = must(malloc((clues.count + 1) * sizeof *before)); /* the sum up to each clue */
    before[0] = 0;
    for (size_t i = 0; i < clues.count; i++)
        before[i + 1] = before[i] + clues.clues[i]->amounts[amount];

    size_t first = 0, end = clues.count;
    path->bits = address_bits(clues.clues[0]->is_ipv6);
    for (; length < path->bits; length++) {
        struct clue_list rest = {clues.clues + first, end - first};
        wide_address last_of_lower =
            (rest.clues[0]->ends[side] & ~host_bits(length)) | host_bits(length + 1);
        size_t middle = first + clues_count_up_to(rest, side, last_of_lower);
        path->amounts[length] = before[end] - before[first];
        if (before[end] - before[middle] > before[middle] - before[first] || middle == first)
            first = middle;
        else
            end = middle;
    }
    path->amounts[length] = before[end] - before[first];
    path->leaf = clues.clues[first];
    free(before);
}

/* The greatest length at which the path still has nearly all that it has at `length`. */
static unsigned plateau_end(const struct path *path, unsigned length)
{
    unsigned end = length;
    while (end < path->bits && path->amounts[end + 1] >= NEARLY_ALL * path->amounts[length])
        end++;
    return end;
}

/* The length of a cluster further down that could be a target by itself, or 0. */
static unsigned find_cluster(const struct path *path, unsigned length, double floor)
{
    for (unsigned start = length + 1; start <= path->bits; start++) {
        unsigned end = plateau_end(path, start);
        double share = path->amounts[end] / path->amounts[length];
        if (path->amounts[end] < floor)
            return 0;
        if (end - start >= (share >= 1.0 / 16 ? GAP_BITS : WIDE_GAP_BITS) ||
            (end == path->bits && share >= 0.2))
            return end;
    }
    return 0;
}

/*
 * Whether the network's traffic is that of a few hosts among bystanders. A carpet may skip unused
 * addresses, but a network is a source only if nearly all of it is.
 */
static bool is_of_few_hosts(struct clue_list clues, enum side side, const struct prefix *network,
                            enum amount amount, double floor)
{
    double hosts = 0, draws = 0, sum = 0;
    const struct clue *last = NULL;
    clues = clues_within(clues, side, network);
    for (size_t i = 0; i < clues.count; i++) {
        const struct clue *clue = clues.clues[i];
        if (clue->amounts[amount] == 0)
            continue;
        hosts += !last || last->ends[side] != clue->ends[side];
        draws++;
        sum += clue->amounts[amount];
        last = clue;
    }
    double size = ldexp(1, (int)free_bits(network));
    double hosts_if_even = -size * expm1(-draws / size);
    if (side == AS_SOURCE || hosts < 8)
        return hosts < 0.75 * hosts_if_even;
    return hosts < hosts_if_even / 8 && sum >= hosts * floor / 2;
}

struct prefix locate_subject(struct clue_list clues, enum side side, unsigned length,
                             enum amount amount, double floor)
{
    struct path path = {0};
    descend(clues, side, length, amount, &path);
    length = plateau_end(&path, length);

    /* A cluster has to be over the floor beyond doubt, as a whole group has. */
    struct total total = clues_total(clues, ~0U, false);
    double grain = total.variances[amount] / total.amounts[amount];
    for (unsigned cluster; (cluster = find_cluster(&path, length, fmax(floor, 20 * grain)));)
        length = cluster;

    struct prefix subject = clue_prefix(path.leaf, side, length);
    if (free_bits(&subject) && is_of_few_hosts(clues, side, &subject, amount, floor))
        return clue_prefix(path.leaf, side, path.bits);
    return subject;
}

static unsigned common_length(wide_address one, wide_address other)
{
    uint64_t high = (uint64_t)((one ^ other) >> 64), low = (uint64_t)(one ^ other);
    return (unsigned)(high ? __builtin_clzll(high) : low ? 64 + __builtin_clzll(low) : 128);
}

/* Any clue inside the prefix leads to it. One that is outside shows the way to one nearer. */
struct prefix locate_peer(struct clue_list clues, enum side side, enum amount amount)
{
    const unsigned bits = address_bits(clues.clues[0]->is_ipv6);

    for (const struct clue *guide = clues.clues[0];;) {
        struct branch { /* the clues that have just so many bits in common with the guide */
            double amount;
            size_t member;
        } branches[129] = {0};
        double all = 0;
        for (size_t i = 0; i < clues.count; i++) {
            const struct clue *clue = clues.clues[i];
            struct branch *branch = &branches[common_length(clue->ends[side], guide->ends[side])];
            *branch = (struct branch){branch->amount + clue->amounts[amount], i};
            all += clue->amounts[amount];
        }
        if (all == 0)
            return clue_prefix(guide, side, 0);

        unsigned length = 0;
        double outside = 0;
        while (length < bits && all - outside - branches[length].amount >= NEARLY_ALL * all)
            outside += branches[length++].amount;
        if (length == bits || branches[length].amount < NEARLY_ALL * all)
            return clue_prefix(guide, side, length);
        guide = clues.clues[branches[length].member];
    }
}

struct prefix prefix_around(const struct prefix *one, const struct prefix *other)
{
    struct prefix around = *one;
    while (!prefix_contains(&around, other))
        around = prefix_of(one->bytes, one->is_ipv6, around.length - 1U);
    return around;
}
