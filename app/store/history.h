/* History files. docs/history.md describes their schema, which database.c holds. */
#ifndef STORE_HISTORY_H
#define STORE_HISTORY_H

#include "store/archive.h"
#include "store/outbox.h"

/* Makes the file if there is none. `keep` is 0 to keep everything. */
struct courier *history_writer_open(const char *path, const struct run_info *info, nanos keep,
                                    struct error *error);

/*
 * Reads the wanted sensors, or all if that list is empty. An interval that one of the earlier
 * archives has too, as a copy of a file does, is left out. The arguments outlive the archive.
 */
struct archive *history_reader_open(const char *path, const struct strings *wanted,
                                    struct archive *const *earlier, size_t earlier_count,
                                    struct error *error);

#endif
