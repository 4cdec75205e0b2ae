#include "count/samples.h"

struct samples *samples_new(size_t flow_capacity, size_t packet_capacity, bool is_fixed)
{
    struct samples *samples = allocate_aligned(sizeof *samples);
    samples->flows = sample_make(flow_capacity, is_fixed ? flow_capacity : 0);
    samples->packets = sample_make(packet_capacity, is_fixed ? packet_capacity : 0);
    return samples;
}

void samples_free(struct samples *samples)
{
    if (!samples)
        return;
    sample_release(&samples->flows);
    sample_release(&samples->packets);
    free(samples);
}

void samples_clear(struct samples *samples)
{
    sample_clear(&samples->flows);
    sample_clear(&samples->packets);
    *samples =
        (struct samples){samples->flows, samples->packets, .is_undirected = samples->is_undirected};
}

void samples_merge(struct samples *into, const struct samples *from)
{
    sample_merge(&into->flows, &from->flows);
    sample_merge(&into->packets, &from->packets);
    into->ip_packets += from->ip_packets;
    into->bytes += from->bytes;
    into->is_undirected |= from->is_undirected;
    into->lacks_flow_volumes |= from->lacks_flow_volumes;
    into->lacks_packets |= from->lacks_packets;
    for (enum amount amount = 0; amount < AMOUNTS; amount++)
        into->undecided[amount] += from->undecided[amount];
}
