/* Which store's record counts, where several have the same packets. */
#ifndef QUERY_COPIES_H
#define QUERY_COPIES_H

#include "store/reader.h"

/*
 * For another store's interval, whether this store has one in `range` that counts instead: a larger
 * one, or an equal one if it `wins_ties`. For a roll-up, whether it has any that could.
 */
bool store_supersedes(struct store_reader *store, struct selection range, bool wins_ties,
                      const struct record *record, bool is_rollup);

#endif
