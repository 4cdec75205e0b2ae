#include "store/findings.h"

#include "store/items.h"

#define CHANGED_MAX ((size_t)4 * OPEN_INCIDENTS_MAX)

static void send_incidents(struct findings *findings)
{
    struct incidents *changed = &findings->changed;
    if (!changed->count)
        return;
    size_t size = changed->count * sizeof *changed->items;
    struct incidents_item *item = must(malloc(sizeof *item + size));
    *item = (struct incidents_item){
        {.size = sizeof *item + size, .is_optional = true, .kind = ITEM_INCIDENTS}, changed->count};
    memcpy(item->incidents, changed->items, size);
    queue_add(findings->queue, &item->item);
    incidents_clear(changed);
}

static void send_detector(struct findings *findings)
{
    struct buffer saved = {0};
    nanos time = findings->detector ? detector_save(findings->detector, &saved) : 0;
    if (time) {
        struct detector_item *item = must(malloc(sizeof *item + saved.size));
        *item = (struct detector_item){
            {.size = sizeof *item + saved.size, .is_optional = true, .kind = ITEM_DETECTOR},
            time,
            saved.size};
        memcpy(item->bytes, saved.bytes, saved.size);
        queue_add(findings->queue, &item->item);
    }
    buffer_release(&saved);
}

static void note_change(struct incidents *changed, const struct incident *incident)
{
    for (size_t i = 0; i < changed->count; i++) {
        if (changed->items[i].id == incident->id) {
            changed->items[i] = *incident;
            return;
        }
    }
    incidents_add(changed, incident, SIZE_MAX);
}

void findings_add(struct findings *findings, const struct incident_news *news,
                  const struct detector *detector)
{
    findings->detector = findings->saves_detector ? detector : NULL;
    if (news->started.count || news->ended.count)
        findings->incidents_sent = findings->detector_sent = 0;
    for (size_t i = 0; i < news->changed.count; i++)
        note_change(&findings->changed, &news->changed.items[i]);
    if (findings->changed.count >= CHANGED_MAX)
        send_incidents(findings);
}

/* While a store is away, figures that will soon be outdated must not crowd out the intervals. */
static bool is_store_behind(const struct findings *findings)
{
    return findings->is_live &&
           queue_backlog(findings->queue).waiting > (uint64_t)(MINUTE / findings->interval) + 1;
}

/* A replay goes through many minutes each second, and only its last state is of use. */
static bool passes_throttle(struct findings *findings)
{
    nanos now = steady_clock();
    bool passes = findings->throttled_since && now - findings->throttled_since >= SECOND;
    if (passes || !findings->throttled_since)
        findings->throttled_since = now;
    return passes;
}

void findings_send(struct findings *findings, nanos now)
{
    const nanos period = findings->is_live ? INCIDENT_LAG : MINUTE;
    if (is_store_behind(findings))
        return;
    if (now / period != findings->incidents_sent / period) {
        findings->incidents_sent = now;
        send_incidents(findings);
    }
    if (now / MINUTE != findings->detector_sent / MINUTE &&
        (findings->is_live || passes_throttle(findings))) {
        findings->detector_sent = now;
        send_detector(findings);
    }
}

void findings_finish(struct findings *findings)
{
    send_incidents(findings);
    send_detector(findings);
}
