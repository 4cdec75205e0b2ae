#include "analysis/incident/sweep.h"

#include <netinet/in.h>

#include "analysis/incident/flood.h"
#include "analysis/incident/locate.h"
#include "analysis/service.h"

/* So many sources that all sweep one network are flooding it. */
#define SWEEPERS_MAX 50

/* A port that is tried on so many hosts was chosen by the source, and not by each of them. */
#define HOSTS_OF_A_COMMON_PORT 4

/* Two hosts are most unlikely to have the same. */
static uint64_t host_number(const struct clue *clue, enum side side)
{
    return (uint64_t)(clue->ends[side] >> 64) * 0x9e3779b97f4a7c15 + (uint64_t)clue->ends[side];
}

static int by_number(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

struct spread {
    size_t distinct, most_of_one;
    size_t common; /* how many are of a value that HOSTS_OF_A_COMMON_PORT have */
};

static struct spread spread_of(uint64_t *values, size_t count)
{
    struct spread spread = {0};
    qsort(values, count, sizeof *values, by_number);
    for (size_t first = 0, end; first < count; first = end, spread.distinct++) {
        for (end = first; end < count && values[end] == values[first];)
            end++;
        spread.most_of_one = MAX(spread.most_of_one, end - first);
        spread.common += end - first >= HOSTS_OF_A_COMMON_PORT ? end - first : 0;
    }
    return spread;
}

/* A sweep goes to many hosts on the same ports. A file sharer has as many ports as hosts. */
static bool has_shape_of_sweep(const struct criteria *criteria, const struct suspect *suspect,
                               bool may_have_any_ports)
{
    uint64_t *hosts = must(malloc(2 * (suspect->clues.count + 1) * sizeof *hosts));
    uint64_t *ports = hosts + suspect->clues.count + 1;
    size_t count = 0;

    for (size_t i = 0; i < suspect->clues.count; i++) {
        const struct clue *clue = suspect->clues.clues[i];
        if (!clue->is_flow)
            continue;
        uint16_t port = clue->entry->ports[AS_DESTINATION];
        hosts[count] = host_number(clue, AS_DESTINATION);
        ports[count++] = port < IPPORT_RESERVED ? 0 : port;
    }
    struct spread of_hosts = spread_of(hosts, count), of_ports = spread_of(ports, count);
    free(hosts);

    double hosts_in_all =
        suspect->total.amounts[AMOUNT_FLOWS] * (double)of_hosts.distinct / (double)MAX(count, 1);
    return (may_have_any_ports || 5 * of_ports.common >= 4 * count) &&
           8 * of_hosts.most_of_one < count &&
           hosts_in_all >= criteria->floors[AS_SOURCE][AMOUNT_FLOWS] / 2;
}

/* Whether it is one of many that have begun to send the same all over that network. */
static bool is_part_of_flood(const struct criteria *criteria, const struct suspect *suspect,
                             const struct prefix *targets, int port)
{
    struct clue_list all = evidence_within(criteria->evidence, AS_DESTINATION, targets);
    uint64_t *sources = must(malloc((all.count + 1) * sizeof *sources));
    size_t count = 0;
    double halves[2] = {0}, usual[AMOUNTS] = {0};

    for (size_t i = 0; i < all.count && !prefix_is_host(targets); i++) {
        const struct clue *clue = all.clues[i];
        if (clue->traffic_class != suspect->key.traffic_class ||
            (port != NOT_AGREED && clue->entry->ports[AS_DESTINATION] != port))
            continue;
        halves[bit_at(clue->ends[AS_DESTINATION], targets->length)] += clue->amounts[AMOUNT_FLOWS];
        sources[count++] = host_number(clue, AS_SOURCE);
    }
    if (criteria->usual)
        usual_of(criteria->usual,
                 (struct usual_key){AS_DESTINATION, suspect->key.traffic_class, *targets}, usual);

    double even = 2 * MIN(halves[0], halves[1]);
    bool is_carpet = even > 4 * suspect->total.amounts[AMOUNT_FLOWS] &&
                     even > criteria->factor * usual[AMOUNT_FLOWS] &&
                     even > flood_flow_floor(criteria, targets) &&
                     spread_of(sources, count).distinct > SWEEPERS_MAX;
    free(sources);
    return is_carpet;
}

/* Mail and the web, which ordinary hosts try all over the Internet. */
static bool is_everyday_port(int port)
{
    return port == 25 || port == 80 || port == 443;
}

unsigned sweep_classes(const struct criteria *criteria)
{
    return ONLY(CLASS_PROBE) | ONLY(CLASS_PING) |
           (criteria->is_cold ? 0 : ONLY(CLASS_TCP_STRAY) | ONLY(CLASS_DATAGRAM));
}

bool is_sweep(const struct criteria *criteria, const struct suspect *suspect, bool lenient)
{
    const struct total *total = &suspect->total;
    const struct prefix *source = &suspect->key.address;
    enum traffic_class traffic_class = suspect->key.traffic_class;

    if (!lenient && (total->entry_packets > 16 * (double)total->flow_entries ||
                     total->entry_bytes > 400 * total->entry_packets))
        return false;

    struct prefix targets = locate_peer(suspect->clues, AS_DESTINATION, AMOUNT_FLOWS);
    bool is_of_one_site = free_bits(&targets) <= 16;
    if (free_bits(source) > (source->is_ipv6 ? 16 : 8) ||
        (free_bits(source) && free_bits(source) + 2 > free_bits(&targets)) ||
        !has_shape_of_sweep(criteria, suspect, is_of_one_site && traffic_class == CLASS_PROBE))
        return false;

    struct service service = service_of_clues(criteria->evidence, suspect->clues, AMOUNT_FLOWS);
    int port = service.permille ? service.ports[AS_DESTINATION] : NOT_AGREED;
    if (is_of_one_site && !criteria->is_hour && is_part_of_flood(criteria, suspect, &targets, port))
        return false;

    double flows = total->amounts[AMOUNT_FLOWS];
    switch (traffic_class) {
    case CLASS_PROBE:
        /* Without a past, this could be a client whose uplink is down. */
        if (!is_of_one_site && is_everyday_port(port) &&
            (criteria->is_hour || (criteria->is_cold && is_retrying(suspect))))
            return false;
        return !are_failed_connections(criteria, suspect, &service, AMOUNT_FLOWS);
    case CLASS_TCP_STRAY:
        return is_of_one_site && !criteria->is_one_way &&
               !are_parts_of_connections(criteria, suspect, AMOUNT_FLOWS);
    case CLASS_PING: /* a monitor's are answered */
        return !(criteria->is_one_way && criteria->is_cold) &&
               1.5 * other_way(criteria, suspect, ONLY(CLASS_ICMP_ANSWER), AMOUNT_FLOWS) < flows;
    default:
        return (is_of_one_site || !criteria->is_one_way) &&
               2 * datagram_replies(criteria, suspect, &service).amounts[AMOUNT_FLOWS] < flows;
    }
}
