/*
 * Locks among the writers of a history. They are on its folder, since only SQLite may open the
 * file; and they end with the process, however that ends.
 */
#ifndef STORE_HISTORY_FOLDER_LOCK_H
#define STORE_HISTORY_FOLDER_LOCK_H

#include "base/basics.h"
#include "base/nanos.h"

struct folder_lock {
    int folder;         /* closing it releases all; -1 if it cannot be opened, and locks nothing */
    uint64_t name_hash; /* of the history in it */
};

struct folder_lock folder_lock_open(const char *history);

/* Calls schema_create while no other run does. */
bool folder_lock_create_history(const struct folder_lock *lock, const char *history,
                                struct error *error);

/* Returns false if another run holds this claim on the history. */
bool folder_lock_claim(const struct folder_lock *lock, uint64_t claim);

#endif
