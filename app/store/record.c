#include "store/record.h"

#include "base/basics.h"
#include "report/fields.h"

static char *top_text(const struct top *top)
{
    json_t *lists = must(json_object());
    for (enum side side = 0; side < SIDES; side++)
        put_field(lists, side_names[side], host_list_fields(&top->lists[side], true));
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

#define WIDE(member) offsetof(struct record, member)

/* The 64-bit members come first. */
static const size_t wide_members[] = {
    WIDE(start),
    WIDE(end),
    WIDE(traffic.first),
    WIDE(traffic.last),
    WIDE(traffic.bytes),
    WIDE(traffic.ip_packets),
    WIDE(traffic.non_ip),
    WIDE(traffic.undecoded),
    WIDE(traffic.filtered),
    WIDE(top_floor),
    WIDE(drops.count),
};
enum {
    DROPS_KNOWN = LENGTH(wide_members),
    LINKS_DOWN
};

const char *const record_number_names[RECORD_NUMBERS] = {
    "start",     "end",      "first_packet", "last_packet", "bytes",       "ip_packets", "non_ip",
    "undecoded", "filtered", "top_floor",    "dropped",     "drops_known", "links_down",
};

void record_get_numbers(const struct record *record, int64_t numbers[RECORD_NUMBERS])
{
    for (size_t i = 0; i < LENGTH(wide_members); i++)
        memcpy(&numbers[i], (const char *)record + wide_members[i], sizeof *numbers);
    numbers[DROPS_KNOWN] = !record->drops.is_unknown;
    numbers[LINKS_DOWN] = record->links_down;
}

void record_set_numbers(struct record *record, const int64_t numbers[RECORD_NUMBERS])
{
    for (size_t i = 0; i < LENGTH(wide_members); i++)
        memcpy((char *)record + wide_members[i], &numbers[i], sizeof *numbers);
    record->drops.is_unknown = !numbers[DROPS_KNOWN];
    record->links_down = (unsigned)numbers[LINKS_DOWN];
}
