#include "analysis/incident/detector.h"

#include <math.h>
#include <openssl/sha.h>

#include "analysis/incident/incident_table.h"
#include "analysis/incident/last_hour.h"
#include "analysis/incident/port_scan.h"
#include "base/bytes.h"

#define SOME_PAST (2 * BLOCK) /* with less, nothing is known to be usual */
#define ENOUGH_PAST MINUTE    /* with less, an excess has to be four times as large */

struct detector {
    struct finder finder;
    const struct incident_rules *rules;
    const char *sensor;

    /* The block that is filling. */
    struct samples *block;
    nanos start, end, judged_until; /* start is NEVER between blocks */
    bool is_block_whole;

    struct usual usual;
    nanos past; /* how much of it there is */
    bool is_one_way;
    struct last_hour hour;
    nanos hour_searched_at;

    struct evidence evidence;
    struct groups groups;
    struct criteria criteria;

    struct incident_table table;
};

static uint64_t hash_incident(const char *sensor, enum incident_kind kind,
                              const struct prefix *address, nanos start)
{
    uint8_t hash[SHA256_DIGEST_LENGTH];
    char *text =
        text_of("%s %d %s %s", sensor, kind, prefix_text(address).text, time_text(start).text);
    SHA256((const uint8_t *)text, strlen(text), hash);
    free(text);
    return load_le64(hash);
}

static struct tracked *open_incident(struct detector *detector, enum incident_kind kind,
                                     const struct suspect *suspect)
{
    const struct prefix *address = &suspect->key.address;
    struct tracked fresh = {
        .incident = {.sensor = detector->sensor,
                     .kind = kind,
                     .address = *address,
                     .start = detector->start,
                     .end = detector->end,
                     .is_ongoing = true,
                     .has_usual = detector->criteria.usual && kind != INCIDENT_PORT_SCAN},
        .is_slow = detector->criteria.is_hour,
        .is_pulsing =
            incident_table_had(&detector->table, kind, address, detector->start - PULSE_PATIENCE),
        .is_seen = true,
    };
    nanos began =
        kind == INCIDENT_FLOOD ? NEVER : last_hour_forget(&detector->hour, address, detector->end);
    if (fresh.is_slow)
        fresh.incident.start = MIN(began, detector->start);
    fresh.incident.id = hash_incident(detector->sensor, kind, address, fresh.incident.start);
    fresh.incident.patience = tracked_patience(&fresh);
    fresh.deadline = detector->end + tracked_patience(&fresh);
    tracked_measure(&fresh, &detector->criteria, suspect->clues, detector->rules->own,
                    fmax((double)(detector->end - fresh.incident.start) / BLOCK, 1));
    return incident_table_open(&detector->table, &fresh);
}

static bool is_ignored(const struct incident_rules *rules, const struct prefix *address)
{
    return networks_find(rules->ignored, address);
}

/* Only a whole block shows who is part of a sweep or a carpet. A flooded host cannot wait. */
static bool must_wait(const struct detector *detector, enum incident_kind kind,
                      const struct prefix *address)
{
    return !detector->is_block_whole && (kind == INCIDENT_SWEEP || !prefix_is_host(address));
}

static void take_finding(struct finder *finder, enum incident_kind kind,
                         const struct suspect *suspect)
{
    struct detector *detector = (struct detector *)finder;
    const struct prefix *address = &suspect->key.address;

    /* Failed connections of a whole IPv4 network add up to many in an hour. */
    if (detector->criteria.is_hour && !prefix_is_host(address) &&
        (!address->is_ipv6 || address->length < 64))
        return;
    struct tracked *tracked = incident_table_absorb(&detector->table, kind, address);
    if (is_ignored(detector->rules, address))
        tracked = NULL;
    else if (!tracked && !must_wait(detector, kind, address))
        tracked = open_incident(detector, kind, suspect);

    enum traffic_class traffic_class = suspect->key.traffic_class;
    if (tracked && !(tracked->classes & ONLY(traffic_class))) {
        tracked->classes |= ONLY(traffic_class);
        for (enum amount amount = 0; amount < AMOUNTS; amount++) {
            tracked->usual[traffic_class][amount] = suspect->usual[amount];
            tracked->incident.usual[amount] += (uint64_t)llround(suspect->usual[amount]);
        }
    }
    for (size_t i = 0; i < suspect->clues.count; i++)
        suspect->clues.clues[i]->owner =
            tracked ? incident_table_owner(&detector->table, tracked) : IGNORED;
}

static void prepare_search(struct detector *detector, const struct samples *samples, nanos length)
{
    const struct incident_rules *rules = detector->rules;
    struct criteria *criteria = &detector->criteria;
    double seconds = to_seconds(MAX(length, BLOCK));

    evidence_gather(&detector->evidence, samples, rules->ignored);
    *criteria = (struct criteria){
        .evidence = &detector->evidence,
        .factor = rules->factor * seconds / to_seconds(BLOCK),
        .blocks = seconds / to_seconds(BLOCK),
        .floors[AS_SOURCE] = {rules->sweep_flows * seconds, INFINITY, INFINITY},
    };
    for (enum amount amount = 0; amount < AMOUNTS; amount++)
        criteria->floors[AS_DESTINATION][amount] = rules->flood[amount] * seconds;
    groups_find(&detector->groups, criteria);
}

