"""What the benchmarks share: where things are, timing commands, and printing tables."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
HLLMON = BUILD / "hllmon"
DATA = Path(os.environ.get("HLLMON_BENCH_DATA", BUILD / "bench-data"))

Words = Sequence[object]


def output_of(*words: object) -> str:
    return subprocess.run([str(word) for word in words], check=True, stdout=subprocess.PIPE,
                          text=True).stdout


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print()
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_machine() -> None:
    model = next(line for line in Path("/proc/cpuinfo").read_text().splitlines()
                 if line.startswith(("model name", "CPU part"))).split(": ")[1]
    print(f"{model}, {len(os.sched_getaffinity(0))} CPUs;",
          ", ".join(output_of(HLLMON, "--version").splitlines()))


@dataclass
class Timed:
    """A command, a check of what it prints, and what its runs measured."""

    words: Words
    is_right: Callable[[str], bool]
    rounds: int = 9
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0

    def run(self, *prefix: object) -> float:
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryDirectory() as scratch:
            start = time.perf_counter()
            done = subprocess.run([str(word) for word in (*prefix, *self.words)], stdout=out,
                                  stderr=subprocess.STDOUT, cwd=scratch)
            elapsed = time.perf_counter() - start
            out.seek(0)
            printed = out.read()
        if done.returncode != 0 or not self.is_right(printed):
            raise SystemExit(f"wrong answer from {self.words}:\n{printed[-2000:]}")
        return elapsed

    def warm_up(self) -> None:
        """Fills the page cache. Memory is measured here, since that takes another process."""
        with tempfile.NamedTemporaryFile("r") as peak:
            self.run("time", "-f", "%M", "-o", peak.name)
            self.megabytes = int(peak.read()) / 1024

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def ratio_to(self, other: "Timed") -> float:
        """The median of the rounds' ratios: neighbours in time share the machine's mood."""
        return statistics.median(a / b for a, b in zip(self.seconds, other.seconds))


def run_interleaved(commands: Sequence[Timed]) -> None:
    for command in commands:
        command.warm_up()
    for round_number in range(max(command.rounds for command in commands)):
        for command in commands:
            if round_number < command.rounds:
                command.seconds.append(command.run())
