#include "query/copies.h"

#include "store/extent.h"

/* A search of another store for the packets of one record. */
struct copy_search {
    struct visitor visitor;
    struct selection range;
    const struct record *ours;
    bool is_rollup;
    bool wins_ties; /* the other store does */
    bool is_found;
};

/* Live rows have their own times as their packets', so two of them can only be equal or unlike. */
static bool is_live(const struct record *record, const struct traffic *traffic)
{
    return traffic->last == record_number(record, COLUMN_END);
}

static bool counts_instead(const struct record *record, const struct copy_search *search)
{
    struct extent theirs = extent_of(record), ours = extent_of(search->ours);
    bool counts =
        extent_covers(&theirs, &ours) &&
        (extent_covers(&ours, &theirs) ? search->wins_ties : !is_live(record, &theirs.traffic));
    extent_release(&theirs);
    extent_release(&ours);
    return counts;
}

static bool compare_record(struct visitor *visitor, const struct record *record, bool is_rollup)
{
    struct copy_search *search = (struct copy_search *)visitor;
    (void)is_rollup;

    search->is_found = record_number(record, COLUMN_START) < search->range.to &&
                       record_number(record, COLUMN_END) > search->range.after &&
                       record_is_intact(record) &&
                       (search->is_rollup || counts_instead(record, search));
    return !search->is_found;
}

bool store_supersedes(struct store_reader *store, struct selection range, bool wins_ties,
                      const struct record *record, bool is_rollup)
{
    struct traffic times = record_traffic(record);
    struct copy_search search = {{compare_record}, range, record, is_rollup, wins_ties};
    if (store->merges_sensors || strings_contain(&store->sensors, record->sensor))
        store->find(store, record->sensor, &times, &search.visitor);
    return search.is_found;
}
