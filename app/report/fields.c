#include "report/fields.h"

#include <math.h>
#include <stdio.h>

#include "base/basics.h"

void put_field(json_t *object, const char *name, json_t *value)
{
    json_object_set_new_nocheck(object, name, must(value));
}

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)MIN(value, INT64_MAX));
}

static json_t *share(double value)
{
    return json_real(round(value * 1000) / 1000);
}

static json_t *time_or_null(nanos time, bool is_known)
{
    return is_known ? json_string(time_text(time).text) : json_null();
}

void put_count_fields(json_t *object, const char *prefix, const char *name, struct hll_count count)
{
    static const char *const suffixes[] = {"", "_low", "_high"};
    const uint64_t values[] = {count.value, count.low, count.high};

    for (size_t i = 0; i < LENGTH(values); i++) {
        char field[32];
        snprintf(field, sizeof field, "%s%s%s", prefix, name, suffixes[i]);
        put_field(object, field, number(values[i]));
    }
}

json_t *drops_field(struct drops drops)
{
    return drops.is_unknown ? json_null() : number(drops.count);
}

json_t *host_list_fields(const struct host_list *list, bool with_peak)
{
    json_t *array = must(json_array());
    for (const struct host *host = list->hosts; host < list->hosts + list->count; host++) {
        json_t *object = must(json_object());
        put_field(object, "address", json_string(host->name));
        put_count_fields(object, "", "flows", host->flows);
        if (with_peak)
            put_field(object, "peak", time_or_null(host->peak, true));
        json_array_append_new(array, object);
    }
    return array;
}

static void put_packets(json_t *object, const struct run_info *info, const struct row *row)
{
    put_field(object, "packets", number(traffic_packets(&row->traffic)));
    put_field(object, "bytes", number(row->traffic.bytes));
    put_field(object, "ip_packets", number(row->traffic.ip_packets));
    put_field(object, "non_ip", number(row->traffic.non_ip));
    put_field(object, "undecoded", number(row->traffic.undecoded));
    put_field(object, "filtered", number(row->traffic.filtered));
    if (info->command != RUN_REPLAY) {
        put_field(object, "dropped", drops_field(row->drops));
        put_field(object, "links_down", number(row->links_down));
    } else if (row->is_total) {
        put_field(object, "late", number(row->late));
    }
}

static void put_cores(json_t *object, const struct row *row)
{
    json_t *cores = must(json_object());
    for (size_t i = 0; i < row->core_count; i++)
        put_field(cores, row->cores[i].name, share(row->cores[i].busy));
    put_field(object, "busy", share(row_busiest_core(row)));
    put_field(object, "busy_by_core", cores);
}

json_t *row_fields(const struct run_info *info, const struct row *row)
{
    json_t *object = must(json_object());

    put_field(object, "type", json_string(row->is_total ? "total" : "interval"));
    put_field(object, "start", time_or_null(row->start, row_has_times(row)));
    put_field(object, "end", time_or_null(row->end, row_has_times(row)));
    put_packets(object, info, row);
    for (enum measure m = 0; m < MEASURES; m++)
        put_count_fields(object, "", measure_names[m], row->counts[m]);
    for (enum measure m = 0; info->window && !row->is_total && m < MEASURES; m++)
        put_count_fields(object, "window_", measure_names[m], row->window[m]);

    for (enum side side = 0; side < SIDES; side++)
        put_field(object, side_names[side],
                  host_list_fields(&row->top.lists[side], info->command == RUN_QUERY));
    put_field(object, "top_floor", number(row->top.floor));

    if (info->command == RUN_LIVE)
        put_cores(object, row);
    if (info->command == RUN_QUERY) {
        put_field(object, "sensors", number(row->sensors));
        put_field(object, "covered_start", time_or_null(row->covered_start, row_has_times(row)));
        put_field(object, "covered_end", time_or_null(row->covered_end, row_has_times(row)));
    }
    if (row->is_total) {
        if (info->command == RUN_REPLAY)
            put_field(object, "partial", json_boolean(row->is_partial));
        put_field(object, "version", json_string(HLLMON_VERSION));
        put_field(object, "fingerprint",
                  *info->fingerprint.text ? json_string(info->fingerprint.text) : json_null());
        put_field(object, "precision",
                  number(row->tally ? hll_precision(row->tally->sketches[FLOWS]) : 0));
    }
    return object;
}
