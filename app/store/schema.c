#include "store/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/basics.h"
#include "base/bytes.h"

#define APPLICATION_ID 0x686c6c6d /* "hllm" */

#define RECORD_DEFINITIONS                                                                         \
    "  filter TEXT NOT NULL,\n"                                                                    \
    "  start INTEGER NOT NULL, end INTEGER NOT NULL,\n"                                            \
    "  first_packet INTEGER NOT NULL, last_packet INTEGER NOT NULL,\n"                             \
    "  bytes INTEGER NOT NULL, ip_packets INTEGER NOT NULL, non_ip INTEGER NOT NULL,\n"            \
    "  undecoded INTEGER NOT NULL, filtered INTEGER NOT NULL,\n"                                   \
    "  dropped INTEGER NOT NULL, drops_known INTEGER NOT NULL, links_down INTEGER NOT NULL,\n"     \
    "  top_floor INTEGER NOT NULL, top TEXT NOT NULL,\n"                                           \
    "  flows BLOB NOT NULL, sources BLOB NOT NULL, destinations BLOB NOT NULL\n"

static const char tables[] =
    "CREATE TABLE method (identity TEXT, precision INTEGER NOT NULL);\n"
    "INSERT INTO method VALUES (NULL, 0);\n"
    "CREATE TABLE sensors (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE,\n"
    "  longest INTEGER NOT NULL);\n"
    "CREATE TABLE intervals (sensor INTEGER NOT NULL REFERENCES sensors, run INTEGER NOT "
    "NULL,\n" RECORD_DEFINITIONS ");\n"
    "CREATE INDEX intervals_by_start ON intervals (sensor, start);\n"
    "CREATE TABLE rollups (sensor INTEGER NOT NULL REFERENCES sensors,\n"
    "  span INTEGER NOT NULL, bucket INTEGER NOT NULL,\n" RECORD_DEFINITIONS ");\n"
    "CREATE UNIQUE INDEX rollups_by_bucket ON rollups (sensor, span, bucket, filter);\n";

static bool write_schema(const char *draft, const char *path, struct error *error)
{
    /* The log lets queries run beside a writer. It comes last, so the rest is in the file. */
    char *script = text_of("BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s COMMIT;"
                           "PRAGMA journal_mode = WAL;",
                           APPLICATION_ID, SCHEMA_VERSION, tables);
    sqlite3 *handle;
    bool is_written = sqlite3_open(draft, &handle) == SQLITE_OK &&
                      sqlite3_exec(handle, script, NULL, NULL, NULL) == SQLITE_OK;
    if (!is_written)
        error_set(error, "cannot make %s: %s", path, sqlite3_errmsg(handle));
    sqlite3_close(handle);
    free(script);
    return is_written;
}

bool schema_create(const char *path, struct error *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && (status.st_size > 0 || !S_ISREG(status.st_mode)))
        return true;

    char *draft = text_of("%s%s.XXXXXX", *path == '/' ? "" : "./", path);
    int file = mkstemp(draft);
    bool is_made = file >= 0 || fail(error, "cannot make %s: %s", path, strerror(errno));
    if (is_made) {
        close(file);
        is_made = write_schema(draft, path, error);
        /* If another run was quicker, its file stands. */
        if (is_made &&
            renameat2(AT_FDCWD, draft, AT_FDCWD, path, exists ? 0 : RENAME_NOREPLACE) != 0 &&
            errno != EEXIST)
            is_made = fail(error, "cannot make %s: %s", path, strerror(errno));
        unlink(draft);
    }
    free(draft);
    return is_made;
}

bool schema_check_version(const char *path, long long version, struct error *error)
{
    return version == SCHEMA_VERSION ||
           fail(error, "%s has history schema %lld, and this hllmon knows only %d; use a newer one",
                path, version, SCHEMA_VERSION);
}

/* https://www.sqlite.org/fileformat.html#the_database_header */
bool schema_recognise(const char *path, struct error *error)
{
    enum {
        USER_VERSION_AT = 60,
        APPLICATION_ID_AT = 68
    };

    uint8_t header[100] = {0};
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_read = (file >= 0 && pread(file, header, sizeof header, 0) >= 0) ||
                   fail(error, "%s: %s", path, strerror(errno));
    if (file >= 0)
        close(file);
    if (!is_read)
        return false;
    if (memcmp(header, "SQLite format 3", 16) != 0 ||
        load_be32(header + APPLICATION_ID_AT) != APPLICATION_ID)
        return fail(error, "%s is not a history file of hllmon, and is left alone", path);
    return schema_check_version(path, load_be32(header + USER_VERSION_AT), error);
}
