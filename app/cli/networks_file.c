#include "cli/networks_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"

#define FILE_MAX_BYTES (64 * MIB)
#define CELL_MAX_BYTES 255
#define SEPARATORS " \t,;"

struct network_entry {
    struct prefix prefix;
    char *name; /* or NULL */
    unsigned line;
};

struct networks_parser {
    const char *at;
    unsigned line;
    bool tabs_are_columns; /* the header shows that two tabs enclose a cell, and do not align */
    struct network_entry *entries;
    size_t count;
    struct error *error;
};

struct cell {
    char text[CELL_MAX_BYTES + 1];
};

/* The end of the text counts as one of them. */
static bool is_among(char c, const char *characters)
{
    return strchr(characters, c);
}

static bool is_digit(char c)
{
    return isdigit((unsigned char)c);
}

/* Turns every kind of line end into LF, and no-break spaces into spaces. Drops byte order marks. */
static void normalize(char *text)
{
    char *out = text;
    for (const char *in = text; *in;) {
        if (*in == '\r') {
            *out++ = '\n';
            in += in[1] == '\n' ? 2 : 1;
        } else if (starts_with(in, NO_BREAK_SPACE)) {
            *out++ = ' ';
            in += strlen(NO_BREAK_SPACE);
        } else if (starts_with(in, BYTE_ORDER_MARK)) {
            in += strlen(BYTE_ORDER_MARK);
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

static void skip(struct networks_parser *parser, const char *characters)
{
    parser->at += strspn(parser->at, characters);
}

static void skip_until(struct networks_parser *parser, const char *characters)
{
    parser->at += strcspn(parser->at, characters);
}

/* Moves past a cell in quotes, in which "" is a quote and a line may end. */
static bool skip_quoted(struct networks_parser *parser)
{
    const char *end = parser->at;
    while (end && *end == '"')
        if ((end = strchr(end + 1, '"')))
            end++;
    if (!end || !is_among(*end, SEPARATORS "\n"))
        return fail(parser->error, "a quote is not closed at the end of its column");
    for (; parser->at < end; parser->at++)
        parser->line += *parser->at == '\n';
    return true;
}

/* Copies what was passed since `start`, without its quotes and outer blanks. It may be cut. */
static struct cell cell_since(const struct networks_parser *parser, const char *start)
{
    struct cell cell = {""};
    bool is_quoted = *start == '"';
    const char *end = parser->at - is_quoted;
    start += is_quoted;
    while (start < end && is_among(*start, " \t\n"))
        start++;
    while (start < end && is_among(end[-1], " \t\n"))
        end--;
    for (size_t size = 0; start < end && size < CELL_MAX_BYTES; start++) {
        cell.text[size++] = *start;
        start += is_quoted && *start == '"';
    }
    return cell;
}

/* Moves to the next cell, and returns what the line's columns are separated by. */
static char take_separator(struct networks_parser *parser)
{
    const char *next = parser->at + strspn(parser->at, " \t");
    const char *tab = memchr(parser->at, '\t', (size_t)(next - parser->at));
    const char *separator = *next == ',' || *next == ';' ? next : tab;
    bool is_one_tab = separator && *separator == '\t' && parser->tabs_are_columns;

    parser->at = separator ? separator + 1 : next;
    skip(parser, is_one_tab ? " " : " \t");
    return *(separator ? separator : " ");
}

/* "Customer #12" is a name, and "office # moved" has a comment. */
static bool skip_bare_name(struct networks_parser *parser, char separator)
{
    for (const char *start = parser->at; !is_among(*parser->at, "\t\n"); parser->at++) {
        const char *at = parser->at;
        if (*at == separator && (separator != ' ' || at[1] == ' '))
            break;
        if (*at != '#' || is_digit(at[1]) || (at > start && at[-1] != ' '))
            continue;
        return at == start || is_among(at[1], " \t\n") ||
               fail(parser->error, "is the '#' part of the name, or a comment? Put the name in "
                                   "quotes, or a space after the '#'");
    }
    return true;
}

/* The columns after the name are not used, but one in quotes may go on over several lines. */
static bool skip_columns(struct networks_parser *parser, char separator)
{
    const char ends[] = {separator, '\n', '\0'};
    while (separator != ' ' && *parser->at == separator) {
        parser->at++;
        if (*parser->at == '"' && !skip_quoted(parser))
            return false;
        skip_until(parser, ends);
    }
    skip_until(parser, "\n");
    return true;
}

static bool starts_with_prefix(const char *text)
{
    char word[64];
    snprintf(word, sizeof word, "%.*s", (int)strcspn(text, SEPARATORS "\"\n"), text);
    return prefix_parse(word, &(struct prefix){0});
}

/* A netmask, a length or the end of a range would pass for a name, and leave a single host. */
static bool check_name(const char *name, bool follows_length, struct error *error)
{
    struct cell printable;
    snprintf(printable.text, sizeof printable.text, "%s", name);
    make_printable(printable.text);
    if (strlen(name) == CELL_MAX_BYTES)
        return fail(error, "the name is longer than %d bytes", CELL_MAX_BYTES - 1);
    if (strcmp(printable.text, name) != 0)
        return fail(error,
                    "the name '%s' has a control character, or is not UTF-8; save the file "
                    "as UTF-8",
                    name);
    if (starts_with_prefix(name + strspn(name, "-/ ")))
        return fail(error,
                    "'%s' is an address where the name belongs; write one prefix a line, "
                    "such as 192.0.2.0/24, and no netmask or range",
                    name);
    if (!follows_length && (*name == '/' || parse_number(name, 0, 128, &(unsigned){0})))
        return fail(error,
                    "is '%s' a name, or the length of the prefix? Write the length right "
                    "after the address, as in 192.0.2.0/24",
                    name);
    return true;
}

static bool take_entry(struct networks_parser *parser, struct prefix prefix, bool has_length)
{
    if (parser->count == NETWORKS_MAX)
        return fail(parser->error, "there are more than %s prefixes",
                    count_text(NETWORKS_MAX).text);

    char separator = take_separator(parser);
    const char *start = parser->at;
    if (!(*start == '"' ? skip_quoted(parser) : skip_bare_name(parser, separator)))
        return false;
    struct cell name = cell_since(parser, start);
    if (!check_name(name.text, has_length, parser->error))
        return false;

    parser->entries = grow(parser->entries, parser->count, sizeof *parser->entries);
    parser->entries[parser->count++] =
        (struct network_entry){prefix, *name.text ? text_of("%s", name.text) : NULL, parser->line};
    return skip_columns(parser, separator);
}

/* Whether a word may be a mistyped prefix, or a host's name, and so is not a title's. */
static bool resembles_prefix(const char *word)
{
    const char *mark = strpbrk(word, ".:"), *slash = strchr(word, '/');
    return is_digit(*word) || (mark && strpbrk(mark + 1, ".:")) || (slash && is_digit(slash[1]));
}

static bool is_name_title(const char *text)
{
    text += strspn(text, " \"");
    return strncasecmp(text, "name", 4) == 0 && is_among(text[4], "\t,;\"\n");
}

/* A line that does not start with a prefix can only be a title or a header, above the list. */
static bool take_heading(struct networks_parser *parser, const char *line, const char *first)
{
    unsigned column = 1;
    for (const char *c = line; !is_among(*c, "\n"); c++) {
        bool starts_column = is_among(*c, "\t,;") && !is_among(c[1], "\t\n");
        column += starts_column;
        if ((c > line && is_among(*c, SEPARATORS "\"") && starts_with_prefix(c + 1)) ||
            (starts_column && column > 2 && is_name_title(c + 1)))
            return fail(parser->error, "the prefix has to come first, and its name second; if "
                                       "this line is a comment, start it with '#'");
    }
    if (parser->count || resembles_prefix(first))
        return fail(parser->error,
                    "'%.60s' is not an address or a prefix such as 192.0.2.0/24; if "
                    "this line is a comment, start it with '#'",
                    first);
    parser->tabs_are_columns = column > 2;
    skip_until(parser, "\n");
    return true;
}

static bool is_comment(const char *text)
{
    return *text == '#' || *text == ';' || *text == '!' || starts_with(text, "//");
}

/* Stops at the end of the line. */
static bool take_line(struct networks_parser *parser)
{
    skip(parser, " \t");
    const char *line = parser->at;
    if (is_comment(line + (*line == '"')) || is_among(line[strspn(line, SEPARATORS "\"")], "\n")) {
        skip_until(parser, "\n");
        return true;
    }

    if (*line != '"')
        skip_until(parser, SEPARATORS "#\n");
    else if (!skip_quoted(parser))
        return false;
    struct cell first = cell_since(parser, line);
    struct prefix prefix;
    return prefix_parse(first.text, &prefix) ? take_entry(parser, prefix, strchr(first.text, '/'))
                                             : take_heading(parser, line, first.text);
}

static int by_prefix_and_line(const void *one, const void *other)
{
    const struct network_entry *a = one, *b = other;
    int order = prefix_compare(&a->prefix, &b->prefix);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

/* A prefix may be listed again, with the same name or with none. */
static bool add_distinct(struct networks_parser *parser, struct networks *networks)
{
    const struct network_entry *entry = parser->entries, *end = entry + parser->count;
    qsort(parser->entries, parser->count, sizeof *entry, by_prefix_and_line);
    while (entry < end) {
        const struct network_entry *kept = entry;
        for (; entry < end && prefix_compare(&entry->prefix, &kept->prefix) == 0; entry++) {
            if (!kept->name) {
                kept = entry;
            } else if (entry->name && strcmp(entry->name, kept->name) != 0) {
                parser->line = entry->line;
                return fail(parser->error, "%s is '%s' here, but '%s' on line %u",
                            prefix_text(&kept->prefix).text, entry->name, kept->name, kept->line);
            }
        }
        networks_add(networks, &kept->prefix, kept->name);
    }
    networks_sort(networks);
    return true;
}

static bool parse(const char *path, const char *text, struct networks *networks,
                  struct error *error)
{
    struct networks_parser parser = {.at = text, .line = 1, .error = error};
    bool is_valid;
    while ((is_valid = take_line(&parser)) && *parser.at++)
        parser.line++;
    if (is_valid && parser.count == 0)
        return fail(error, "%s: no line starts with a prefix such as 192.0.2.0/24", path);

    is_valid = is_valid && add_distinct(&parser, networks);
    for (size_t i = 0; i < parser.count; i++)
        free(parser.entries[i].name);
    free(parser.entries);
    return is_valid || fail(error, "%s:%u: %s", path, parser.line, error->text);
}

/* `text` is zeroed, with room for one byte more than the limit. */
static bool load(const char *path, char *text, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, "networks file %s: %s", path, strerror(errno));
    size_t size = fread(text, 1, FILE_MAX_BYTES, file);
    int failure = ferror(file) ? errno : 0;
    fclose(file);

    if (failure)
        return fail(error, "networks file %s: %s", path, strerror(failure));
    if (strlen(text) < size)
        return fail(error,
                    "%s: this is not UTF-8 text; if it is UTF-16 or a workbook, save it as "
                    "CSV in UTF-8",
                    path);
    if (size == FILE_MAX_BYTES)
        return fail(error, "%s: the limits are %s prefixes and %zu MB", path,
                    count_text(NETWORKS_MAX).text, FILE_MAX_BYTES / MIB);
    normalize(text);
    return true;
}

bool networks_read(const char *path, struct networks *networks, struct error *error)
{
    char *text = must(calloc(FILE_MAX_BYTES + 1, 1)); /* only the pages that are filled count */
    bool is_valid = load(path, text, error) && parse(path, text, networks, error);
    free(text);
    return is_valid;
}
