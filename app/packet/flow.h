/* What a flow is, and its key. The layouts are hashed, so they are part of the stored formats. */
#ifndef PACKET_FLOW_H
#define PACKET_FLOW_H

#include <stdbool.h>
#include <stdint.h>

enum flow_kind {
    FLOW_PAIR,
    FLOW_CONVERSATION,
    FLOW_FIVE_TUPLE,
};

struct flow_rules {
    enum flow_kind kind;
    bool inner;                  /* count the innermost IP header rather than the outermost */
    const struct filter *filter; /* or NULL */
};

/* Network byte order throughout. All zero unless flows are five-tuples. */
struct transport {
    uint8_t ports[4];
    uint8_t protocol;
};

struct flow4 {
    uint8_t source[4];
    uint8_t destination[4];
    struct transport transport;
    uint8_t zero[3];
};

struct flow6 {
    uint8_t source[16];
    uint8_t destination[16];
    struct transport transport;
    uint8_t zero[11];
};

_Static_assert(sizeof(struct flow4) == 16 && sizeof(struct flow6) == 48, "whole cipher blocks");

/* As the command line spells them. */
static inline const char *flow_kind_name(enum flow_kind kind)
{
    return kind == FLOW_PAIR ? "pair" : kind == FLOW_CONVERSATION ? "conversation" : "five-tuple";
}

static inline const char *tunnel_mode_name(bool inner)
{
    return inner ? "inner" : "outer";
}

#endif
