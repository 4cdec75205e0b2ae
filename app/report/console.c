#include "report/console.h"

#include "report/fields.h"
#include "report/stdio_queue.h"
#include "report/table.h"

struct console {
    struct output output;
    const struct run_info *info;
    enum console_format format;
    struct table *table;
    bool has_begun;
    struct buffer text;
    struct queue *queue;
};

static void add_line(struct console *console, enum syntax syntax, const struct row *row)
{
    write_row(&(struct writer){&console->text, syntax}, NULL, console->info, row);
    buffer_add_byte(&console->text, '\n');
}

static enum output_state console_write(struct output *output, const struct row *row)
{
    struct console *console = (struct console *)output;

    console->text.size = 0;
    if (console->format == FORMAT_CSV && !console->has_begun)
        add_line(console, SYNTAX_CSV_HEADER, row);
    console->has_begun = true;
    if (console->format == FORMAT_TABLE)
        table_print(console->table, row, &console->text);
    else
        add_line(console, console->format == FORMAT_CSV ? SYNTAX_CSV : SYNTAX_JSON, row);

    bool is_open = queue_add_text(console->queue, console->text.bytes, console->text.size);
    if (is_open && row->is_total) /* so that later messages follow it on a terminal too */
        is_open = queue_flush(console->queue);
    return is_open ? OUTPUT_OPEN : OUTPUT_GONE;
}

static bool console_close(struct output *output, struct error *error)
{
    struct console *console = (struct console *)output;
    bool succeeded = queue_close(console->queue, error);
    table_free(console->table);
    buffer_release(&console->text);
    free(console);
    return succeeded;
}

struct output *console_new(const struct run_info *info, enum console_format format)
{
    struct console *console = must(malloc(sizeof *console));
    *console = (struct console){
        .output = {console_write, console_close},
        .info = info,
        .format = format,
        .table = table_new(info),
        .queue = stdout_queue_open(!(info->traits & HAS_POLLERS)),
    };
    return &console->output;
}
