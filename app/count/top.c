#include "count/top.h"

#include <arpa/inet.h>
#include <math.h>
#include <stdio.h>

#include "base/basics.h"
#include "base/bytes.h"

#define Z_95 1.96

/* A host is named from somewhere between these numbers of samples: errors of 32% and 10%. */
#define FEWEST_SAMPLES 10
#define ENOUGH_SAMPLES 100

const char *const side_names[SIDES] = {"top_sources", "top_destinations"};

struct top_finder {
    struct top_rules rules;
    enum flow_kind kind;
    uint8_t masks[2][16]; /* by is_ipv6 */
    uint64_t seeds[2];    /* senders choose addresses, so they must not know the table's hash */
    struct key_set hosts; /* address -> sampled flows */
    const struct key_entry **leaders;
    struct host *named[SIDES];
};

struct top_finder *top_finder_new(const struct top_rules *rules, enum flow_kind kind)
{
    struct top_finder *finder = must(calloc(1, sizeof *finder));
    finder->rules = *rules;
    finder->kind = kind;
    for (unsigned bit = 0; bit < 128; bit++) {
        finder->masks[0][bit / 8] |= (uint8_t)((bit < rules->ipv4_prefix) << (7 - bit % 8));
        finder->masks[1][bit / 8] |= (uint8_t)((bit < rules->ipv6_prefix) << (7 - bit % 8));
    }
    arc4random_buf(finder->seeds, sizeof finder->seeds);
    finder->hosts.key_size = sizeof(struct address);
    finder->leaders = must(calloc(rules->count + 1, sizeof(const struct key_entry *)));
    for (enum side side = 0; side < SIDES; side++)
        finder->named[side] = must(calloc(rules->count + 1, sizeof(struct host)));
    return finder;
}

void top_finder_free(struct top_finder *finder)
{
    if (!finder)
        return;
    key_set_release(&finder->hosts);
    free(finder->leaders);
    for (enum side side = 0; side < SIDES; side++)
        free(finder->named[side]);
    free(finder);
}

static struct address network_of(const struct top_finder *finder, const struct address *address)
{
    struct address network = {.is_ipv6 = address->is_ipv6};
    for (size_t i = 0; i < sizeof network.bytes; i++)
        network.bytes[i] = address->bytes[i] & finder->masks[address->is_ipv6][i];
    return network;
}

static uint64_t multiply_and_fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static void credit(struct top_finder *finder, const struct address *host)
{
    uint64_t hash = multiply_and_fold(load64(host->bytes) ^ finder->seeds[0],
                                      load64(host->bytes + 8) ^ finder->seeds[1]);
    key_set_add(&finder->hosts, host, multiply_and_fold(hash, 0x9e3779b97f4a7c15))->value++;
}

static const struct endpoints *next_flow(const struct tally *tally, size_t *position)
{
    if (!tally->exact)
        return sample_next(tally->sample, position);
    const struct key_set *flows = &tally->sets[FLOWS];
    return *position < flows->count ? (void *)key_set_at(flows, (*position)++)->key : NULL;
}

/* Fills the table of hosts, and returns the size of the sample. */
static size_t count_samples(struct top_finder *finder, const struct tally *tally, enum side side)
{
    size_t samples = 0, position = 0;

    key_set_clear(&finder->hosts);
    for (const struct endpoints *flow; (flow = next_flow(tally, &position)); samples++) {
        struct address host =
            network_of(finder, side == AS_SOURCE ? &flow->source : &flow->destination);
        credit(finder, &host);
        if (finder->kind == FLOW_CONVERSATION) {
            struct address peer =
                network_of(finder, side == AS_SOURCE ? &flow->destination : &flow->source);
            if (memcmp(&peer, &host, sizeof host) != 0)
                credit(finder, &peer);
        }
    }
    return samples;
}

static unsigned median_samples(const struct key_set *hosts)
{
    size_t hosts_with[ENOUGH_SAMPLES + 1] = {0};
    for (size_t i = 0; i < hosts->count; i++)
        hosts_with[MIN(key_set_at(hosts, i)->value, ENOUGH_SAMPLES)]++;

    unsigned median = 0;
    for (size_t passed = 0; 2 * passed < hosts->count;)
        passed += hosts_with[++median];
    return median;
}

/*
 * Among many like hosts, the luckiest gets far more samples than its share. Returns a number of
 * samples that, were every host like the median one, none would reach in 999 lists of 1,000.
 */
