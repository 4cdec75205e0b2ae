#include "store/record.h"

#include "base/basics.h"
#include "report/fields.h"

static char *top_text(const struct top *top)
{
    json_t *lists = must(json_object());
    for (enum side side = 0; side < SIDES; side++)
        json_object_set_new(lists, side_names[side], host_list_fields(&top->lists[side], true));
    char *text = must(json_dumps(lists, JSON_COMPACT));
    json_decref(lists);
    return text;
}

struct record *record_of_row(const struct row *row, const char *sensor, const char *filter)
{
    char *top = top_text(&row->top);
    uint8_t *encoded[MEASURES];
    struct record view = {
        .sensor = sensor,
        .filter = filter,
        .start = row->start,
        .end = row->end,
        .traffic = row->tally->traffic,
        .drops = row->drops,
        .links_down = row->links_down,
        .top = top,
        .top_floor = row->top.floor,
    };
    for (enum measure m = 0; m < MEASURES; m++) {
        encoded[m] = must(malloc(hll_encoded_size_max(row->tally->sketches[m])));
        view.sketches[m].size = hll_encode(row->tally->sketches[m], encoded[m]);
    }

    struct record *record = must(malloc(record_size(&view)));
    char *next = (char *)(record + 1);
    *record = view;
    for (enum measure m = 0; m < MEASURES; m++) {
        record->sketches[m].bytes = next;
        next = mempcpy(next, encoded[m], view.sketches[m].size);
        free(encoded[m]);
    }
    record->top = memcpy(next, top, strlen(top) + 1);
    free(top);
    return record;
}

size_t record_size(const struct record *record)
{
    size_t size = sizeof *record + strlen(record->top) + 1;
    for (enum measure m = 0; m < MEASURES; m++)
        size += record->sketches[m].size;
    return size;
}
