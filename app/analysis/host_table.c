#include "analysis/host_table.h"

#include "analysis/address_hash.h"
#include "base/bytes.h"

struct key {
    uint64_t words[2];
    bool is_ipv6;
};

static inline struct key key_of(const struct host_table *table, const uint8_t *address,
                                bool is_ipv6)
{
    if (!is_ipv6)
        return (struct key){{htole64(load_le32(address)) & table->masks[0][0]}};
    return (struct key){
        {load64(address) & table->masks[1][0], load64(address + 8) & table->masks[1][1]}, true};
}

static inline struct key key_of_end(const struct host_table *table, size_t end)
{
    const struct sample_entry *entry = item_entry(table->samples, end / 2);
    return key_of(table, entry_address(entry, end % 2), entry_is_ipv6(entry));
}

static inline bool is_same(struct key one, struct key other)
{
    return one.words[0] == other.words[0] && one.words[1] == other.words[1] &&
           one.is_ipv6 == other.is_ipv6;
}

/* The slot of the key's group, or the free one where it belongs. */
static inline uint32_t *slot_of(const struct host_table *table, struct key key)
{
    uint32_t hash = (uint32_t)hash_address(key.words[0], key.words[1], table->seed);
    size_t slot = hash * table->slot_count >> 32;
    while (table->slots[slot] &&
           !is_same(key_of_end(table, table->groups[table->slots[slot] - 1].last_end - 1), key))
        slot = slot + 1 < table->slot_count ? slot + 1 : 0;
    return &table->slots[slot];
}

static void *with_room(void *array, size_t *room, size_t count, size_t size)
{
    if (count <= *room)
        return array;
    free(array);
    *room = count;
    return must(malloc(count * size));
}

void host_table_begin(struct host_table *table, const struct samples *samples,
                      const unsigned prefixes[2], size_t ends)
{
    static const uint8_t ones[16] = {255, 255, 255, 255, 255, 255, 255, 255,
                                     255, 255, 255, 255, 255, 255, 255, 255};
    if (!table->seed)
        arc4random_buf(&table->seed, sizeof table->seed);
    for (size_t family = 0; family < 2; family++) {
        table->prefixes[family] = prefixes[family];
        memcpy(table->masks[family], prefix_of(ones, family, prefixes[family]).bytes, sizeof ones);
    }
    table->samples = samples;
    table->group_count = 0;
    table->slot_count = MAX(2 * ends, 4 * MIN(ends, 32768)) + 1; /* sparser while that is cheap */
    table->groups = with_room(table->groups, &table->group_room, ends + 1, sizeof *table->groups);
    table->slots =
        with_room(table->slots, &table->slot_room, table->slot_count, sizeof *table->slots);
    table->earlier = with_room(table->earlier, &table->earlier_room, 2 * item_count(samples) + 1,
                               sizeof *table->earlier);
    memset(table->slots, 0, table->slot_count * sizeof *table->slots);
}

void host_table_release(struct host_table *table)
{
    free(table->groups);
    free(table->slots);
    free(table->earlier);
}

void host_table_add(struct host_table *table, size_t item, enum side side, double amount)
{
    size_t end = 2 * item + side;
    uint32_t *slot = slot_of(table, key_of_end(table, end));
    if (!*slot) {
        table->groups[table->group_count++] = (struct host_group){0};
        *slot = (uint32_t)table->group_count;
    }
    struct host_group *group = &table->groups[*slot - 1];
    table->earlier[end] = group->last_end;
    group->last_end = (uint32_t)end + 1;
    group->items += amount > 0;
    group->amount += amount;
}

void host_table_fill(struct host_table *table, const struct samples *samples,
                     const unsigned prefixes[2], enum side side, enum amount amount)
{
    size_t items = item_count(samples);
    host_table_begin(table, samples, prefixes, side == SIDES ? 2 * items : items);
    for (size_t item = 0; item < items; item++) {
        double weight = item_weight(samples, item, amount);
        host_table_add(table, item, side % SIDES, weight);
        if (side == SIDES && !is_same(key_of_end(table, 2 * item), key_of_end(table, 2 * item + 1)))
            host_table_add(table, item, AS_DESTINATION, weight);
    }
}

const struct host_group *host_table_find(const struct host_table *table,
                                         const struct prefix *address)
{
    uint32_t slot = *slot_of(table, key_of(table, address->bytes, address->is_ipv6));
    return slot ? &table->groups[slot - 1] : NULL;
}

struct prefix group_address(const struct host_table *table, const struct host_group *group)
{
    size_t end = group->last_end - 1;
    const struct sample_entry *entry = item_entry(table->samples, end / 2);
    return prefix_of(entry_address(entry, end % 2), entry_is_ipv6(entry),
                     table->prefixes[entry_is_ipv6(entry)]);
}

void group_items(const struct host_table *table, const struct host_group *group,
                 struct subset *subset)
{
    subset->samples = table->samples;
    subset->count = 0;
    for (uint32_t end = group ? group->last_end : 0; end; end = table->earlier[end - 1])
        subset_add(subset, (end - 1) / 2);
}
