/* The baseline: libpcap reads a capture and does nothing with it but count the packets. */
#include <pcap/pcap.h>

static void count_packet(unsigned char *packets, const struct pcap_pkthdr *header,
                         const unsigned char *bytes)
{
    (void)header;
    (void)bytes;
    ++*(size_t *)packets;
}

int main(int argc, char **argv)
{
    char reason[PCAP_ERRBUF_SIZE] = "usage: pcap_loop FILE";
    pcap_t *pcap = argc == 2 ? pcap_open_offline(argv[1], reason) : NULL;
    if (!pcap) {
        fprintf(stderr, "%s\n", reason);
        return 1;
    }
    size_t packets = 0;
    int result = pcap_loop(pcap, -1, count_packet, (unsigned char *)&packets);
    pcap_close(pcap);
    printf("%zu\n", packets);
    return result != 0;
}
