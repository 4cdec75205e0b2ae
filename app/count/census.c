#include "count/census.h"

#include "base/basics.h"
#include "base/bytes.h"

struct census census_make(unsigned ipv4_prefix, unsigned ipv6_prefix)
{
    uint8_t masks[2][16] = {0};
    for (unsigned bit = 0; bit < 128; bit++) {
        masks[0][bit / 8] |= (uint8_t)((bit < ipv4_prefix) << (7 - bit % 8));
        masks[1][bit / 8] |= (uint8_t)((bit < ipv6_prefix) << (7 - bit % 8));
    }
    struct census census = {0};
    memcpy(census.masks, masks, sizeof masks);
    arc4random_buf(census.seeds, sizeof census.seeds);
    return census;
}

void census_release(struct census *census)
{
    free(census->entries);
    free(census->slots);
}

/* The table stays under a quarter full, so that few probes collide. */
static void reset(struct census *census, size_t most_hosts)
{
    for (census->slot_count = 16; census->slot_count < 4 * most_hosts;)
        census->slot_count *= 2;
    if (census->slot_count > census->slot_capacity) {
        census_release(census);
        census->slot_capacity = census->slot_count;
        census->slots = must(malloc(census->slot_count * sizeof *census->slots));
        census->entries = must(malloc(census->slot_count / 4 * sizeof *census->entries));
    }
    memset(census->slots, 0, census->slot_count * sizeof *census->slots);
    census->count = 0;
}

static ALWAYS_INLINE struct census_entry entry_for(const struct census *census, struct pair flow,
                                                   bool destination)
{
    const uint8_t *address = flow.addresses + destination * address_size(flow.is_ipv6);
    struct census_entry entry = {.is_ipv6 = flow.is_ipv6, .samples = 1};
    if (flow.is_ipv6) {
        entry.words[0] = load64(address) & census->masks[1][0];
        entry.words[1] = load64(address + 8) & census->masks[1][1];
    } else {
        entry.words[0] = htole64(load_le32(address)) & census->masks[0][0];
    }
    return entry;
}

static inline bool is_same(struct census_entry one, struct census_entry other)
{
    return !((one.words[0] ^ other.words[0]) | (one.words[1] ^ other.words[1]) |
             (one.is_ipv6 ^ other.is_ipv6));
}

static inline uint64_t multiply_and_fold(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static ALWAYS_INLINE void credit(struct census *census, struct census_entry host)
{
    uint64_t hash =
        multiply_and_fold(host.words[0] ^ census->seeds[0], host.words[1] ^ census->seeds[1]);
    for (size_t probe = multiply_and_fold(hash, 0x9e3779b97f4a7c15);; probe++) {
        uint32_t *slot = &census->slots[probe & (census->slot_count - 1)];
        if (*slot == 0) {
            census->entries[census->count++] = host;
            *slot = (uint32_t)census->count;
            return;
        }
        if (is_same(census->entries[*slot - 1], host)) {
            census->entries[*slot - 1].samples++;
            return;
        }
    }
}

void census_take(struct census *census, const struct pair *flows, size_t count, bool destinations,
                 bool both)
{
    reset(census, both ? 2 * count : count);
    for (size_t i = 0; i < count; i++) {

        struct census_entry host = entry_for(census, flows[i], destinations);
        credit(census, host);
        if (both) {
            struct census_entry peer = entry_for(census, flows[i], !destinations);
            if (!is_same(peer, host))
                credit(census, peer);
        }
    }
}
