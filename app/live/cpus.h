/* Sets of CPUs. */
#ifndef LIVE_CPUS_H
#define LIVE_CPUS_H

#include <sched.h>
#include <stdbool.h>

/* As the kernel writes them: 2,4-7. */
bool cpus_parse(const char *list, cpu_set_t *cpus);

/* Those on which this thread may run. */
cpu_set_t cpus_available(void);

/* Those of them that are on a NUMA node; all of them if it has none, or is -1. */
cpu_set_t cpus_near(int numa_node);

#endif