static unsigned samples_beyond_chance(const struct key_set *hosts)
{
    double mean = median_samples(hosts) + 0.5;
    double chance_of = exp(-mean), chance_of_at_least = 1; /* Poisson */

    unsigned samples = 0;
    while (samples < ENOUGH_SAMPLES && chance_of_at_least * (double)hosts->count > 0.001) {
        chance_of_at_least -= chance_of;
        chance_of *= mean / ++samples;
    }
    return MAX(samples, FEWEST_SAMPLES);
}

static bool outranks(const struct key_entry *host, const struct key_entry *other)
{
    if (host->value != other->value)
        return host->value > other->value;
    return memcmp(host->key, other->key, sizeof(struct address)) < 0;
}

/* An insertion sort whose spare last place takes whoever falls off the list. */
static size_t pick_leaders(struct top_finder *finder, unsigned fewest_samples)
{
    size_t count = 0;
    for (size_t i = 0; i < finder->hosts.count; i++) {
        const struct key_entry *host = key_set_at(&finder->hosts, i);
        if (host->value < fewest_samples)
            continue;
        size_t place = count;
        for (; place > 0 && outranks(host, finder->leaders[place - 1]); place--)
            finder->leaders[place] = finder->leaders[place - 1];
        finder->leaders[place] = host;
        count += count < finder->rules.count;
    }
    return count;
}

/*
 * The host's share of the sample, times the flows. The range joins Wilson's interval for the
 * share, narrowed as the sample nears the whole, with the independent error of the flow count.
 */
static struct hll_count scale_up(uint64_t hits, size_t samples, struct hll_count flows, double z)
{
    double all = (double)flows.value, share = (double)hits / (double)samples;
    double weight = z * z * fmax(1 - (double)samples / all, 0) / (double)samples;
    double centre = (share + weight / 2) / (1 + weight);
    double reach = sqrt(weight * share * (1 - share) + weight * weight / 4) / (1 + weight);

    double below = hypot(all * (share - centre + reach), share * (all - (double)flows.low));
    double above = hypot(all * (centre + reach - share), share * ((double)flows.high - all));
    struct hll_count count = {
        .value = (uint64_t)fmax(round(share * all), (double)hits),
        .low = (uint64_t)fmax(floor(share * all - below), (double)hits),
        .high = (uint64_t)fmax(ceil(share * all + above), (double)hits),
    };
    return count_at_most(count, flows);
}

static bool name_host(const struct top_finder *finder, const struct address *address,
                      struct host *host)
{
    unsigned prefix = address->is_ipv6 ? finder->rules.ipv6_prefix : finder->rules.ipv4_prefix;
    bool is_network = prefix < (address->is_ipv6 ? 128 : 32);

    inet_ntop(address->is_ipv6 ? AF_INET6 : AF_INET, address->bytes, host->name, sizeof host->name);
    size_t length = strlen(host->name);
    if (is_network)
        snprintf(host->name + length, sizeof host->name - length, "/%u", prefix);
    return is_network;
}

static void find_side(struct top_finder *finder, const struct tally *tally,
                      const struct hll_count counts[MEASURES], enum side side, struct top *top)
{
    const double z_for_floor = 3.1; /* a host above the floor is missed once in 1,000 times */

    size_t samples = count_samples(finder, tally, side);
    bool is_exact = tally->exact || hll_is_exact(tally->sketches[FLOWS]);
    unsigned fewest = is_exact ? 1 : samples_beyond_chance(&finder->hosts);
    if (!is_exact) {
        uint64_t floor = scale_up(MIN(fewest, samples), samples, counts[FLOWS], z_for_floor).high;
        top->floor = MAX(top->floor, floor);
    }

    struct host_list *list = &top->lists[side];
    *list = (struct host_list){finder->named[side], pick_leaders(finder, fewest)};
    for (size_t i = 0; i < list->count; i++) {
        const struct key_entry *leader = finder->leaders[i];
        struct host *host = &list->hosts[i];
        bool is_network = name_host(finder, (const struct address *)leader->key, host);
        host->flows = is_exact ? exactly(leader->value)
                               : scale_up(leader->value, samples, counts[FLOWS], Z_95);
        if (finder->kind == FLOW_PAIR && !is_network) /* one flow for each peer */
            host->flows = count_at_most(host->flows, counts[side ? SOURCES : DESTINATIONS]);
    }
}

struct top top_find(struct top_finder *finder, const struct tally *tally,
                    const struct hll_count counts[MEASURES])
{
    struct top top = {0};
    for (enum side side = 0; finder->rules.count > 0 && side < SIDES; side++)
        find_side(finder, tally, counts, side, &top);
    return top;
}
