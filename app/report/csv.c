#include "report/csv.h"

#include "base/basics.h"
#include "report/fields.h"

struct csv {
    const struct run_info *info;
    struct strings columns;
    bool has_header;
};

static void add_columns_of(struct csv *csv, const struct row *row)
{
    json_t *fields = row_fields(csv->info, row), *value;
    const char *name;
    json_object_foreach (fields, name, value)
        if (!json_is_array(value) && !json_is_object(value))
            strings_add_once(&csv->columns, name);
    json_decref(fields);
}

struct csv *csv_new(const struct run_info *info)
{
    struct csv *csv = must(calloc(1, sizeof *csv));
    csv->info = info;
    add_columns_of(csv, &(struct row){.is_total = false});
    add_columns_of(csv, &(struct row){.is_total = true});
    return csv;
}

void csv_free(struct csv *csv)
{
    if (csv)
        strings_clear(&csv->columns);
    free(csv);
}

void csv_print(struct csv *csv, const struct row *row)
{
    const struct strings *columns = &csv->columns;

    for (size_t i = 0; !csv->has_header && i < columns->count; i++)
        printf("%s%c", columns->items[i], i + 1 < columns->count ? ',' : '\n');
    csv->has_header = true;

    json_t *fields = row_fields(csv->info, row);
    for (size_t i = 0; i < columns->count; i++) {
        json_t *value = json_object_get(fields, columns->items[i]);
        if (json_is_string(value))
            fputs(json_string_value(value), stdout);
        else if (value && !json_is_null(value))
            json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_REAL_PRECISION(3));
        putchar(i + 1 < columns->count ? ',' : '\n');
    }
    json_decref(fields);
}
