#include "store/rollup.h"

static sqlite3_stmt *prepare_for(const struct roller *roller, nanos span, const char *sql)
{
    sqlite3_stmt *statement = database_prepare(roller->database, sql);
    bind_number(statement, ":sensor", roller->sensor);
    bind_number(statement, ":span", span);
    bind_number(statement, ":bucket", align_down(roller->pending.start, span));
    bind_text(statement, ":filter", roller->pending.filters.items[0]);
    return statement;
}

static void add_pending_to(const struct roller *roller, nanos span)
{
    struct group sum = {0};
    sqlite3_stmt *old = prepare_for(roller, span,
                                    "SELECT " RECORD_COLUMNS " FROM rollups WHERE sensor = :sensor "
                                    "AND span = :span AND bucket = :bucket AND filter = :filter");
    if (database_step(roller->database, old)) {
        struct record record = database_record(old, "");
        if (!group_add(&sum, &record, true))
            return; /* it stays as it is, so that queries report the damage */
    }
    sqlite3_reset(old);
    group_merge(&sum, &roller->pending);

    struct row row = group_row(&sum, MERGED_HOSTS_MAX);
    struct record *record = record_of_row(&row, "", roller->pending.filters.items[0]);
    sqlite3_stmt *replace =
        prepare_for(roller, span,
                    "REPLACE INTO rollups (sensor, span, bucket, " RECORD_COLUMNS
                    ") VALUES (:sensor, :span, :bucket, " RECORD_PARAMETERS ")");
    bind_record(replace, record);
    database_step(roller->database, replace);
    free(record);
    group_clear(&sum);
}

void roller_flush(struct roller *roller)
{
    for (size_t level = 0; roller->pending.tally && level < ROLLUP_LEVELS; level++)
        add_pending_to(roller, rollup_spans[level]);
    group_clear(&roller->pending);
}

void roller_add(struct roller *roller, const struct record *interval)
{
    const struct group *pending = &roller->pending;
    if (pending->tally && (pending->start / rollup_spans[0] != interval->start / rollup_spans[0] ||
                           !strings_contain(&pending->filters, interval->filter)))
        roller_flush(roller);
    group_add(&roller->pending, interval, true);
}

void roller_rebuild(struct roller *roller, nanos first, nanos last)
{
    sqlite3_stmt *statements[] = {
        database_prepare(roller->database, "DELETE FROM rollups WHERE sensor = :sensor "
                                           "AND bucket >= :from AND bucket < :to"),
        database_prepare(roller->database,
                         "SELECT " RECORD_COLUMNS " FROM intervals WHERE sensor = :sensor "
                         "AND start >= :from AND start < :to ORDER BY start"),
    };
    for (size_t i = 0; i < LENGTH(statements); i++) {
        bind_number(statements[i], ":sensor", roller->sensor);
        bind_number(statements[i], ":from", align_down(first, DAY));
        bind_number(statements[i], ":to", align_down(last, DAY) + DAY);
        while (database_step(roller->database, statements[i])) {
            struct record interval = database_record(statements[i], "");
            roller_add(roller, &interval);
        }
    }
    roller_flush(roller);
}
