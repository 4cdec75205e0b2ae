#include "store/database.h"
#include "store/history.h"

struct reader {
    struct archive archive;
    struct database database;
    struct archive *const *earlier;
    size_t earlier_count;
};

#define OF_SENSOR "sensor = (SELECT id FROM sensors WHERE name = :name) "

static void close_reader(struct archive *archive)
{
    database_close(&((struct reader *)archive)->database);
    strings_clear(&archive->sensors);
    free(archive);
}

static void end_reading(struct reader *reader)
{
    const char *text = reader->database.error.text;
    if (!database_end(&reader->database))
        archive_note_damage(&reader->archive, text + strlen(reader->archive.name) + strlen(": "));
}

static sqlite3_stmt *prepare_range(struct reader *reader, const char *sql, const char *sensor,
                                   nanos from, nanos to)
{
    sqlite3_stmt *statement = database_prepare(&reader->database, sql);
    bind_text(statement, ":name", sensor);
    bind_number(statement, ":from", from);
    bind_number(statement, ":to", to);
    return statement;
}

/* The least of a time that the statement finds for each sensor. */
static nanos earliest_of(struct reader *reader, const char *sql, nanos from, nanos otherwise)
{
    const struct strings *sensors = &reader->archive.sensors;
    nanos earliest = otherwise;
    for (size_t i = 0; i < sensors->count; i++) {
        sqlite3_stmt *statement = prepare_range(reader, sql, sensors->items[i], from, TIME_MAX);
        nanos found = database_number(&reader->database, statement, otherwise);
        earliest = MIN(earliest, MAX(found, 0));
    }
    end_reading(reader);
    return earliest;
}

static nanos reach_back(struct archive *archive, nanos time)
{
    return earliest_of(
        (struct reader *)archive,
        "SELECT min(start) FROM intervals WHERE " OF_SENSOR "AND start < :from AND "
        "start > :from - (SELECT longest FROM sensors WHERE name = :name) AND end > :from",
        time, time);
}

static const char first_start[] =
    "SELECT min(start) FROM intervals WHERE " OF_SENSOR "AND start BETWEEN :from AND :to";

static nanos next_start(struct archive *archive, nanos from)
{
    nanos start = earliest_of((struct reader *)archive, first_start, from, NEVER);
    return MAX(start, from); /* a damaged index must not send the query back */
}

/* An earlier archive that is a history file with this sensor, or NULL. */
static struct reader *earlier_with(const struct reader *reader, size_t which, const char *sensor)
{
    struct archive *other = reader->earlier[which];
    return other->close == close_reader && strings_contain(&other->sensors, sensor)
               ? (struct reader *)other
               : NULL;
}

static bool is_read_already(const struct reader *reader, const struct record *record)
{
    for (size_t i = 0; i < reader->earlier_count; i++) {
        struct reader *other = earlier_with(reader, i, record->sensor);
        if (other && database_has_twin(&other->database, record))
            return true;
    }
    return false;
}

static bool may_be_read_already(const struct reader *reader, const char *sensor, nanos from,
                                nanos to)
{
    for (size_t i = 0; i < reader->earlier_count; i++) {
        struct reader *other = earlier_with(reader, i, sensor);
        if (other &&
            database_number(&other->database,
                            prepare_range(other, first_start, sensor, from, to - 1), -1) >= 0)
            return true;
    }
    return false;
}

struct range {
    const char *sensor;
    nanos from, to;
};

/* From the roll-ups of this span or, if it is 0, from the intervals. */
static void add_rows(struct reader *reader, struct range range, nanos span, struct group *group)
{
    const char *sql = span ? "SELECT " RECORD_COLUMNS " FROM rollups WHERE " OF_SENSOR
                             "AND span = :span AND bucket >= :from AND bucket < :to"
                           : "SELECT " RECORD_COLUMNS " FROM intervals WHERE " OF_SENSOR
                             "AND start >= :from AND start < :to";
    if (range.from >= range.to)
        return;
    sqlite3_stmt *rows = prepare_range(reader, sql, range.sensor, range.from, range.to);
    bind_number(rows, ":span", span);
    while (database_step(&reader->database, rows)) {
        struct record record = database_record(rows, range.sensor);
        if ((span || !is_read_already(reader, &record)) && !group_add(group, &record, true))
            archive_note_damage(&reader->archive, "a stored row is damaged");
    }
}

/* Each level reads the two ends of the range, up to where the next longer spans begin. */
static void add_range(struct reader *reader, struct range range, size_t levels, struct group *group)
{
    nanos span = 0;
    for (size_t level = 0; level < levels; span = rollup_spans[level++]) {
        nanos longer = rollup_spans[level];
        nanos from = align_down(range.from + longer - 1, longer), to = align_down(range.to, longer);
        if (from >= to)
            break;
        add_rows(reader, (struct range){range.sensor, range.from, from}, span, group);
        add_rows(reader, (struct range){range.sensor, to, range.to}, span, group);
        range.from = from;
        range.to = to;
    }
    add_rows(reader, range, span, group);
}

static void read_range(struct archive *archive, nanos from, nanos to, struct group *group)
{
    struct reader *reader = (struct reader *)archive;

    for (size_t i = 0; i < archive->sensors.count; i++) {
        struct range range = {archive->sensors.items[i], from, MIN(to, TIME_MAX + DAY)};
        /* A roll-up cannot leave out the intervals that another file has too. */
        bool is_shared = may_be_read_already(reader, range.sensor, from, range.to);
        database_run(&reader->database, "BEGIN");
        add_range(reader, range, is_shared ? 0 : ROLLUP_LEVELS, group);
        end_reading(reader);
    }
}

static bool read_contents(struct reader *reader, const struct strings *wanted, struct error *error)
{
    struct archive *archive = &reader->archive;
    struct database *database = &reader->database;
    bool is_identified = true;

    sqlite3_stmt *rows =
        database_prepare(database, "SELECT name, identity, precision FROM sensors, method");
    while (is_identified && database_step(database, rows)) {
        const char *name = (const char *)sqlite3_column_text(rows, 0);
        int precision = sqlite3_column_int(rows, 2);
        is_identified =
            identity_parse((const char *)sqlite3_column_text(rows, 1), &archive->identity) &&
            precision >= HLL_MIN_PRECISION && precision <= HLL_MAX_PRECISION;
        archive->precision = (unsigned)precision;
        if (name && (wanted->count == 0 || strings_contain(wanted, name)))
            strings_add(&archive->sensors, name);
    }
    if (!database_end(database))
        return fail(error, "%s", database->error.text);
    return is_identified ||
           fail(error, "%s is damaged: it does not say how it was counted", archive->name);
}

struct archive *history_reader_open(const char *path, const struct strings *wanted,
                                    struct archive *const *earlier, size_t earlier_count,
                                    struct error *error)
{
    struct reader *reader = must(malloc(sizeof *reader));
    *reader = (struct reader){
        .archive = {.name = path,
                    .reach_back = reach_back,
                    .next_start = next_start,
                    .read = read_range,
                    .close = close_reader},
        .earlier = earlier,
        .earlier_count = earlier_count,
    };
    if (!database_open(&reader->database, path, false)) {
        *error = reader->database.error;
        free(reader);
        return NULL;
    }
    if (read_contents(reader, wanted, error))
        return &reader->archive;
    close_reader(&reader->archive);
    return NULL;
}
