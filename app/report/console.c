#include "report/console.h"

#include <errno.h>

#include "base/basics.h"
#include "report/csv.h"
#include "report/fields.h"
#include "report/table.h"

struct console {
    struct output output;
    const struct run_info *info;
    struct table *table; /* one of these, or neither for JSON */
    struct csv *csv;
    bool has_failed;
};

static void print_json(const struct run_info *info, const struct row *row)
{
    json_t *fields = row_fields(info, row);
    json_dumpf(fields, stdout, JSON_COMPACT | JSON_REAL_PRECISION(3));
    json_decref(fields);
    putchar('\n');
}

static enum output_state console_write(struct output *output, const struct row *row)
{
    struct console *console = (struct console *)output;

    status_erase();
    if (console->table)
        table_print(console->table, row);
    else if (console->csv)
        csv_print(console->csv, row);
    else
        print_json(console->info, row);

    if (fflush(stdout) == 0 && !ferror(stdout))
        return OUTPUT_OPEN;
    console->has_failed = errno != EPIPE;
    if (console->has_failed)
        say("cannot write the results: %s", strerror(errno));
    return OUTPUT_GONE;
}

static bool console_close(struct output *output)
{
    struct console *console = (struct console *)output;
    bool succeeded = !console->has_failed;
    table_free(console->table);
    csv_free(console->csv);
    free(console);
    return succeeded;
}

struct output *console_new(const struct run_info *info, enum console_format format)
{
    struct console *console = must(calloc(1, sizeof *console));
    console->output = (struct output){console_write, console_close};
    console->info = info;
    if (format == FORMAT_TABLE)
        console->table = table_new(info);
    if (format == FORMAT_CSV)
        console->csv = csv_new(info);
    return &console->output;
}
