#include "store/history.h"
#include "store/rollup.h"

struct writer {
    struct courier courier;
    struct database database;
    const struct run_info *info;
    struct identity identity;
    nanos keep, kept_from;

    /* So that a refused replay can take back what it added. */
    int64_t run;
    nanos first_start, last_start;
};

/* In a transaction. A file takes the identity of whoever first stores something in it. */
static bool claim(struct writer *writer, struct error *error)
{
    struct database *database = &writer->database;
    sqlite3_stmt *stored = database_prepare(
        database, "SELECT identity FROM method WHERE EXISTS (SELECT 1 FROM sensors)");
    struct identity theirs = writer->identity;
    if (database_step(database, stored) &&
        !identity_parse((const char *)sqlite3_column_text(stored, 0), &theirs))
        return fail(error, "%s is damaged: it does not say how it was counted", database->path);
    sqlite3_reset(stored);
    if (!identities_match(&writer->identity, "this run", &theirs, database->path, error))
        return false;

    struct short_text identity = identity_text(&writer->identity);
    sqlite3_stmt *update = database_prepare(
        database, "UPDATE method SET identity = :identity, precision = max(precision, :precision)");
    bind_text(update, ":identity", identity.text);
    bind_number(update, ":precision", writer->info->method->precision);
    database_step(database, update);
    return true;
}

/* Returns its number. Its longest interval bounds the search for one that reaches over a time. */
static int64_t enrol_sensor(struct writer *writer, nanos length)
{
    sqlite3_stmt *enrol = database_prepare(
        &writer->database,
        "INSERT INTO sensors (name, longest) VALUES (:name, :length) "
        "ON CONFLICT (name) DO UPDATE SET longest = max(longest, :length) RETURNING id");
    bind_text(enrol, ":name", writer->info->sensor);
    bind_number(enrol, ":length", length);
    return database_number(&writer->database, enrol, 0);
}

/* A rotated file may begin in the very microsecond in which the one before it ends. */
static bool overlaps(struct writer *writer, int64_t sensor, const struct record *record)
{
    sqlite3_stmt *overlap = database_prepare(
        &writer->database,
        "SELECT 1 FROM intervals WHERE sensor = :sensor AND start <= :last_packet "
        "AND start >= :first_packet - (SELECT longest FROM sensors WHERE id = :sensor) "
        "AND first_packet <= :last_packet AND last_packet >= :first_packet "
        "AND NOT (first_packet < last_packet AND :first_packet < :last_packet "
        "         AND (first_packet = :last_packet OR last_packet = :first_packet))");
    bind_number(overlap, ":sensor", sensor);
    bind_record(overlap, record);
    return database_number(&writer->database, overlap, false);
}

static void insert(struct writer *writer, int64_t sensor, const struct record *record)
{
    sqlite3_stmt *insert =
        database_prepare(&writer->database, "INSERT INTO intervals (sensor, run, " RECORD_COLUMNS
                                            ") VALUES (:sensor, :run, " RECORD_PARAMETERS ")");
    bind_number(insert, ":sensor", sensor);
    bind_number(insert, ":run", writer->run);
    bind_record(insert, record);
    database_step(&writer->database, insert);
    writer->first_start = MIN(writer->first_start, record->start);
    writer->last_start = MAX(writer->last_start, record->start);
}

/* Else saving the capture again, under another sensor's name, would double its first rows. */
static void take_back_run(struct writer *writer, struct roller *roller)
{
    sqlite3_stmt *delete =
        database_prepare(&writer->database, "DELETE FROM intervals WHERE sensor = :sensor AND "
                                            "start BETWEEN :first AND :last AND run = :run");
    bind_number(delete, ":sensor", roller->sensor);
    bind_number(delete, ":first", writer->first_start);
    bind_number(delete, ":last", writer->last_start);
    bind_number(delete, ":run", writer->run);
    database_step(&writer->database, delete);
    group_clear(&roller->pending);
    if (writer->first_start <= writer->last_start)
        roller_rebuild(roller, writer->first_start, writer->last_start);
}

static bool add_records(struct writer *writer, struct record *const *records, size_t count,
                        struct error *error)
{
    struct roller roller = {.database = &writer->database};

    for (size_t i = 0; i < count; i++) {
        const struct record *record = records[i];
        roller.sensor = enrol_sensor(writer, record->end - record->start);
        if (database_has_twin(&writer->database, record))
            continue;
        /* Live packets are always new, even when the clock has stepped back over stored times. */
        if (writer->info->command == RUN_REPLAY && overlaps(writer, roller.sensor, record)) {
            take_back_run(writer, &roller);
            return fail(error,
                        "%s already has other packets of the sensor '%s' around %s, so nothing of "
                        "this replay is saved. If it is from another tap, name that with --sensor",
                        writer->database.path, record->sensor,
                        time_text(record->traffic.first).text);
        }
        insert(writer, roller.sensor, record);
        roller_add(&roller, record);
    }
    roller_flush(&roller);
    return true;
}

/* From the earlier of now and the newest interval, so that a stray row ahead cannot empty it. */
static void drop_old_days(struct writer *writer)
{
    static const char *const deletions[] = {
        "DELETE FROM intervals WHERE sensor IN (SELECT id FROM sensors) AND start < :from",
        "DELETE FROM rollups WHERE bucket < :from",
    };
    struct database *database = &writer->database;

    sqlite3_stmt *newest = database_prepare(
        database, "SELECT max((SELECT max(start) FROM intervals WHERE sensor = id)) FROM sensors");
    nanos latest = database_number(database, newest, 0), now = wall_clock();
    nanos from = align_down(MAX(MIN(latest, now) - writer->keep, 0), DAY);
    if (from != writer->kept_from) {
        database_run(database, "BEGIN IMMEDIATE");
        for (size_t i = 0; i < LENGTH(deletions); i++) {
            sqlite3_stmt *delete = database_prepare(database, deletions[i]);
            bind_number(delete, ":from", from);
            database_step(database, delete);
        }
    }
    if (database_end(database))
        writer->kept_from = from;
}

static enum delivery write_batch(struct courier *courier, struct record *const *records,
                                 size_t count, struct error *error)
{
    struct writer *writer = (struct writer *)courier;

    database_run(&writer->database, "BEGIN IMMEDIATE");
    bool is_accepted = claim(writer, error) && add_records(writer, records, count, error);
    if (!database_end(&writer->database)) {
        *error = writer->database.error;
        return TRY_LATER;
    }
    if (is_accepted && count > 0 && writer->keep)
        drop_old_days(writer);
    return is_accepted ? DELIVERED : REFUSED;
}

static void close_writer(struct courier *courier)
{
    database_close(&((struct writer *)courier)->database);
    free(courier);
}

struct courier *history_writer_open(const char *path, const struct run_info *info, nanos keep,
                                    struct error *error)
{
    struct writer *writer = must(malloc(sizeof *writer));
    *writer = (struct writer){
        .courier = {path, write_batch, close_writer},
        .info = info,
        .identity = identity_of_run(info),
        .keep = keep,
        .first_start = NEVER,
    };
    arc4random_buf(&writer->run, sizeof writer->run);
    if (!database_open(&writer->database, path, true)) {
        *error = writer->database.error;
        free(writer);
        return NULL;
    }
    /* An empty batch finds out now whether the file will take any. */
    if (write_batch(&writer->courier, NULL, 0, error) == DELIVERED)
        return &writer->courier;
    close_writer(&writer->courier);
    return NULL;
}
