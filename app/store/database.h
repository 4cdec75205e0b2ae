/* A history file as a SQLite database: opening it, and moving records in and out of its rows. */
#ifndef STORE_DATABASE_H
#define STORE_DATABASE_H

#include <sqlite3.h>

#include "store/record.h"

/* The columns that the tables `intervals` and `rollups` share, and parameters of the same names. */
#define RECORD_COLUMNS                                                                             \
    "filter, start, end, first_packet, last_packet, bytes, ip_packets, non_ip, undecoded, "        \
    "filtered, top_floor, dropped, drops_known, links_down, top, flows, sources, destinations"
#define RECORD_PARAMETERS                                                                          \
    ":filter, :start, :end, :first_packet, :last_packet, :bytes, :ip_packets, :non_ip, "           \
    ":undecoded, :filtered, :top_floor, :dropped, :drops_known, :links_down, :top, :flows, "       \
    ":sources, :destinations"

/* The lengths of the roll-ups, each a multiple of the one before. */
#define ROLLUP_LEVELS 3
extern const nanos rollup_spans[ROLLUP_LEVELS];

/*
 * The first error sticks, and makes the later calls do nothing. So a transaction is written
 * straight through, and checked once at its end.
 */
struct database {
    const char *path;
    sqlite3 *handle;
    bool has_failed;
    struct error error;
};

/* Refuses, and leaves untouched, a file that is not ours or is of a later schema. */
bool database_open(struct database *database, const char *path, bool for_writing);
void database_close(struct database *database);

/* Prepared once, by its text. It comes reset. */
sqlite3_stmt *database_prepare(struct database *database, const char *sql);

void bind_number(sqlite3_stmt *statement, const char *name, int64_t value);
/* These bind without copying. A record sets those of its parameters that the statement has. */
void bind_text(sqlite3_stmt *statement, const char *name, const char *text);
void bind_record(sqlite3_stmt *statement, const struct record *record);

/* Returns whether there is a row. */
bool database_step(struct database *database, sqlite3_stmt *statement);

/* Runs it, and returns the first column of its first row; `otherwise` for none, or for NULL. */
int64_t database_number(struct database *database, sqlite3_stmt *statement, int64_t otherwise);

void database_run(struct database *database, const char *sql);

/* Commits and returns true, or rolls back after an error, of which only the text remains. */
bool database_end(struct database *database);

/* The current row of a SELECT of RECORD_COLUMNS, until the next step. */
struct record database_record(sqlite3_stmt *statement, const char *sensor);

/* Whether the sensor of this name has an interval just like the record. */
bool database_has_twin(struct database *database, const struct record *record);

#endif
