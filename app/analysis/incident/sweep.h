/* Whether a source with an excess of flows is sweeping. */
#ifndef ANALYSIS_INCIDENT_SWEEP_H
#define ANALYSIS_INCIDENT_SWEEP_H

#include "analysis/incident/suspect.h"

/* The classes that a sweep can have. Without a past, only those that no host sends much of. */
unsigned sweep_classes(const struct criteria *criteria);

/* For a suspect of those. Unless `lenient`, a sweep has only a few small packets for a host. */
bool is_sweep(const struct criteria *criteria, const struct suspect *suspect, bool lenient);

#endif
