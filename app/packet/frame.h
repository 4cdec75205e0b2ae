/* A captured frame, whatever it came from. */
#ifndef PACKET_FRAME_H
#define PACKET_FRAME_H

#include <stdbool.h>
#include <stdint.h>

#include "base/nanos.h"

/* The link types that code refers to, by their numbers in capture files. */
enum {
    LINK_ETHERNET = 1,
    LINK_RAW = 101,
};

struct frame {
    const uint8_t *data;
    nanos time;
    uint32_t captured; /* bytes at `data` */
    uint32_t wire;     /* bytes on the wire; never fewer than were captured */
    uint16_t link;
};

/* Whether frames of this link type can be decoded. */
bool link_is_known(uint16_t link);

#endif
