#include "analysis/incident/evidence.h"

#include <math.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "base/bytes.h"

/* Too short for a connection, or all alike though its ports change, as from a packet generator. */
static bool is_stray(const struct sample_entry *entry, bool is_flow)
{
    return is_flow && (entry->packets <= 2 || (entry_has_mixed_port(entry, AS_SOURCE) &&
                                               !(entry->marks & MARK_MIXED_FLAGS)));
}

static enum traffic_class class_of_tcp(const struct sample_entry *entry, bool is_flow)
{
    const unsigned flags = entry->tcp_flags;
    bool is_mixed = entry->marks & MARK_MIXED_FLAGS;
    bool has_opened = is_flow ? entry->syn_ports : (flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
    bool has_closed = flags & TCP_ACK && flags & (has_opened ? TCP_FIN | TCP_RST : TCP_FIN);
    bool has_worked = entry->marks & MARK_DATA || has_closed;

    if (!is_mixed && flags & TCP_SYN && flags & (TCP_FIN | TCP_RST))
        return CLASS_PROBE;
    if (has_opened)
        return has_worked && flags & TCP_ACK ? CLASS_COMPLETED : CLASS_PROBE;
    if (flags & (TCP_SYN | TCP_RST))
        return has_worked && is_mixed ? CLASS_ESTABLISHED : CLASS_TCP_ANSWER;
    if (!(flags & TCP_ACK)) /* without MARK_MIXED_FLAGS they were captured */
        return is_mixed && !flags ? CLASS_ESTABLISHED : CLASS_PROBE;
    return is_stray(entry, is_flow) ? CLASS_TCP_STRAY : CLASS_ESTABLISHED;
}

static enum traffic_class class_of(const struct sample_entry *entry, bool is_flow)
{
    unsigned icmp_type = entry->ports[AS_SOURCE] >> 8;

