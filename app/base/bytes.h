/* Reading integers from bytes at any alignment. The caller has checked the bounds. */
#ifndef BASE_BYTES_H
#define BASE_BYTES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t load16(const void *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t load32(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t load64(const void *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint16_t load_be16(const void *at)
{
    return be16toh(load16(at));
}

static inline uint16_t load_le16(const void *at)
{
    return le16toh(load16(at));
}

static inline uint32_t load_be32(const void *at)
{
    return be32toh(load32(at));
}

static inline uint32_t load_le32(const void *at)
{
    return le32toh(load32(at));
}

static inline uint64_t load_le64(const void *at)
{
    return le64toh(load64(at));
}

#endif
