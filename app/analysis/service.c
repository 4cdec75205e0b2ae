#include "analysis/service.h"

#include <ctype.h>
#include <math.h>
#include <netinet/in.h>
#include <stdio.h>

#include "packet/ip.h"

/* With fewer drawn items than this, agreement could be chance. */
#define FEWEST_ITEMS 5

#define NO_OPINION (-2) /* a later fragment's, on ports and flags */

enum part {
    PART_PROTOCOL,
    PART_PORTS,
    PART_FLAGS = PART_PORTS + SIDES,
    PARTS,
};

struct vote {
    int parts[PARTS];
    double weight;
};

static void cast_vote(const struct samples *samples, size_t item, enum amount amount,
                      struct vote *vote)
{
    const struct sample_entry *entry = item_entry(samples, item);
    *vote = (struct vote){{NOT_AGREED, NOT_AGREED, NOT_AGREED, NOT_AGREED},
                          item_weight(samples, item, amount)};
    if (entry->marks & MARK_MIXED_PROTOCOL)
        return;

    vote->parts[PART_PROTOCOL] = entry->protocol;
    if (entry->marks & MARK_ALL_PORTLESS) {
        for (enum part part = PART_PORTS; part < PARTS; part++)
            vote->parts[part] = NO_OPINION;
        return;
    }
    /* A conversation is taken to go towards its lower port. */
    bool turns = samples->is_undirected && entry->ports[AS_SOURCE] < entry->ports[AS_DESTINATION];
    for (enum side side = 0; side < SIDES && protocol_has_ports(entry->protocol); side++)
        if (!entry_has_mixed_port(entry, side))
            vote->parts[PART_PORTS + (side ^ turns)] = entry->ports[side];
    if (entry->protocol == IPPROTO_TCP && !(entry->marks & MARK_MIXED_FLAGS))
        vote->parts[PART_FLAGS] = entry->tcp_flags;
}

/* The only value that can have most of the weight (Boyer and Moore). */
static int leading_value(const struct vote *votes, size_t count, enum part part)
{
    int leader = NOT_AGREED;
    double lead = 0;
    for (const struct vote *vote = votes; vote < votes + count; vote++) {
        if (vote->parts[part] == NO_OPINION)
            continue;
        lead += vote->parts[part] == leader ? vote->weight : -vote->weight;
        if (lead < 0) {
            leader = vote->parts[part];
            lead = -lead;
        }
    }
    return leader;
}

/*
 * Keeps the votes for the leading value, if the traffic with it is still most of the whole. Those
 * without an opinion are taken to be like the others.
 */
static int narrow(struct vote *votes, size_t *count, enum part part, double *share)
{
    int leader = leading_value(votes, *count, part);
    double cast = 0, for_leader = 0;
    for (const struct vote *vote = votes; vote < votes + *count; vote++) {
        cast += vote->parts[part] == NO_OPINION ? 0 : vote->weight;
        for_leader += vote->parts[part] == leader ? vote->weight : 0;
    }
    if (leader == NOT_AGREED || *share * for_leader <= 0.5001 * cast)
        return NOT_AGREED;

    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (votes[i].parts[part] == leader)
            votes[kept++] = votes[i];
    *count = kept;
    *share *= for_leader / cast;
    return leader;
}

struct service service_of(const struct subset *subset, enum amount amount)
{
    /* More votes would change no share that is shown. The ranks pick them fairly. */
    const size_t most_votes = 65536;
    size_t stride = amount == AMOUNT_FLOWS ? howmany(subset->count + 1, most_votes) : 1, count = 0;
    struct vote *votes = must(malloc((subset->count + 1) * sizeof *votes));
    double total = 0;

    for (size_t i = 0; i < subset->count; i++) {
        if (stride > 1 && item_entry(subset->samples, subset->items[i])->rank % stride)
            continue;
        cast_vote(subset->samples, subset->items[i], amount, &votes[count]);
        total += votes[count].weight;
        count += votes[count].weight > 0;
    }

    struct service service = {0};
    double share = 1;
    if ((count >= FEWEST_ITEMS || total > 3 * unseen_weight(subset->samples, amount)) &&
        (service.protocol = narrow(votes, &count, PART_PROTOCOL, &share)) != NOT_AGREED) {
        service.ports[AS_DESTINATION] = narrow(votes, &count, PART_PORTS + AS_DESTINATION, &share);
        service.ports[AS_SOURCE] = narrow(votes, &count, PART_PORTS + AS_SOURCE, &share);
        service.tcp_flags = narrow(votes, &count, PART_FLAGS, &share);
        service.permille = (unsigned)lround(1000 * share);
    }
    free(votes);
    return service.permille ? service : (struct service){0};
}

enum side telling_port(const struct service *service)
{
    int from = service->ports[AS_SOURCE], to = service->ports[AS_DESTINATION];
    if (!service->permille || (from == NOT_AGREED && to == NOT_AGREED))
        return SIDES;
    if (from == NOT_AGREED || to == NOT_AGREED)
        return from == NOT_AGREED ? AS_DESTINATION : AS_SOURCE;
    return from < to && service->tcp_flags != TCP_SYN ? AS_SOURCE : AS_DESTINATION;
}

struct short_text protocol_text(int protocol)
{
    static const char *const names[] = {
        [IPPROTO_ICMP] = "icmp", [IPPROTO_IGMP] = "igmp",     [IPPROTO_IPIP] = "ipip",
        [IPPROTO_TCP] = "tcp",   [IPPROTO_UDP] = "udp",       [IPPROTO_DCCP] = "dccp",
        [IPPROTO_IPV6] = "ipv6", [IPPROTO_GRE] = "gre",       [IPPROTO_ESP] = "esp",
        [IPPROTO_AH] = "ah",     [IPPROTO_ICMPV6] = "icmpv6", [IPPROTO_SCTP] = "sctp",
    };
    struct short_text out;
    if ((size_t)protocol < LENGTH(names) && names[protocol])
        stpcpy(out.text, names[protocol]);
    else
        sprintf(out.text, "%d", protocol);
    return out;
}

struct short_text tcp_flags_text(int flags)
{
    static const char *const names[] = {"FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR"};

    struct short_text out = {"none"};
    char *end = out.text;
    for (size_t bit = 0; bit < LENGTH(names); bit++)
        if (flags >> bit & 1)
            end = stpcpy(stpcpy(end, end == out.text ? "" : "-"), names[bit]);
    return out;
}

struct short_text service_text(const struct service *service)
{
    struct short_text out = {""};
    if (!service->permille)
        return out;

    struct short_text protocol = protocol_text(service->protocol);
    char *end = stpcpy(out.text, isdigit(*protocol.text) ? "protocol " : "");
    for (const char *c = protocol.text; *c; c++)
        *end++ = (char)(*c == 'v' ? *c : toupper(*c));
    if (service->tcp_flags > 0)
        end += sprintf(end, " %.31s", tcp_flags_text(service->tcp_flags).text);

    for (enum side side = 0; side < SIDES; side++) {
        int port = service->ports[side];
        if (side == telling_port(service) || (port != NOT_AGREED && port < IPPORT_RESERVED))
            end += sprintf(end, " %s %u", side == AS_SOURCE ? "from" : "to", (uint16_t)port);
    }
    return out;
}
