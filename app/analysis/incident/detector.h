/*
 * Finds incidents in a source's traffic, and follows them to their end, in bounded memory. It
 * judges blocks of ten seconds, so the length of the rows changes nothing. Shorter stretches add up
 * to a block, which is searched each second, while it fills, for floods on a host and port scans.
 */
#ifndef ANALYSIS_INCIDENT_DETECTOR_H
#define ANALYSIS_INCIDENT_DETECTOR_H

#include "analysis/incident/incident.h"
#include "analysis/incident/rules.h"
#include "count/interval.h"

struct detector;

/* The arguments outlive it. The rules may change between its calls. */
struct detector *detector_new(const struct incident_rules *rules, const char *sensor);
void detector_free(struct detector *detector);

/* Takes the next stretch, of at most a BLOCK. Returns NULL if it has not looked at it yet. */
const struct incident_news *detector_add(struct detector *detector, const struct interval *stretch);

/* At the end of the run. What is still open counts among the ended, and stays ongoing. */
const struct incident_news *detector_finish(struct detector *detector);

/* Those that are open. */
void detector_list_open(const struct detector *detector, struct incidents *list, size_t most);

/* Every one so far, or the largest TOTAL_INCIDENTS_MAX. */
void detector_list_all(const struct detector *detector, struct incidents *list);

/* What is usual, and the open incidents. Returns the time up to which that is, or 0 for none. */
nanos detector_save(const struct detector *detector, struct buffer *out);

/*
 * Before the first stretch. It is used only if that does not begin before the time that was saved.
 * Returns false, and changes nothing, for damaged bytes.
 */
bool detector_restore(struct detector *detector, const void *bytes, size_t size);

#endif
