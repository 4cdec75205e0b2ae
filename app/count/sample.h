/*
 * A uniform sample of the distinct flows in a sketch: each register remembers the flow that set
 * it. A flow wins on a higher rank, or on an equal rank with a smaller hash, so the winners do not
 * depend on the order or the number of packets. In the exact range the sample is every flow.
 *
 * A sample shadows one sketch, which must change only through these functions.
 */
#ifndef COUNT_SAMPLE_H
#define COUNT_SAMPLE_H

#include <hll.h>

#include "count/pair.h"

struct sample;

/* The sketch is empty, has a precision of at least 7, and outlives the sample. */
struct sample *sample_new(struct hll *sketch);
void sample_free(struct sample *sample);

/* These three act on the sketch too. Only sketches of one precision merge. */
void sample_clear(struct sample *sample);
void sample_add_burst(struct sample *sample, const struct flow_burst *flows, bool ipv6,
                      const uint64_t *hashes, size_t count);
void sample_merge(struct sample *into, const struct sample *from);

size_t sample_capacity(const struct sample *sample);

/* Fills `flows`, which has that capacity, with the sampled flows. Returns how many there are. */
size_t sample_list(const struct sample *sample, struct pair *flows);

#endif
