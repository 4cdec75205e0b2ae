"""Interfaces in the tests' own namespace, and frames for them, all addressed to 127.0.0.1."""

import socket
import subprocess

from frames import ethernet, ip, udp

LOOPBACK = 0x7F000001


def ip_link(*words):
    return subprocess.run(["ip", "-d", "link", *words], check=True, capture_output=True,
                          text=True).stdout


def packet(flow, size=18):
    return ip(LOOPBACK + 1 + flow, LOOPBACK, udp(payload=bytes(size)))


def frames(first, count):
    return [ethernet(packet(flow)) for flow in range(first, first + count)]


def send(interface, frames):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.bind((interface, 0))
        for frame in frames:
            sender.send(frame)


class Veth:
    """Frames that are sent arrive on the interface `name`."""

    def __init__(self, name="tap0"):
        self.name, self.peer = name, name + "peer"
        self.create()

    def create(self, *options):
        ip_link("add", self.name, *options, "mtu", "9000", "type", "veth",
                "peer", self.peer, "mtu", "9000")
        ip_link("set", self.name, "up")
        ip_link("set", self.peer, "up")

    def send(self, frames):
        send(self.peer, frames)
