#include "analysis/incident/locate.h"
#include "unit.h"

/* Flows from one source, most of them into a random network of `length` bits, in any order. */
static struct samples *flows_into_network(size_t count, bool is_ipv6, unsigned length,
                                          uint64_t *random)
{
    struct samples *samples = samples_new(FLOW_SAMPLE_CAPACITY, 0, false);
    const uint64_t network = scramble(++*random), strays = 3 + random_below(random, 20);

    for (size_t i = 0; i < count; i++) {
        struct sample_entry entry = {.rank = scramble(i + 1),
                                     .packets = 1 + random_below(random, 9),
                                     .marks = is_ipv6 ? MARK_IPV6 : 0};
        uint8_t *destination = entry.addresses + address_size(is_ipv6);
        uint64_t kept = random_below(random, strays) ? length : random_below(random, length + 1);
        for (unsigned bit = 0; bit < address_bits(is_ipv6); bit++) {
            uint64_t value = bit < kept ? network >> bit % 64 & 1 : random_below(random, 2);
            destination[bit / 8] |= (uint8_t)(value << (7 - bit % 8));
        }
        sample_add(&samples->flows, &entry);
    }
    return samples;
}

static double packets_into(struct clue_list clues, const struct prefix *network)
{
    double packets = 0;
    for (size_t i = 0; i < clues.count; i++) {
        struct prefix host = clue_host(clues.clues[i], AS_DESTINATION);
        packets += prefix_contains(network, &host) ? clues.clues[i]->amounts[AMOUNT_PACKETS] : 0;
    }
    return packets;
}

static void a_peer_is_the_longest_prefix_with_nine_tenths(void)
{
    uint64_t random = 1;
    for (int trial = 0; trial < 400; trial++) {
        const bool is_ipv6 = trial % 2;
        const unsigned bits = address_bits(is_ipv6);
        struct samples *samples =
            flows_into_network(1 + random_below(&random, 60), is_ipv6,
                               (unsigned)random_below(&random, bits + 1), &random);
        struct evidence evidence = {0};
        evidence_gather(&evidence, samples, NULL);
        struct clue_list clues = {evidence.sorted[AS_SOURCE], evidence.count};
        double needed = 0.9 * packets_into(clues, &(struct prefix){is_ipv6});

        struct prefix peer = locate_peer(clues, AS_DESTINATION, AMOUNT_PACKETS);
        CU_ASSERT(packets_into(clues, &peer) >= needed);
        for (size_t i = 0; i < clues.count && peer.length < bits; i++) {
            struct prefix longer = clue_prefix(clues.clues[i], AS_DESTINATION, peer.length + 1U);
            CU_ASSERT(packets_into(clues, &longer) < needed);
        }
        evidence_release(&evidence);
        samples_free(samples);
    }
}

static void the_clues_within_a_prefix_are_found_among_few_or_many(void)
{
    uint64_t random = 2;
    for (int trial = 0; trial < 24; trial++) {
        const bool is_ipv6 = trial % 2;
        const unsigned bits = address_bits(is_ipv6);
        struct samples *samples = flows_into_network(
            trial % 3 ? 100 : 6000, is_ipv6, (unsigned)random_below(&random, bits + 1), &random);
        struct evidence evidence = {0};
        evidence_gather(&evidence, samples, NULL);
        struct clue_list all = {evidence.sorted[AS_SOURCE], evidence.count};

        for (unsigned length = 0; length <= bits; length += bits / 16) {
            struct prefix network =
                clue_prefix(all.clues[random_below(&random, all.count)], AS_DESTINATION, length);
            struct clue_list within = evidence_within(&evidence, AS_DESTINATION, &network);
            double packets = packets_into(all, &network);
            CU_ASSERT_EQUAL(packets_into(within, &network), packets);
            CU_ASSERT_EQUAL(clues_total(within, ~0U, false).amounts[AMOUNT_PACKETS], packets);
        }
        evidence_release(&evidence);
        samples_free(samples);
    }
}

CU_TestInfo tests[] = {
    TEST(a_peer_is_the_longest_prefix_with_nine_tenths),
    TEST(the_clues_within_a_prefix_are_found_among_few_or_many),
    CU_TEST_INFO_NULL,
};
