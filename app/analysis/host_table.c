#include "analysis/host_table.h"

#include "analysis/address_hash.h"
#include "base/bytes.h"

/* So many ends are looked up side by side, since each may wait for memory. */
#define BATCH_SIZE 64

struct key {
    uint64_t address[2];
    bool is_ipv6;
    size_t first_slot;
};

struct addition {
    struct key key;
    size_t end;
    double amount;
};

static ALWAYS_INLINE struct key key_of(const struct host_table *table, const uint8_t *address,
                                       bool is_ipv6)
{
    uint64_t first = is_ipv6 ? load64(address) : htole64(load_le32(address));
    uint64_t second = is_ipv6 ? load64(address + 8) : 0;
    first &= table->masks[is_ipv6][0];
    second &= table->masks[is_ipv6][1];
    uint32_t hash = (uint32_t)hash_address(first, second, table->seed);
    return (struct key){{first, second}, is_ipv6, hash * table->slot_count >> 32};
}

static inline bool is_key_of(const struct host_group *group, const struct key *key)
{
    return group->address[0] == key->address[0] && group->address[1] == key->address[1] &&
           group->is_ipv6 == key->is_ipv6;
}

/* The slot of the key's group, or the free one where it belongs. */
static inline uint32_t *slot_of(const struct host_table *table, const struct key *key)
{
    size_t slot = key->first_slot;
    while (table->slots[slot] && !is_key_of(&table->groups[table->slots[slot] - 1], key))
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

static void begin(struct host_table *table, const struct samples *samples,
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
    *table = (struct host_table){0};
}

static void add(struct host_table *table, const struct addition *addition)
{
    const struct key *key = &addition->key;
    uint32_t *slot = slot_of(table, key);
    if (!*slot) {
        table->groups[table->group_count++] =
            (struct host_group){{key->address[0], key->address[1]}, key->is_ipv6};
        *slot = (uint32_t)table->group_count;
    }

    struct host_group *group = &table->groups[*slot - 1];
    if (group->last_end && (group->last_end - 1) / 2 == addition->end / 2)
        return; /* both ends of the item are in it */
    table->earlier[addition->end] = group->last_end;
    group->last_end = (uint32_t)addition->end + 1;
    group->items += addition->amount > 0;
    group->amount += addition->amount;
}

static void add_batch(struct host_table *table, const struct addition *batch, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t slot = table->slots[batch[i].key.first_slot];
        __builtin_prefetch(&table->groups[slot - (slot > 0)], 1);
    }
    for (size_t i = 0; i < count; i++)
        add(table, &batch[i]);
}

void host_table_fill(struct host_table *table, const struct samples *samples, size_t items,
                     const unsigned prefixes[2], enum side side, enum amount amount)
{
    const size_t sides = side == SIDES ? 2 : 1;
    begin(table, samples, prefixes, sides * items);

    for (size_t item = 0; item < items;) {
        struct addition batch[BATCH_SIZE];
        size_t count = 0;
        for (; item < items && count + sides <= BATCH_SIZE; item++) {
            const struct sample_entry *entry = item_entry(samples, item);
            double weight = item_weight(samples, item, amount);
            for (size_t end = side % SIDES; end < side % SIDES + sides; end++)
                batch[count++] = (struct addition){
                    key_of(table, entry_address(entry, end), entry_is_ipv6(entry)), 2 * item + end,
                    weight};
        }
        add_batch(table, batch, count);
    }
}

const struct host_group *host_table_find(const struct host_table *table,
                                         const struct prefix *address)
{
    struct key key = key_of(table, address->bytes, address->is_ipv6);
    uint32_t slot = *slot_of(table, &key);
    return slot ? &table->groups[slot - 1] : NULL;
}

struct prefix group_address(const struct host_table *table, const struct host_group *group)
{
    return prefix_of((const uint8_t *)group->address, group->is_ipv6,
                     table->prefixes[group->is_ipv6]);
}

void group_items(const struct host_table *table, const struct host_group *group,
                 struct subset *subset)
{
    subset->samples = table->samples;
    subset->count = 0;
    for (uint32_t end = group ? group->last_end : 0; end; end = table->earlier[end - 1])
        subset_add(subset, (end - 1) / 2);
}