/* When the whole site is busier, so may each host be. */
static void apply_usual_levels(struct detector *detector)
{
    const double completed_flows = detector->evidence.completed_flows;
    const struct usual *usual = &detector->usual;
    struct criteria *criteria = &detector->criteria;
    double growth =
        detector->past ? completed_flows / (usual->completed_flows / usual->weight + 20) : 0;

    if (detector->past >= SOME_PAST) {
        criteria->usual = usual;
        criteria->factor *= fmax(growth, detector->past < ENOUGH_PAST ? 4 : 1);
    }
    criteria->is_cold = !criteria->usual || growth >= detector->rules->factor;
    for (enum amount amount = 0; criteria->is_cold && amount < AMOUNTS; amount++)
        criteria->floors[AS_DESTINATION][amount] *= 2;
}

/* What an incident has never becomes usual. */
static void learn(struct detector *detector)
{
    const struct groups *groups = &detector->groups;
    nanos length = detector->end - detector->start;
    double floors[AMOUNTS];
    memcpy(floors, detector->criteria.floors[AS_DESTINATION], sizeof floors);
    floors[AMOUNT_FLOWS] =
        fmin(floors[AMOUNT_FLOWS], detector->criteria.floors[AS_SOURCE][AMOUNT_FLOWS]);

    struct clue_list all = {detector->evidence.sorted[AS_SOURCE], detector->evidence.count};
    usual_begin_block(&detector->usual, length, clues_total(all, ~0U, true).amounts[AMOUNT_PACKETS],
                      detector->evidence.completed_flows);
    for (const struct group *group = groups->items; group < groups->items + groups->count;
         group++) {
        double amounts[CLASSES][AMOUNTS];
        clues_sum_unowned(group->clues, amounts);
        for (enum traffic_class traffic_class = 0; traffic_class < CLASSES; traffic_class++)
            if (traffic_class != CLASS_ESTABLISHED &&
                amounts[traffic_class][AMOUNT_FLOWS] + amounts[traffic_class][AMOUNT_PACKETS] > 0)
                usual_add(&detector->usual,
                          (struct usual_key){group->side, traffic_class, group->address},
                          amounts[traffic_class]);
    }
    usual_end_block(&detector->usual, floors);
    last_hour_add(&detector->hour, &detector->evidence, detector->start);
    detector->past = MIN(detector->past + length, ENOUGH_PAST);
}

static void search_last_hour(struct detector *detector)
{
    detector->hour_searched_at = detector->end;
    prepare_search(detector, last_hour_samples(&detector->hour, detector->end), BLOCK);
    detector->criteria.is_hour = true;
    search_port_scans(&detector->criteria, &detector->groups, &detector->finder);
    search_sweeps(&detector->criteria, &detector->groups, true, &detector->finder);
}

/* A scanner's probes are its own even where they go into a flooded network, and so on. */
static int claiming_turn(const struct incident *incident)
{
    return incident->kind != INCIDENT_FLOOD ? 0 : prefix_is_host(&incident->address) ? 1 : 2;
}

static void let_open_incidents_claim(struct detector *detector)
{
    const struct incident_table *table = &detector->table;
    for (int turn = 0; turn < 3; turn++)
        for (const struct tracked *each = table->open; each < table->open + table->open_count;
             each++)
            if (claiming_turn(&each->incident) == turn &&
                !is_ignored(detector->rules, &each->incident.address))
                tracked_claim(each, &detector->criteria, incident_table_owner(table, each));
}

static void update_open_incidents(struct detector *detector)
{
    struct incident_table *table = &detector->table;
    for (struct tracked *each = table->open; each < table->open + table->open_count; each++)
        each->is_seen |=
            tracked_update(each, &detector->criteria, incident_table_owner(table, each),
                           detector->rules->own, detector->end);
}

static void search_block(struct detector *detector)
{
    const struct criteria *criteria = &detector->criteria;
    const struct groups *groups = &detector->groups;
    struct finder *finder = &detector->finder;

    search_port_scans(criteria, groups, finder);
    if (!detector->is_block_whole && detector->table.open_count == 0 &&
        !groups_have_busy_target(groups))
        return; /* whatever else there is must wait */

    /* Sources that send much to each host of a network are flooding it, if that is much enough. */
    search_sweeps(criteria, groups, false, finder);
    search_floods(criteria, groups, finder);
    search_sweeps(criteria, groups, true, finder);
}

