#include "live/cpus.h"

#include <ctype.h>
#include <string.h>

#include "live/sysfs.h"

static bool take_cpu(const char **text, unsigned long *cpu)
{
    char *end;
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return false;
    *cpu = strtoul(*text, &end, 10);
    *text = end + strspn(end, " ");
    return *cpu < CPU_SETSIZE;
}

bool cpus_parse(const char *list, cpu_set_t *cpus)
{
    CPU_ZERO(cpus);
    do {
        unsigned long first, last;
        if (!take_cpu(&list, &first))
            return false;
        last = first;
        if (*list == '-') {
            list++;
            if (!take_cpu(&list, &last) || last < first)
                return false;
        }
        while (first <= last)
            CPU_SET(first++, cpus);
    } while (*list++ == ',');
    return list[-1] == '\0';
}

cpu_set_t cpus_available(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof cpus, &cpus);
    return cpus;
}

cpu_set_t cpus_near(int numa_node, const cpu_set_t *among)
{
    cpu_set_t near;
    if (!cpus_parse(sysfs_line("/sys/devices/system/node/node%d/cpulist", numa_node).text, &near))
        return *among;
    CPU_AND(&near, &near, among);
    return CPU_COUNT(&near) ? near : *among;
}
