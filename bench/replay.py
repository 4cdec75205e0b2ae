"""Replay beside `wc -l`, libpcap, the decompressors and other flow tools."""

import statistics
from pathlib import Path

from harness import (BUILD, HLLMON, Timed, counts, key_file, print_table, printed_by,
                     run_interleaved)
from peers import peers

MILLION = 1_000_000
WORKLOADS = {  # shape, packets, flows
    "A": ("plain", 20 * MILLION, 2 * MILLION),
    "B": ("mixed", 4 * MILLION, 500_000),
    "C": ("plain", 20 * MILLION, 500),
    "D": ("plain", 20 * MILLION, 20 * MILLION),
    "E": ("pcapng", 16 * MILLION, 2 * MILLION),
    "tenth": ("plain", 2 * MILLION, 200_000),
    "small": ("plain", MILLION, 200_000),
}


def capture(name: str) -> Path:
    return printed_by(name, BUILD / "bench/generate", *WORKLOADS[name], 60)


def replay(name: str, *options: object, path: Path | None = None, rounds: int = 9) -> Timed:
    return Timed([HLLMON, "replay", "--format=json", "--key-file", key_file(), *options,
                  path or capture(name)], counts(*WORKLOADS[name][1:]), rounds)


def plain(*words: object, rounds: int = 9) -> Timed:
    """For a command that has no answer but its exit status."""
    return Timed(words, lambda *_: True, rounds)


def commands() -> dict[str, Timed]:
    a = capture("A")
    read = f"dd if={a} of=/dev/null bs=256k"
    timed = {name: replay(name, "--threads=1") for name in ("A", "B", "C", "D", "E", "tenth")}
    timed |= {
        "pcap_loop A": Timed([BUILD / "bench/pcap_loop", a],
                             lambda printed, _: int(printed) == WORKLOADS["A"][1]),
        "A, two threads": replay("A", "--threads=2"),
        "wc -l A": plain("wc", "-l", a),
        "wc -l B": plain("wc", "-l", capture("B")),
        "read A": plain("sh", "-c", read),
        "read A twice at once": plain("sh", "-c", f"{read} & {read}; wait"),
        "A, 100ms": replay("A", "--threads=1", "--interval=100ms"),
        "A, no lists": replay("A", "--threads=1", "--top=0"),
        "A, portable": Timed(["env", "HLLMON_PORTABLE=1", *timed["A"].words], timed["A"].is_right),
        "small": replay("small"),
    }
    for tool in "zstd", "gzip":
        packed = printed_by(f"A.{tool}", tool, "-c", a)
        timed[f"A in {tool}"] = replay("A", "--threads=2", path=packed, rounds=3)
        timed[f"{tool} -t"] = plain(tool, "-t", packed, rounds=3)
    return timed


def main() -> None:
    timed = commands()
    others = peers(capture("small"), WORKLOADS["small"][2])
    run_interleaved([*timed.values(), *others.values()])
    rows: list[list[object]] = []

    def row(what: str, ours: str, ratio: float, relation: str, target: float) -> None:
        holds = ratio >= target if relation == "≥" else ratio <= target
        rows.append([what, f"{ratio:.2f}", f"{relation} {target:g}", "yes" if holds else "**no**",
                     f"{timed[ours].median:.3f}", f"{timed[ours].megabytes:.0f}"])

    def ratio(one: str, other: str) -> float:
        return timed[one].ratio_to(timed[other])

    two = "A, two threads"
    row("A, one thread: speed over `pcap_loop`", "A", ratio("pcap_loop A", "A"), "≥", 5)
    row("A, two threads: speed over `wc -l`", two, ratio("wc -l A", two), "≥", 1)
    row(f"A, two threads: speed over one (plain reads: "
        f"{2 * ratio('read A', 'read A twice at once'):.2f})", two, ratio("A", two), "≥", 1.7)
    row("B, one thread: speed over `wc -l`", "B", ratio("wc -l B", "B"), "≥", 1)
    for name in "C", "D", "E":
        row(f"{name}: time a packet over A's", name,
            ratio(name, "A") * WORKLOADS["A"][1] / WORKLOADS[name][1], "≤", 1.3)
    row("A: time over a tenth of it (whose figures these are)", "tenth", ratio("A", "tenth"),
        "≤", 10)
    row("A, `--interval 100ms`: time over A's", "A, 100ms", ratio("A, 100ms", "A"), "≤", 4)
    row("A: time over `--top 0`", "A", ratio("A", "A, no lists"), "≤", 1.1)
    row("A, portable path: speed over `pcap_loop`", "A, portable",
        ratio("pcap_loop A", "A, portable"), "≥", 3)
    for tool in "zstd", "gzip":
        row(f"A in {tool}, two threads: time over `{tool} -t` plus A's", f"A in {tool}",
            statistics.median(ours / (test + alone) for ours, test, alone in zip(
                *(timed[name].seconds for name in (f"A in {tool}", f"{tool} -t", two)))), "≤", 1.15)
    fastest = min(others, key=lambda name: others[name].median)
    row(f"1 million packets: speed over {fastest}, the fastest peer", "small",
        others[fastest].ratio_to(timed["small"]), "≥", 40)

    print_table(["What", "Ratio", "Target", "Met", "Seconds", "Peak MB"], rows)
    print_table(["Beside it", "Seconds", "Peak MB"],
                [[name, f"{each.median:.3f}", f"{each.megabytes:.0f}"]
                 for name, each in (timed | others).items() if HLLMON not in each.words])


if __name__ == "__main__":
    main()
