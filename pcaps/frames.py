"""Builds packets and capture files, for the sample, the tests and the benchmarks."""

import ipaddress
import struct
from collections.abc import Iterable

SECOND = 1_000_000_000
ETHERNET = 1
ICMP, TCP, UDP = 1, 6, 17
IPV4, IPV6, ARP, VLAN = 0x0800, 0x86DD, 0x0806, 0x8100

Address = str | int  # a number is an IPv4 address if it fits one
Packet = tuple[int, bytes]  # nanoseconds since the epoch, and the frame


def checksum(data: bytes) -> int:
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    while total > 0xFFFF:
        total = (total & 0xFFFF) + (total >> 16)
    return int(~total & 0xFFFF)


def udp(source: int = 1024, destination: int = 9, payload: bytes = b"") -> bytes:
    return struct.pack("!HHHH", source, destination, 8 + len(payload), 0) + payload


def tcp(source: int, destination: int, flags: int = 0x10, payload: bytes = b"") -> bytes:
    return struct.pack("!HHIIBBHHH", source, destination, 0, 0, 0x50, flags, 65535, 0, 0) + payload


def ip(source: Address, destination: Address, payload: bytes = udp(), protocol: int = UDP,
       fragment: int = 0) -> bytes:
    """An IPv4 or IPv6 packet, as the addresses say. `fragment` is IPv4's flags and offset."""
    ends = ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed
    if len(ends) == 32:
        return struct.pack("!IHBB", 6 << 28, len(payload), protocol, 64) + ends + payload
    start = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(payload), 0, fragment, 64, protocol)
    return start + struct.pack("!H", checksum(start + ends)) + ends + payload


def ethertype_of(packet: bytes) -> int:
    return IPV6 if packet[0] >> 4 == 6 else IPV4


def ethernet(payload: bytes, ethertype: int | None = None) -> bytes:
    addresses = bytes.fromhex("020000000002 020000000001")
    return addresses + struct.pack("!H", ethertype or ethertype_of(payload)) + payload


def pcap_header(link: int = ETHERNET, snap: int = 262144, order: str = "<",
                magic: int = 0xA1B2C3D4) -> bytes:
    return struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, snap, link)


def pcap_record(packet: Packet, snap: int = 262144, order: str = "<", tick: int = 1000) -> bytes:
    time, frame = packet
    kept = frame[:snap]
    lengths = len(kept), len(frame)
    return struct.pack(order + "IIII", time // SECOND, time % SECOND // tick, *lengths) + kept


def pcap(packets: Iterable[Packet], link: int = ETHERNET, snap: int = 262144) -> bytes:
    return pcap_header(link, snap) + b"".join(pcap_record(packet, snap) for packet in packets)
