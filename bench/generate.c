/* Writes a benchmark capture that holds every flow equally often, in random order. */
#include <stdbool.h>
#include <stdio.h>

#include "base/basics.h"
#include "base/bytes.h"
#include "base/nanos.h"
#include "random.h"

#define START (1772373600 * SECOND)
#define FLOWS_PER_SOURCE 8

struct shape {
    bool is_mixed;  /* 60, 590 and 1,514 bytes as 7:4:1, and a fifth of the flows IPv6 */
    bool is_pcapng; /* with a VLAN tag on each frame */
};

static uint32_t *shuffled_flows(size_t packets, size_t flows)
{
    uint32_t *order = must(calloc(packets, sizeof *order));
    for (size_t i = 0; i < packets; i++) {
        size_t other = scramble(i + 1) % (i + 1);
        order[i] = order[other];
        order[other] = (uint32_t)(i % flows);
    }
    return order;
}

static uint8_t *put16(uint8_t *at, size_t value)
{
    return mempcpy(at, &(uint16_t){htobe16((uint16_t)value)}, 2);
}

static uint8_t *put32(uint8_t *at, uint32_t value)
{
    return mempcpy(at, &(uint32_t){htobe32(value)}, 4);
}

static uint8_t *put_ipv6_address(uint8_t *at, uint32_t low_bits)
{
    return put32(put32(put32(put32(at, 0x20010db8), 0), 0), low_bits);
}

static void seal_ipv4_header(uint8_t *header)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < 20; i += 2)
        sum += load_be16(header + i);
    sum = (sum & 0xffff) + (sum >> 16);
    put16(header + 10, ~(sum + (sum >> 16)));
}

/* Each source has a few flows, to destinations scattered over a /16. Returns the frame's size. */
static size_t build_frame(uint8_t *frame, struct shape shape, uint32_t flow, uint64_t dice)
{
    static const size_t mixed_sizes[] = {60, 60, 60, 60, 60, 60, 60, 590, 590, 590, 590, 1514};

    uint32_t host = flow / FLOWS_PER_SOURCE;
    uint32_t source = 0x0a000000 + host;
    uint32_t destination =
        0xc6120000 + (uint16_t)(scramble(host) + (uint64_t)(flow % FLOWS_PER_SOURCE) * 8191);
    bool is_ipv6 = shape.is_mixed && host % 5 == 0;
    size_t size = shape.is_mixed ? mixed_sizes[dice % LENGTH(mixed_sizes)] : 60;
    size = MAX(size, is_ipv6 ? 62U : 0) + (shape.is_pcapng ? 4 : 0);

    memset(frame, 0, 80);
    uint8_t *at = put32(put32(put32(frame, 0x02000000), 0x00020200), 0x00000001);
    if (shape.is_pcapng)
        at = put32(at, 0x81000064);
    uint8_t *ip = put16(at, is_ipv6 ? 0x86dd : 0x0800);
    size_t length = size - (size_t)(ip - frame);
    if (is_ipv6) {
        at = put16(put16(put32(ip, 0x60000000), length - 40), 0x1140);
        at = put_ipv6_address(put_ipv6_address(at, source), destination);
    } else {
        at = put32(put32(put16(put16(ip, 0x4500), length), 0), 0x40110000);
        at = put32(put32(at, source), destination);
        seal_ipv4_header(ip);
    }
    put16(put16(put16(at, 40000), 40001), size - (size_t)(at - frame));
    return size;
}

#define WRITE_WORDS(...)                                                                           \
    fwrite((uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}), 1, stdout)

static void write_record(struct shape shape, nanos time, const uint8_t *frame, uint32_t size)
{
    uint64_t microseconds = (uint64_t)(time / MICROSECOND);
    if (shape.is_pcapng)
        WRITE_WORDS(6, 32 + size, 0, (uint32_t)(microseconds >> 32), (uint32_t)microseconds, size,
                    size);
    else
        WRITE_WORDS((uint32_t)(time / SECOND), (uint32_t)(microseconds % 1000000), size, size);
    fwrite(frame, size, 1, stdout);
    if (shape.is_pcapng)
        WRITE_WORDS(32 + size);
}

int main(int argc, char **argv)
{
    size_t packets = argc == 5 ? strtoul(argv[2], NULL, 10) : 0;
    size_t flows = argc == 5 ? strtoul(argv[3], NULL, 10) : 0;
    nanos span = argc == 5 ? strtol(argv[4], NULL, 10) * SECOND : 0;
    if (packets == 0 || flows == 0) {
        fputs("usage: generate plain|mixed|pcapng PACKETS FLOWS SECONDS > FILE\n", stderr);
        return STATUS_USAGE;
    }

    /* The headers pair 16-bit fields as a little-endian machine has them. */
    struct shape shape = {strcmp(argv[1], "mixed") == 0, strcmp(argv[1], "pcapng") == 0};
    if (shape.is_pcapng)
        WRITE_WORDS(0x0a0d0d0a, 28, 0x1a2b3c4d, 1, ~0U, ~0U, 28, 1, 20, 1, 65535, 20);
    else
        WRITE_WORDS(0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1);

    uint32_t *order = shuffled_flows(packets, flows);
    uint8_t frame[1518] = {0};
    for (size_t i = 0; i < packets; i++) {
        size_t size = build_frame(frame, shape, order[i], scramble(~i));
        write_record(shape, START + (nanos)i * (span / (nanos)packets), frame, (uint32_t)size);
    }
    free(order);
    return fclose(stdout) == 0 ? STATUS_OK : STATUS_FAILED;
}
