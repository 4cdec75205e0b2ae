#include "analysis/incident/flood.h"

#include <math.h>

#include "analysis/incident/locate.h"
#include "analysis/service.h"

enum {
    DNS_PORT = 53,
    NTP_PORT = 123,
    QUIC_PORT = 443,
};

/* Fewer flows than this are streams, each of which may be of any size. */
#define FEW_FLOWS 20

/* What could be a server's clients has to be so many times more over the floor, and the usual. */
#define DOUBT_OF_FLOOR 8
#define DOUBT_OF_USUAL 4

/* It has one answer for each request. */
static bool is_simple_service(int port)
{
    return port == DNS_PORT || port == NTP_PORT;
}

static bool sends_datagrams_to(const struct criteria *criteria, const struct prefix *source,
                               const struct prefix *destination)
{
    struct clue_list list = evidence_within(criteria->evidence, AS_DESTINATION, destination);
    for (size_t i = 0; i < list.count; i++) {
        struct prefix from = clue_prefix(list.clues[i], AS_SOURCE, source->length);
        if (list.clues[i]->traffic_class == CLASS_DATAGRAM && prefix_compare(&from, source) == 0)
            return true;
    }
    return false;
}

/* A download, a video or a tunnel keeps to its ports, and gets some reply, however little. */
static bool is_stream(const struct criteria *criteria, const struct suspect *suspect,
                      enum amount excess)
{
    const struct total *total = &suspect->total;
    if (total->amounts[AMOUNT_FLOWS] >= FEW_FLOWS)
        return false;

    /* On a busy link, the sample may just have missed the small replies. */
    double unseen = unseen_weight(criteria->evidence->samples, AMOUNT_PACKETS);
    double steady = 0;
    for (size_t i = 0; i < suspect->clues.count; i++) {
        const struct clue *clue = suspect->clues.clues[i];
        const struct sample_entry *entry = clue->entry;
        struct prefix source = clue_host(clue, AS_SOURCE);
        if ((!entry_has_mixed_port(entry, AS_SOURCE) ||
             !entry_has_mixed_port(entry, AS_DESTINATION)) &&
            (criteria->is_one_way || sends_datagrams_to(criteria, &suspect->key.address, &source)))
            steady += clue->amounts[excess];
    }
    return 2 * steady > total->amounts[excess] || unseen > 0.01 * total->amounts[AMOUNT_PACKETS];
}

/* A resolver's answers, or a crowd over QUIC: the host does its part in them. */
static bool are_answered(const struct criteria *criteria, const struct suspect *suspect,
                         const struct service *service, enum amount excess)
{
    const double *received = suspect->total.amounts;
    struct total back = datagram_replies(criteria, suspect, service);
    if (excess == AMOUNT_FLOWS)
        return 4 * back.amounts[AMOUNT_FLOWS] > received[AMOUNT_FLOWS];

    bool are_answers =
        telling_port(service) == AS_SOURCE && is_simple_service(service->ports[AS_SOURCE]);
    return back.amounts[AMOUNT_PACKETS] > (are_answers ? 0.25 : 0.03) * received[AMOUNT_PACKETS];
}

/* A server answers forged requests too. Those come one to a source, or to a simple service. */
static bool could_be_forged(const struct suspect *suspect, const struct service *service,
                            enum amount excess)
{
    if (telling_port(service) != AS_DESTINATION)
        return false;
    if (excess != AMOUNT_FLOWS)
        return is_simple_service(service->ports[AS_DESTINATION]);
    return suspect->total.entry_packets < 2.5 * (double)suspect->total.flow_entries;
}

static bool is_quic(const struct service *service)
{
    enum side side = telling_port(service);
    return side != SIDES && service->ports[side] == QUIC_PORT;
}

static bool are_unwanted_datagrams(const struct criteria *criteria, const struct suspect *suspect,
                                   const struct service *service, enum amount excess)
{
    if (excess != AMOUNT_FLOWS && is_stream(criteria, suspect, excess) &&
        !could_be_forged(suspect, service, excess))
        return false;
    return could_be_forged(suspect, service, excess) ||
           !(criteria->is_one_way ? is_quic(service)
                                  : are_answered(criteria, suspect, service, excess));
}

static bool is_unwanted_service(const struct criteria *criteria, const struct suspect *suspect,
                                const struct service *service, enum amount excess)
{
    enum amount amount = MIN(excess, AMOUNT_PACKETS);
    switch (suspect->key.traffic_class) {
    case CLASS_PROBE:
        return !are_failed_connections(criteria, suspect, service, amount);
    case CLASS_TCP_ANSWER:
    case CLASS_TCP_STRAY:
        return !are_parts_of_connections(criteria, suspect, amount);
    case CLASS_ICMP_ANSWER:
        return suspect->total.amounts[amount] >
               4 * other_way(criteria, suspect,
                             ONLY(CLASS_PING) | ONLY(CLASS_PROBE) | ONLY(CLASS_DATAGRAM), amount);
    case CLASS_DATAGRAM:
        return are_unwanted_datagrams(criteria, suspect, service, excess);
    default:
        return true;
    }
}

