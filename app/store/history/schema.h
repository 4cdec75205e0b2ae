/* Making a history file, and upgrading an older one. */
#ifndef STORE_HISTORY_SCHEMA_H
#define STORE_HISTORY_SCHEMA_H

#include "store/history/database.h"
#include "store/items.h"

/* The lengths of the roll-ups, each a multiple of the one before. */
#define ROLLUP_LEVELS 3
extern const nanos rollup_spans[ROLLUP_LEVELS];

/*
 * Does nothing if the file is there and not empty. It appears whole, and private to its owner. The
 * caller keeps other runs from doing the same meanwhile.
 */
bool schema_create(const char *path, struct error *error);

/* In a transaction. It rewrites no record, so it is quick however large the file. */
void schema_upgrade(struct database *database);

#endif
