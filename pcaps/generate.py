#!/usr/bin/env python3
"""Writes sample.pcap: two minutes of a small site, with a scan and then a flood.

Every address is from a range that is reserved for documentation or benchmarks.
"""

import random
import sys
from collections.abc import Iterator
from ipaddress import ip_network
from pathlib import Path

from frames import ARP, SECOND, TCP, Packet, ethernet, ip, pcap, tcp, udp

START = 1772373600 * SECOND  # 2026-03-01 14:00:00 UTC
SNAP_LENGTH = 64
SYN = 0x02

SCANNER = "203.0.113.66"
VICTIM = "192.0.2.80"
WIDE_RANGE = ip_network("198.18.0.0/15")


def moments(rng: random.Random, start: int, seconds: int, count: int) -> list[int]:
    return [START + start * SECOND + rng.randrange(seconds * SECOND) for _ in range(count)]


def ordinary(rng: random.Random) -> Iterator[Packet]:
    """Clients that ask a few popular servers, and get longer answers."""
    for time in moments(rng, 0, 119, 3000):
        client, server = rng.randrange(1, 90), 1 + int(rng.triangular(0, 24, 0))
        if rng.random() < 0.25:
            ends = f"2001:db8:1::{client:x}", f"2001:db8:2::{server:x}"
        else:
            ends = f"198.51.100.{client}", f"192.0.2.{server}"
        port = rng.randrange(32768, 61000)
        answer = tcp(443, port, payload=bytes(rng.randrange(1400)))
        yield time, ethernet(ip(*ends, tcp(port, 443, payload=bytes(80)), TCP))
        yield time + 2_000_000, ethernet(ip(ends[1], ends[0], answer, TCP))
    for time in moments(rng, 0, 119, 40):
        yield time, ethernet(bytes.fromhex("0001 0800 06 04 0001") + bytes(38), ARP)


def scan(rng: random.Random) -> Iterator[Packet]:
    """One host tries SSH on address after address."""
    for target, time in enumerate(sorted(moments(rng, 30, 20, 6000))):
        yield time, ethernet(ip(SCANNER, int(WIDE_RANGE[target]), tcp(40000, 22, SYN), TCP))


def flood(rng: random.Random) -> Iterator[Packet]:
    """Many forged sources send to one host."""
    for time in moments(rng, 80, 20, 12000):
        source = int(WIDE_RANGE[rng.randrange(WIDE_RANGE.num_addresses)])
        yield time, ethernet(ip(source, VICTIM, udp(rng.randrange(1024, 65536), 53, bytes(18))))


def main() -> None:
    rng = random.Random(2007)
    packets = sorted([*ordinary(rng), *scan(rng), *flood(rng)])
    target = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("sample.pcap")
    target.write_bytes(pcap(packets, snap=SNAP_LENGTH))


if __name__ == "__main__":
    main()