bool is_unwanted(const struct criteria *criteria, const struct suspect *suspect, enum amount excess)
{
    struct service service = service_of_clues(criteria->evidence, suspect->clues, excess);
    return is_unwanted_service(criteria, suspect, &service, excess);
}

double flood_flow_floor(const struct criteria *criteria, const struct prefix *target)
{
    double times = fmin(ldexp(1, (int)free_bits(target)) / 2048, 32);
    return fmax(times, 1) * criteria->floors[AS_DESTINATION][AMOUNT_FLOWS];
}

static bool has_volume(const struct criteria *criteria, const struct suspect *suspect)
{
    const double *floors = criteria->floors[AS_DESTINATION];
    return suspect->total.amounts[AMOUNT_PACKETS] > floors[AMOUNT_PACKETS] ||
           suspect->total.amounts[AMOUNT_BYTES] > floors[AMOUNT_BYTES];
}

/* Answers from one port of many servers. Where they may have been asked for, only large ones. */
static bool is_reflection(const struct criteria *criteria, const struct suspect *suspect,
                          const struct service *service)
{
    const struct total *total = &suspect->total;
    bool may_be_asked_for = criteria->is_one_way || is_simple_service(service->ports[AS_SOURCE]);
    return telling_port(service) == AS_SOURCE && !is_quic(service) &&
           total->amounts[AMOUNT_FLOWS] >= FEW_FLOWS &&
           (!may_be_asked_for || total->entry_bytes > 400 * total->entry_packets);
}

/* Whether ordinary traffic can look the same, so that only its size can tell. */
static bool is_in_doubt(const struct criteria *criteria, const struct suspect *suspect,
                        const struct service *service, enum amount excess)
{
    switch (suspect->key.traffic_class) {
    case CLASS_PROBE: /* the server may have been down all along */
        return criteria->is_cold && is_retrying(suspect);
    case CLASS_DATAGRAM:
        return criteria->is_one_way ? !is_reflection(criteria, suspect, service)
                                    : are_answered(criteria, suspect, service, excess);
    case CLASS_ICMP_ANSWER:
    case CLASS_TCP_STRAY:
        return criteria->is_one_way;
    default:
        return false;
    }
}

static bool is_beyond_doubt(const struct criteria *criteria, const struct suspect *suspect,
                            enum amount excess)
{
    double floor = criteria->floors[AS_DESTINATION][excess];
    return (has_volume(criteria, suspect) ||
            suspect->total.amounts[excess] > DOUBT_OF_FLOOR * floor) &&
           suspect->total.amounts[excess] >
               DOUBT_OF_USUAL * criteria->factor * suspect->usual[excess];
}

/* Without a past, only what no host gets in the course of its work. */
static bool needs_no_past(const struct criteria *criteria, const struct suspect *suspect,
                          const struct service *service)
{
    enum traffic_class traffic_class = suspect->key.traffic_class;
    bool is_amplified = suspect->total.entry_bytes > 200 * suspect->total.entry_packets;
    return traffic_class == CLASS_PROBE || traffic_class == CLASS_PING ||
           (traffic_class == CLASS_TCP_ANSWER && telling_port(service) == AS_SOURCE) ||
           (traffic_class == CLASS_DATAGRAM && is_amplified &&
            is_reflection(criteria, suspect, service));
}

static bool is_multicast_or_broadcast(const struct prefix *address)
{
    return address->bytes[0] >= (address->is_ipv6 ? 0xff : 224);
}

bool is_flood(const struct criteria *criteria, const struct suspect *suspect, enum amount excess)
{
    const struct prefix *target = &suspect->key.address;
    if (is_multicast_or_broadcast(target))
        return false;
    if (!has_volume(criteria, suspect)) {
        /* One host that sends a little to each of many is sweeping, polling or serving them. */
        struct prefix source = locate_peer(suspect->clues, AS_SOURCE, excess);
        if (prefix_is_host(&source) ||
            suspect->total.amounts[AMOUNT_FLOWS] < flood_flow_floor(criteria, target))
            return false;
    }

    struct service service = service_of_clues(criteria->evidence, suspect->clues, excess);
    return (!criteria->is_cold || needs_no_past(criteria, suspect, &service)) &&
           is_unwanted_service(criteria, suspect, &service, excess) &&
           (!is_in_doubt(criteria, suspect, &service, excess) ||
            is_beyond_doubt(criteria, suspect, excess));
}