    if (entry->protocol == IPPROTO_TCP && entry->marks & MARK_ALL_PORTLESS)
        return is_stray(entry, is_flow) ? CLASS_TCP_STRAY : CLASS_ESTABLISHED;
    if (entry->protocol == IPPROTO_TCP || entry->tcp_flags)
        return class_of_tcp(entry, is_flow);
    if (entry->protocol == IPPROTO_ICMP && !(entry->marks & MARK_MIXED_PROTOCOL))
        return icmp_type == ICMP_ECHO || icmp_type == ICMP_TIMESTAMP ? CLASS_PING
                                                                     : CLASS_ICMP_ANSWER;
    if (entry->protocol == IPPROTO_ICMPV6)
        return icmp_type == ICMP6_ECHO_REQUEST ? CLASS_PING : CLASS_ICMP_ANSWER;
    return CLASS_DATAGRAM;
}

static wide_address widen(const uint8_t *address, bool is_ipv6)
{
    return is_ipv6 ? (wide_address)be64toh(load64(address)) << 64 | be64toh(load64(address + 8))
                   : (wide_address)load_be32(address) << 96;
}

/* In sixteenths, sums are exact. So they do not depend on the order of the entries. */
static double in_sixteenths(struct draw draw)
{
    return draw.chance == 1 ? draw.amount
                            : (double)(uint64_t)(16 * draw.amount / draw.chance + 0.5) / 16;
}

/* Returns false for an item that stands for nothing. Each direction of a conversation counts. */
static bool make_clue(const struct samples *samples, size_t item, struct clue *clue)
{
    const struct sample_entry *entry = item_entry(samples, item);
    bool is_flow = item_is_flow(samples, item);
    struct draw flows = {is_flow, is_flow ? level_chance(entry_level(&samples->flows, entry)) : 1};
    struct draw packets = item_draw(samples, item, AMOUNT_PACKETS);
    struct draw bytes = {packets.amount ? (double)entry->bytes : 0, packets.chance};

    *clue = (struct clue){
        .amounts = {in_sixteenths(flows), in_sixteenths(packets), in_sixteenths(bytes)},
        .entry = entry,
        .item = (uint32_t)item,
        .chances = {(float)flows.chance, (float)packets.chance},
        .traffic_class = class_of(entry, is_flow),
        .is_flow = is_flow,
        .is_ipv6 = entry_is_ipv6(entry),
    };
    for (enum side side = 0; side < SIDES; side++)
        clue->ends[side] = widen(entry_address(entry, side), clue->is_ipv6);
    return is_flow || packets.amount > 0;
}

/*
 * A radix sort by the top halves, which are all the same outside the `varying` bits. With qsort, a
 * replay would spend most of its time here. Returns the one of the two arrays that has the result.
 */
static uint64_t *sort_keys(uint64_t *keys, uint64_t *spare, size_t count, uint32_t varying)
{
    const unsigned digit_bits = count > 4096 ? 11 : 8;
    const uint32_t digit_max = (1U << digit_bits) - 1;
    uint32_t places[1 << 11];

    for (unsigned low = 0; low < 32 && varying >> low; low += digit_bits) {
        const unsigned shift = 32 + low;
        memset(places, 0, (digit_max + 1) * sizeof *places);
        for (size_t i = 0; i < count; i++)
            places[keys[i] >> shift & digit_max]++;
        for (uint32_t digit = 0, before = 0; digit <= digit_max; digit++) {
            before += places[digit];
            places[digit] = before - places[digit];
        }
        for (size_t i = 0; i < count; i++)
            spare[places[keys[i] >> shift & digit_max]++] = keys[i];
        uint64_t *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

/* By each 32 bits of the addresses in turn, from the least significant. */
static void sort_family(struct evidence *evidence, enum side side, bool is_ipv6)
{
    struct clue **sorted = evidence->sorted[side] + (is_ipv6 ? evidence->ipv4_count : 0);
    const size_t count = is_ipv6 ? evidence->count - evidence->ipv4_count : evidence->ipv4_count;
    wide_address in_any = 0, in_all = ~in_any;

    struct clue *clue = evidence->clues;
    for (size_t i = 0; i < count; i++) {
        while (clue->is_ipv6 != is_ipv6)
            clue++;
        in_any |= clue->ends[side];
        in_all &= clue->ends[side];
        sorted[i] = clue++;
    }

    for (unsigned shift = 0; shift < 128; shift += 32) {
        const uint32_t varying = (uint32_t)((in_any & ~in_all) >> shift);
        if (!varying)
            continue;
        for (size_t i = 0; i < count; i++)
            evidence->keys[i] = (uint64_t)(sorted[i]->ends[side] >> shift) << 32 |
                                (uint64_t)(sorted[i] - evidence->clues);
        const uint64_t *keys = sort_keys(evidence->keys, evidence->keys + count, count, varying);
        for (size_t i = 0; i < count; i++)
            sorted[i] = &evidence->clues[(uint32_t)keys[i]];
    }
}

void evidence_gather(struct evidence *evidence, const struct samples *samples,
                     const struct networks *ignored)
{
    size_t items = item_count(samples);
    if (items >= evidence->room) {
        evidence_release(evidence);
        evidence->room = 2 * items + 1;
        evidence->clues = must(malloc(evidence->room * sizeof *evidence->clues));
        evidence->keys = must(malloc(2 * evidence->room * sizeof *evidence->keys));
        for (enum side side = 0; side < SIDES; side++)
            evidence->sorted[side] = must(malloc(evidence->room * sizeof(struct clue *)));
    }

    evidence->samples = samples;
    evidence->count = evidence->ipv4_count = 0;
    evidence->completed_flows = 0;
    for (size_t item = 0; item < items; item++) {
        struct clue *clue = &evidence->clues[evidence->count];
        if (!make_clue(samples, item, clue))
            continue;
        evidence->count++;
        evidence->ipv4_count += !clue->is_ipv6;
        if (clue->traffic_class == CLASS_COMPLETED)
            evidence->completed_flows += clue->amounts[AMOUNT_FLOWS];
        if (ignored) {
            struct prefix source = clue_host(clue, AS_SOURCE);
            clue->owner = networks_find(ignored, &source) ? IGNORED : 0;
        }
    }
    for (enum side side = 0; side < SIDES; side++) {
        sort_family(evidence, side, false);
        sort_family(evidence, side, true);
    }
}

void evidence_release(struct evidence *evidence)
{
    free(evidence->clues);
    free(evidence->keys);
    for (enum side side = 0; side < SIDES; side++)
        free(evidence->sorted[side]);
}

size_t clues_count_up_to(struct clue_list list, enum side side, wide_address last)
{
    size_t low = 0;
    for (size_t high = list.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (list.clues[middle]->ends[side] <= last)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct clue_list clues_within(struct clue_list list, enum side side, const struct prefix *prefix)
{
    wide_address first = widen(prefix->bytes, prefix->is_ipv6);
    list = clues_after(list, first ? clues_count_up_to(list, side, first - 1) : 0);
    list.count = clues_count_up_to(list, side, first | host_bits(prefix->length));
    return list;
}

struct clue_list evidence_within(const struct evidence *evidence, enum side side,
                                 const struct prefix *prefix)
{
    struct clue_list list = {evidence->sorted[side], evidence->ipv4_count};
    if (prefix->is_ipv6)
        list = (struct clue_list){list.clues + list.count, evidence->count - list.count};
    return clues_within(list, side, prefix);
}

struct clue_list clues_first_group(struct clue_list list, enum side side, unsigned length)
{
    wide_address last = list.clues[0]->ends[side] | host_bits(length);
    size_t count = 1;
    while (count < list.count && list.clues[count]->ends[side] <= last)
        count++;
    return (struct clue_list){list.clues, count};
}

struct total clues_total(struct clue_list list, unsigned classes, bool only_free)
{
    struct total total = {0};
    for (size_t i = 0; i < list.count; i++)
        if (classes & ONLY(list.clues[i]->traffic_class) &&
            (!only_free || clue_is_free(list.clues[i])))
            total_add(&total, list.clues[i]);
    return total;
}

void clues_sum_unowned(struct clue_list list, double amounts[CLASSES][AMOUNTS])
{
    memset(amounts, 0, CLASSES * sizeof *amounts);
    for (size_t i = 0; i < list.count; i++) {
        const struct clue *clue = list.clues[i];
        for (enum amount amount = 0; !clue->owner && amount < AMOUNTS; amount++)
            amounts[clue->traffic_class][amount] += clue->amounts[amount];
    }
}

/* Wilson's lower bound at four standard deviations. */
double total_at_least(const struct total *total, enum amount amount)
{
    double value = total->amounts[amount];
    double spread = value > 0 ? 16 * total->variances[amount] / value : 0;
    return value + spread / 2 - sqrt(value * spread + spread * spread / 4);
}
