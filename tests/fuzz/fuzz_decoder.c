/* The input is a byte of rules, two of the link type, and a frame. */
#include "base/basics.h"
#include "base/bytes.h"
#include "fuzz.h"
#include "packet/decode.h"
#include "packet/filter.h"

static struct traffic decode(struct flow_rules rules, const struct frame *frame,
                             struct flow_burst *flows)
{
    struct traffic traffic = NO_TRAFFIC;
    memset(flows->ipv4, 0, sizeof *flows->ipv4);
    memset(flows->ipv6, 0, sizeof *flows->ipv6);
    decode_burst(&rules, frame, 1, flows, &traffic);
    REQUIRE(traffic_packets(&traffic) + traffic.filtered == 1);
    REQUIRE(traffic.ip_packets == flows->ipv4_count + flows->ipv6_count);
    return traffic;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct flow_burst fast, slow;
    static struct filter *filter;
    if (!filter)
        filter = must(filter_compile("tcp port 80 or udp[9] = 1", &(struct error){0}));
    if (size < 3)
        return 0;

    uint32_t captured = (uint32_t)size - 3;
    struct frame frame = {data + 3, 0, captured, captured + (data[0] & 0xf0), load_be16(data + 1)};
    decode((struct flow_rules){data[0] % 3, data[0] & 4, data[0] & 8 ? filter : NULL}, &frame,
           &slow);

    /* Five-tuples never take the fast lane, and have the same addresses. */
    struct traffic as_pair = decode((struct flow_rules){FLOW_PAIR}, &frame, &fast);
    struct traffic as_tuple = decode((struct flow_rules){FLOW_FIVE_TUPLE}, &frame, &slow);
    REQUIRE(as_pair.ip_packets == as_tuple.ip_packets && as_pair.bytes == as_tuple.bytes);
    REQUIRE(memcmp(fast.ipv4, slow.ipv4, offsetof(struct flow4, transport)) == 0);
    REQUIRE(memcmp(fast.ipv6, slow.ipv6, offsetof(struct flow6, transport)) == 0);
    return 0;
}
