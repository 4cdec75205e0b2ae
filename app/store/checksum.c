#include "store/checksum.h"

#include <endian.h>

#include "base/crc.h"

static uint32_t checksum_of(const char *sensor, const void *bytes, size_t size)
{
    uint32_t seed = crc32_add(0, sensor, strlen(sensor) + 1);
    return htole32(crc32_add(seed, bytes, size));
}

void add_with_checksum(const char *sensor, const void *bytes, size_t size, struct buffer *out)
{
    uint32_t checksum = checksum_of(sensor, bytes, size);
    buffer_add(out, bytes, size);
    buffer_add(out, &checksum, sizeof checksum);
}

bool strip_checksum(const char *sensor, struct scanner *in)
{
    if (in->left < sizeof(uint32_t))
        return false;
    in->left -= sizeof(uint32_t);
    uint32_t checksum = checksum_of(sensor, in->at, in->left);
    return memcmp(in->at + in->left, &checksum, sizeof checksum) == 0;
}

void stored_incident_encode(const char *sensor, const struct incident *incident, struct buffer *out)
{
    struct buffer encoded = {0};
    incident_encode(incident, &encoded);
    add_with_checksum(sensor, encoded.bytes, encoded.size, out);
    buffer_release(&encoded);
}

bool stored_incident_decode(const char *sensor, struct scanner in, struct incident *incident)
{
    if (!strip_checksum(sensor, &in))
        return false;
    *incident = incident_decode(&in, sensor);
    return !in.has_failed && in.left == 0;
}