static void judge_block(struct detector *detector, const struct samples *samples, bool is_whole)
{
    prepare_search(detector, samples, detector->end - detector->start);
    apply_usual_levels(detector);
    if (is_whole)
        detector->is_one_way =
            groups_are_one_way(&detector->groups, &detector->evidence, detector->is_one_way);
    detector->criteria.is_one_way = detector->is_one_way;
    detector->is_block_whole = is_whole;

    let_open_incidents_claim(detector);
    search_block(detector);
    update_open_incidents(detector);
    detector->judged_until = detector->end;
    if (is_whole) {
        learn(detector);
        if (detector->end / HOUR_PART != detector->hour_searched_at / HOUR_PART)
            search_last_hour(detector);
        detector->start = NEVER;
        samples_clear(detector->block);
    }
}

/* After a gap in the traffic, a restart, or a step of the clock. */
static void resume_at(struct detector *detector, nanos start)
{
    nanos gap = start - detector->end;
    if (detector->table.is_restored && gap < -BLOCK) { /* an earlier time is being replayed */
        usual_release(&detector->usual);
        detector->table.open_count = detector->past = 0;
    }
    if (llabs(gap) > GAP_MAX) {
        usual_discount(&detector->usual, (double)SOME_PAST / BLOCK);
        detector->past = MIN(detector->past, SOME_PAST);
    }
    incident_table_resume(&detector->table, start, gap);
    detector->start = detector->judged_until = start;
}

const struct incident_news *detector_add(struct detector *detector, const struct interval *stretch)
{
    incident_table_begin_news(&detector->table);
    if (detector->start != NEVER && stretch->start / BLOCK != detector->start / BLOCK) {
        /* A capture has no rows where it has no packets, so the rest of that block was quiet. */
        detector->end =
            MAX(detector->end, MIN(align_down(detector->start, BLOCK) + BLOCK, stretch->start));
        judge_block(detector, detector->block, true);
        incident_table_note_changes(&detector->table);
    }
    if (detector->start == NEVER)
        resume_at(detector, stretch->start);
    detector->end = stretch->end;

    const struct samples *samples = stretch->tally->samples;
    bool is_whole = detector->end / BLOCK != detector->start / BLOCK;
    if (!is_whole || detector->start != stretch->start || tally_is_exact(stretch->tally)) {
        samples_merge(detector->block, samples);
        samples = detector->block;
    }
    if (is_whole || detector->end - detector->judged_until >= SECOND)
        judge_block(detector, samples, is_whole);
    else if (detector->table.news.changed.count == 0)
        return NULL;
    return incident_table_end_news(&detector->table, detector->end);
}

const struct incident_news *detector_finish(struct detector *detector)
{
    incident_table_begin_news(&detector->table);
    if (detector->start != NEVER)
        judge_block(detector, detector->block, true);
    if (!detector->table.is_restored && detector->hour_searched_at != detector->end) {
        detector->start = detector->end;
        search_last_hour(detector);
    }
    return incident_table_finish_news(&detector->table);
}

void detector_list_open(const struct detector *detector, struct incidents *list, size_t most)
{
    incident_table_list_open(&detector->table, list, most);
}

void detector_list_all(const struct detector *detector, struct incidents *list)
{
    incident_table_list_all(&detector->table, list);
}

nanos detector_save(const struct detector *detector, struct buffer *out)
{
    buffer_add_varint(out, (uint64_t)detector->end);
    buffer_add_varint(out, (uint64_t)detector->past);
    usual_encode(&detector->usual, out);
    incident_table_encode(&detector->table, out);
    return detector->end;
}

bool detector_restore(struct detector *detector, const void *bytes, size_t size)
{
    struct scanner in = {bytes, size};
    nanos end = (nanos)scan_at_most(&in, TIME_MAX + DURATION_MAX);
    nanos past = (nanos)scan_at_most(&in, ENOUGH_PAST);
    usual_decode(&in, &detector->usual);
    if (!incident_table_decode(&detector->table, &in, detector->sensor)) {
        usual_release(&detector->usual);
        return false;
    }
    detector->end = detector->hour_searched_at = end;
    detector->past = detector->usual.weight > 0 ? past : 0;
    return true;
}

struct detector *detector_new(const struct incident_rules *rules, const char *sensor)
{
    struct detector *detector = must(calloc(1, sizeof *detector));
    detector->finder.found = take_finding;
    detector->rules = rules;
    detector->sensor = sensor;
    detector->block = samples_new(FLOW_SAMPLE_CAPACITY, PACKET_SAMPLE_CAPACITY, false);
    detector->start = NEVER;
    incident_table_init(&detector->table);
    last_hour_init(&detector->hour);
    return detector;
}

void detector_free(struct detector *detector)
{
    if (!detector)
        return;
    incident_table_release(&detector->table);
    free(detector->groups.items);
    evidence_release(&detector->evidence);
    last_hour_release(&detector->hour);
    usual_release(&detector->usual);
    samples_free(detector->block);
    free(detector);
}
