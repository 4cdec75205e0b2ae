"""Other tools that can tell how many flows a capture has, each with a check of its answer."""

import re
from pathlib import Path

from harness import Timed, output_of


def peers(capture: Path, flows: int) -> dict[str, Timed]:
    def in_nfdump(_: str, folder: Path) -> bool:
        return output_of("nfdump", "-q", "-R", folder, "-A", "srcip,dstip").count("\n") == flows

    def in_argus(_: str, folder: Path) -> bool:
        pairs = output_of("ra", "-n", "-L", "-1", "-r", folder / "out", "-s", "saddr", "daddr",
                          "-", "udp")
        return len(set(pairs.splitlines())) == flows

    def in_ndpi(printed: str, _: Path) -> bool:
        return re.findall(r"Unique flows: +(\d+)", printed) == [str(flows)]

    def in_tshark(printed: str, _: Path) -> bool:
        return printed.count("<->") == flows

    return {
        "nfpcapd": Timed(["nfpcapd", "-r", capture, "-w", "."], in_nfdump, rounds=3),
        "argus": Timed(["argus", "-X", "-r", capture, "-w", "out"], in_argus, rounds=3),
        "ndpiReader": Timed(["ndpiReader", "-i", capture], in_ndpi, rounds=1),
        "tshark": Timed(["tshark", "-n", "-q", "-z", "conv,ip", "-r", capture], in_tshark,
                        rounds=1),
    }
