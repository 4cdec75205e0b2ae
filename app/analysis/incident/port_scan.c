#include "analysis/incident/port_scan.h"

#include <netinet/in.h>

/* Of the 64 bits in a map of ports: about 50 ports. */
#define SCANNED_BITS 35

/* So many sources that all scan one host's ports are flooding it. */
#define SCANNERS_MAX 10

/*
 * A scanner may find open ports and talk to them, but it mostly gets resets or nothing. FTP, with a
 * port for each file, carries data and is answered.
 */
static bool is_scanning(const struct evidence *evidence, const struct clue *clue)
{
    if (clue->traffic_class != CLASS_COMPLETED ||
        __builtin_popcountll(clue->entry->syn_ports) < SCANNED_BITS)
        return clue->traffic_class == CLASS_PROBE;

    struct prefix target = clue_host(clue, AS_DESTINATION);
    struct clue_list from_target = evidence_within(evidence, AS_SOURCE, &target);
    for (size_t i = 0; i < from_target.count; i++) {
        const struct clue *reply = from_target.clues[i];
        const struct sample_entry *sent = clue->entry, *back = reply->entry;
        if (reply->is_flow && reply->ends[AS_DESTINATION] == clue->ends[AS_SOURCE])
            return sent->bytes + back->bytes < 200 * sent->packets &&
                   (back->tcp_flags & TCP_RST || 4 * back->packets < sent->packets);
    }
    return false;
}

static int by_destination(const void *one, const void *other)
{
    wide_address a = (*(struct clue *const *)one)->ends[AS_DESTINATION];
    wide_address b = (*(struct clue *const *)other)->ends[AS_DESTINATION];
    return (a > b) - (a < b);
}

/* A pair's entry has the whole map. Without it, a few drawn packets on as many ports will do. */
static bool has_many_ports(struct clue_list pair)
{
    uint64_t map = 0;
    for (size_t i = 0; i < pair.count; i++)
        map |= clue_syn_ports(pair.clues[i]);
    int bits = __builtin_popcountll(map);
    struct total total = clues_total(pair, ~0U, false);
    return bits >= SCANNED_BITS ||
           (bits >= 10 && 2 * (size_t)bits > pair.count &&
            MAX(total.variances[AMOUNT_FLOWS], total.variances[AMOUNT_PACKETS]) > 1000);
}

static bool has_well_known_port(struct clue_list pair)
{
    for (size_t i = 0; i < pair.count; i++)
        if (pair.clues[i]->entry->ports[AS_DESTINATION] < IPPORT_RESERVED)
            return true;
    return false;
}

static bool is_flooded(const struct criteria *criteria, const struct clue *clue)
{
    struct prefix target = clue_host(clue, AS_DESTINATION);
    struct clue_list to_target = evidence_within(criteria->evidence, AS_DESTINATION, &target);
    double all = 0, ours = 0;
    for (size_t i = 0; i < to_target.count; i++) {
        const struct clue *each = to_target.clues[i];
        double packets = each->traffic_class == CLASS_PROBE ? each->amounts[AMOUNT_PACKETS] : 0;
        all += packets;
        ours += each->ends[AS_SOURCE] == clue->ends[AS_SOURCE] ? packets : 0;
    }
    return ours > 0 && all > SCANNERS_MAX * ours;
}

static void search_source(const struct criteria *criteria, const struct group *source,
                          struct finder *finder)
{
    struct suspect suspect = {{AS_SOURCE, CLASS_PROBE, source->address}};
    struct clue_list probes = {must(malloc((source->clues.count + 1) * sizeof(struct clue *)))};
    for (size_t i = 0; i < source->clues.count; i++)
        if (!source->clues.clues[i]->owner &&
            is_scanning(criteria->evidence, source->clues.clues[i]))
            probes.clues[probes.count++] = source->clues.clues[i];
    qsort(probes.clues, probes.count, sizeof(struct clue *), by_destination);

    size_t targets = 0, low_ports = 0;
    double all_packets = clues_total(probes, ~0U, false).amounts[AMOUNT_PACKETS];
    suspect.clues.clues = probes.clues;
    for (struct clue_list pair; probes.count; probes = clues_after(probes, pair.count)) {
        pair = clues_first_group(probes, AS_DESTINATION, 128);
        if (!has_many_ports(pair) || is_flooded(criteria, pair.clues[0]))
            continue;
        targets++;
        low_ports += has_well_known_port(pair);
        memmove(suspect.clues.clues + suspect.clues.count, pair.clues,
                pair.count * sizeof(struct clue *));
        suspect.clues.count += pair.count;
    }
    suspect.total = clues_total(suspect.clues, ~0U, false);

    /* A file sharer that tries its peers again and again, on high ports, is no scanner. */
    bool is_all_it_does = suspect.total.amounts[AMOUNT_PACKETS] > 0.8 * all_packets;
    if (targets && (2 * low_ports >= targets || (is_all_it_does && !criteria->is_hour)))
        finder->found(finder,
                      (double)targets < criteria->floors[AS_SOURCE][AMOUNT_FLOWS]
                          ? INCIDENT_PORT_SCAN
                          : INCIDENT_SWEEP,
                      &suspect);
    free(suspect.clues.clues);
}

void search_port_scans(const struct criteria *criteria, const struct groups *groups,
                       struct finder *finder)
{
    for (const struct group *group = groups->items; group < groups->items + groups->count;
         group++) {
        if (group->side != AS_SOURCE || !prefix_is_host(&group->address))
            continue;
        uint64_t map = 0;
        for (size_t i = 0; i < group->clues.count; i++)
            map |= clue_syn_ports(group->clues.clues[i]);
        if (__builtin_popcountll(map) >= 10)
            search_source(criteria, group, finder);
    }
}
