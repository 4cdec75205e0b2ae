#include "live/dpdk/eal_arguments.h"

/* Without hugepages, for virtual devices. Only the pages in use become resident. */
#define PLAIN_MEGABYTES 512
#define FRAMES_PER_MEGABYTE 350

/* Whether one of the arguments starts with one of the prefixes, which end with NULL. */
static bool mentions(const struct strings *arguments, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        for (size_t i = 0; i < arguments->count; i++)
            if (starts_with(arguments->items[i], *prefixes))
                return true;
    return false;
}

#define MENTIONS(arguments, ...) mentions(arguments, (const char *const[]){__VA_ARGS__, NULL})

static void add_unless_given(struct strings *arguments, const char *option,
                             const struct strings *user)
{
    if (!MENTIONS(user, option))
        strings_add(arguments, option);
}

static void add_memory_arguments(struct strings *arguments, bool has_pci, size_t looped_frames,
                                 const struct strings *user)
{
    bool wants_hugepages = MENTIONS(user, "--in-memory", "--huge", "--socket-", "--numa-",
                                    "--legacy-mem", "--single-file-segments");
    if (MENTIONS(user, "--no-huge") || (!has_pci && !wants_hugepages)) {
        add_unless_given(arguments, "--no-huge", user);
        add_unless_given(arguments, "--no-shconf", user);
        if (!MENTIONS(user, "-m", "--memory-size"))
            strings_take(arguments,
                         text_of("-m%zu", PLAIN_MEGABYTES + looped_frames / FRAMES_PER_MEGABYTE));
    } else if (!wants_hugepages && !MENTIONS(user, "--file-prefix", "--proc-type")) {
        /* It needs no mounted hugetlbfs and leaves no files, so several monitors can run. */
        strings_add(arguments, "--in-memory");
    }
}

struct strings eal_arguments_compose(const struct dpdk_device *devices, size_t count,
                                     const struct strings *user, int cpu)
{
    struct strings arguments = {0};
    bool has_pci = false;
    size_t looped_frames = 0;

    strings_add(&arguments, "hllmon");
    if (!MENTIONS(user, "--telemetry"))
        add_unless_given(&arguments, "--no-telemetry", user);
    /* This one may be repeated, and the user's then refines it. */
    strings_add(&arguments, "--log-level=*:error");
    /* The polling threads are our own. EAL would start an idle one on every other CPU. */
    if (!MENTIONS(user, "-l", "-c", "--lcores", "--coremask"))
        strings_take(&arguments, text_of("--lcores=0@%d", cpu));

    for (const struct dpdk_device *device = devices; device < devices + count; device++) {
        strings_take(&arguments,
                     text_of("--%s=%s%s%s", device->is_pci ? "allow" : "vdev", device->name,
                             *device->arguments ? "," : "", device->arguments));
        has_pci |= device->is_pci;
        looped_frames += device->looped_frames;
    }
    if (!has_pci)
        add_unless_given(&arguments, "--no-pci", user);
    add_memory_arguments(&arguments, has_pci, looped_frames, user);

    for (size_t i = 0; i < user->count; i++)
        strings_add(&arguments, user->items[i]);
    return arguments;
}

bool eal_arguments_set_log_level(const struct strings *user)
{
    return MENTIONS(user, "--log-level");
}
