#include "report/writer.h"

#include <jansson.h>
#include <stdio.h>

/* Writes what comes before a value. Returns whether the value is to follow. */
static bool begin_value(struct writer *writer, const char *name, bool is_scalar)
{
    struct buffer *out = writer->out;
    if (writer->syntax != SYNTAX_JSON && (writer->depth != 1 || !is_scalar))
        return false;

    if (writer->needs_comma)
        buffer_add_byte(out, ',');
    writer->needs_comma = writer->depth > 0;
    if (writer->syntax == SYNTAX_CSV_HEADER) {
        buffer_add_text(out, name);
    } else if (writer->syntax == SYNTAX_JSON && name) {
        buffer_add_byte(out, '"');
        buffer_add_text(out, name);
        buffer_add(out, "\":", 2);
    }
    return writer->syntax != SYNTAX_CSV_HEADER;
}

static void open_container(struct writer *writer, const char *name, char bracket)
{
    if (begin_value(writer, name, false)) {
        buffer_add_byte(writer->out, (unsigned)bracket);
        writer->needs_comma = false;
    }
    writer->depth++;
}

static void close_container(struct writer *writer, char bracket)
{
    writer->depth--;
    if (writer->syntax == SYNTAX_JSON) {
        buffer_add_byte(writer->out, (unsigned)bracket);
        writer->needs_comma = writer->depth > 0;
    }
}

void open_object(struct writer *writer, const char *name)
{
    open_container(writer, name, '{');
}

void close_object(struct writer *writer)
{
    close_container(writer, '}');
}

void open_list(struct writer *writer, const char *name)
{
    open_container(writer, name, '[');
}

void close_list(struct writer *writer)
{
    close_container(writer, ']');
}

void write_null(struct writer *writer, const char *name)
{
    if (begin_value(writer, name, true) && writer->syntax == SYNTAX_JSON)
        buffer_add_text(writer->out, "null");
}

void write_boolean(struct writer *writer, const char *name, bool value)
{
    if (begin_value(writer, name, true))
        buffer_add_text(writer->out, value ? "true" : "false");
}

void write_json(struct writer *writer, const char *name, const struct buffer *value)
{
    if (begin_value(writer, name, false))
        buffer_add(writer->out, value->bytes, value->size);
}

/* A long query is mostly numbers, and printf would take a third of its time. */
void write_number(struct writer *writer, const char *name, uint64_t value)
{
    char digits[20], *first = digits + sizeof digits;
    if (!begin_value(writer, name, true))
        return;
    value = MIN(value, INT64_MAX); /* what most readers of JSON can hold */
    do
        *--first = (char)('0' + value % 10);
    while (value /= 10);
    buffer_add(writer->out, first, (size_t)(digits + sizeof digits - first));
}

void write_real(struct writer *writer, const char *name, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.15g", value);
    if (begin_value(writer, name, true))
        buffer_printf(writer->out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

void write_thousandths(struct writer *writer, const char *name, unsigned thousandths)
{
    char text[] = {(char)('0' + thousandths / 1000), '.', (char)('0' + thousandths / 100 % 10),
                   (char)('0' + thousandths / 10 % 10), (char)('0' + thousandths % 10)};
    if (begin_value(writer, name, true))
        buffer_add(writer->out, text, thousandths % 10 ? 5 : thousandths % 100 ? 4 : 3);
}

void write_word(struct writer *writer, const char *name, const char *word)
{
    if (!word) {
        write_null(writer, name);
    } else if (begin_value(writer, name, true)) {
        buffer_add(writer->out, "\"", writer->syntax == SYNTAX_JSON);
        buffer_add_text(writer->out, word);
        buffer_add(writer->out, "\"", writer->syntax == SYNTAX_JSON);
    }
}

/* "</script>" would end the script that holds a page's data. */
static int add_without_markup(const char *text, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++)
        buffer_add(out, text[i] == '<' ? "\\u003c" : text + i, text[i] == '<' ? 6 : 1);
    return 0;
}

void write_text(struct writer *writer, const char *name, const char *text)
{
    if (!begin_value(writer, name, false))
        return;
    if (!text) {
        buffer_add_text(writer->out, "null");
        return;
    }
    char *printable = text_of("%s", text);
    make_printable(printable);
    json_t *string = must(json_string(printable));
    json_dump_callback(string, add_without_markup, writer->out, JSON_ENCODE_ANY);
    json_decref(string);
    free(printable);
}

void write_absent(struct writer *writer, const char *name)
{
    if (writer->syntax != SYNTAX_JSON)
        begin_value(writer, name, true);
}
