#include "store/database.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

#include "base/basics.h"
#include "store/schema.h"

#define BUSY_MILLISECONDS 5000

const nanos rollup_spans[ROLLUP_LEVELS] = {10 * MINUTE, HOUR, DAY};

static bool check(struct database *database, int result)
{
    if (result != SQLITE_OK && result != SQLITE_ROW && result != SQLITE_DONE &&
        !database->has_failed) {
        database->has_failed = true;
        error_set(&database->error, "%s: %s", database->path, sqlite3_errmsg(database->handle));
    }
    return !database->has_failed;
}

/* Without a log beside it, nobody is writing it; and SQLite could not make its own files there. */
static bool is_at_rest_and_read_only(const char *path)
{
    char *log = text_of("%s-wal", path), *folder = text_of("%s", path);
    bool is_so =
        access(log, F_OK) != 0 && (access(dirname(folder), W_OK) != 0 || access(path, W_OK) != 0);
    free(log);
    free(folder);
    return is_so;
}

/* Every byte is escaped, so that no name is read as a parameter or as ":memory:". */
static char *uri_of(const char *real_path, const char *parameters)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, "file:");
    for (; *real_path; real_path++)
        sqlite3_str_appendf(uri, "%%%02x", (unsigned char)*real_path);
    sqlite3_str_appendall(uri, parameters);
    return must(sqlite3_str_finish(uri));
}

bool database_open(struct database *database, const char *path, bool for_writing)
{
    *database = (struct database){.path = path};
    if ((for_writing && !schema_create(path, &database->error)) ||
        !schema_recognise(path, &database->error))
        return false;
    char *real_path = realpath(path, NULL);
    if (!real_path)
        return fail(&database->error, "%s: %s", path, strerror(errno));

    /* A reader opens it for writing too, so that the last one to close it can remove the log. */
    char *uri = uri_of(real_path,
                       !for_writing && is_at_rest_and_read_only(real_path) ? "?immutable=1" : "");
    check(database,
          sqlite3_open_v2(uri, &database->handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI, NULL));
    sqlite3_free(uri);
    free(real_path);

    sqlite3_busy_timeout(database->handle, BUSY_MILLISECONDS);
    database_run(database,
                 for_writing ? "PRAGMA journal_size_limit = 16777216" : "PRAGMA query_only = 1");
    int64_t version =
        database_number(database, database_prepare(database, "PRAGMA user_version"), 0);
    if (!database->has_failed && schema_check_version(path, version, &database->error))
        return true;
    database_close(database);
    return false;
}

void database_close(struct database *database)
{
    for (sqlite3_stmt *statement;
         database->handle && (statement = sqlite3_next_stmt(database->handle, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(database->handle);
}

sqlite3_stmt *database_prepare(struct database *database, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    if (database->has_failed)
        return NULL;
    while ((statement = sqlite3_next_stmt(database->handle, statement))) {
        if (strcmp(sqlite3_sql(statement), sql) == 0) {
            sqlite3_reset(statement);
            return statement;
        }
    }
    check(database, sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL));
    return statement;
}

static int place_of(sqlite3_stmt *statement, const char *name)
{
    return statement ? sqlite3_bind_parameter_index(statement, name) : 0;
}

void bind_number(sqlite3_stmt *statement, const char *name, int64_t value)
{
    int place = place_of(statement, name);
    if (place)
        sqlite3_bind_int64(statement, place, value);
}

void bind_text(sqlite3_stmt *statement, const char *name, const char *text)
{
    int place = place_of(statement, name);
    if (place)
        sqlite3_bind_text(statement, place, text, -1, SQLITE_STATIC);
}

static int place_of_column(sqlite3_stmt *statement, const char *column)
{
    char name[32];
    snprintf(name, sizeof name, ":%s", column);
    return place_of(statement, name);
}

void bind_record(sqlite3_stmt *statement, const struct record *record)
{
    int64_t numbers[RECORD_NUMBERS];
    record_get_numbers(record, numbers);

    bind_text(statement, ":name", record->sensor);
    bind_text(statement, ":filter", record->filter);
    bind_text(statement, ":top", record->top);
    for (size_t i = 0; i < RECORD_NUMBERS; i++) {
        int place = place_of_column(statement, record_number_names[i]);
        if (place)
            sqlite3_bind_int64(statement, place, numbers[i]);
    }
    for (enum measure m = 0; m < MEASURES; m++) {
        struct blob sketch = record->sketches[m];
        int place = place_of_column(statement, measure_names[m]);
        if (place)
            sqlite3_bind_blob64(statement, place, sketch.bytes, sketch.size, SQLITE_STATIC);
    }
}

struct record database_record(sqlite3_stmt *statement, const char *sensor)
{
    struct record record = {.sensor = sensor};
    int64_t numbers[RECORD_NUMBERS];
    int column = 0;

    record.filter = (const char *)sqlite3_column_text(statement, column++);
    for (size_t i = 0; i < RECORD_NUMBERS; i++)
        numbers[i] = sqlite3_column_int64(statement, column++);
    record_set_numbers(&record, numbers);
    record.top = (const char *)sqlite3_column_text(statement, column++);
    for (enum measure m = 0; m < MEASURES; m++, column++) {
        record.sketches[m].bytes = sqlite3_column_blob(statement, column);
        record.sketches[m].size = (size_t)sqlite3_column_bytes(statement, column);
    }
    return record;
}

bool database_step(struct database *database, sqlite3_stmt *statement)
{
    if (database->has_failed)
        return false;
    int result = sqlite3_step(statement);
    return check(database, result) && result == SQLITE_ROW;
}

int64_t database_number(struct database *database, sqlite3_stmt *statement, int64_t otherwise)
{
    if (database_step(database, statement) && sqlite3_column_type(statement, 0) != SQLITE_NULL)
        otherwise = sqlite3_column_int64(statement, 0);
    sqlite3_reset(statement);
    return otherwise;
}

void database_run(struct database *database, const char *sql)
{
    database_number(database, database_prepare(database, sql), 0);
}

bool database_end(struct database *database)
{
    for (sqlite3_stmt *statement = NULL;
         (statement = sqlite3_next_stmt(database->handle, statement));)
        sqlite3_reset(statement);
    if (!sqlite3_get_autocommit(database->handle))
        database_run(database, "COMMIT");

    bool succeeded = !database->has_failed;
    if (!sqlite3_get_autocommit(database->handle))
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    database->has_failed = false;
    return succeeded;
}

bool database_has_twin(struct database *database, const struct record *record)
{
    sqlite3_stmt *twin = database_prepare(
        database,
        "SELECT 1 FROM intervals WHERE sensor = (SELECT id FROM sensors WHERE name = :name) "
        "AND start = :start AND end = :end AND first_packet = :first_packet "
        "AND last_packet = :last_packet AND bytes = :bytes AND ip_packets = :ip_packets "
        "AND non_ip = :non_ip AND undecoded = :undecoded AND flows = :flows");
    bind_record(twin, record);
    return database_number(database, twin, false);
}
