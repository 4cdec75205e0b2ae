/* Reading /sys. Paths are printf formats. */
#ifndef LIVE_SYSFS_H
#define LIVE_SYSFS_H

#include "base/basics.h"

struct sysfs_text {
    char text[4096]; /* a node's list of CPUs can name each one by itself */
};

/* A file's first line, or "". */
PRINTF_LIKE(1) struct sysfs_text sysfs_line(const char *format, ...);

/* The last part of a link's target, or "". */
PRINTF_LIKE(1) struct sysfs_text sysfs_link(const char *format, ...);

/* Adds each path that matches a pattern, in order. */
PRINTF_LIKE(2) void sysfs_paths(struct strings *paths, const char *format, ...);

/* Adds the last part of each path that matches a pattern, in order. */
PRINTF_LIKE(2) void sysfs_list(struct strings *names, const char *format, ...);

static inline long long sysfs_number(struct sysfs_text line, long long otherwise)
{
    return *line.text ? strtoll(line.text, NULL, 0) : otherwise;
}

#endif
