/* CRC-32, as in gzip. */
#ifndef BASE_CRC_H
#define BASE_CRC_H

#include <isa-l/crc.h>
#include <stddef.h>

/* Continues a checksum, which starts as 0 or as a seed. */
static inline uint32_t crc32_add(uint32_t crc, const void *bytes, size_t size)
{
    return crc32_gzip_refl(crc, bytes, size);
}

#endif
