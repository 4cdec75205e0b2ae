"""Adding and merging, beside Redis's PFADD and PFMERGE by the server's own command times."""

import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BUILD, output_of, print_table

ELEMENTS, BATCH, MERGES, ROUNDS = 1_000_000, 1000, 2000, 5


def ask(socket: Path, commands: str) -> str:
    return subprocess.run(["redis-cli", "-s", socket], input=commands, text=True, check=True,
                          stdout=subprocess.PIPE).stdout


def server_nanoseconds(socket: Path, name: str, commands: str) -> float:
    answer = ask(socket, f"CONFIG RESETSTAT\n{commands}INFO commandstats\n")
    return 1000 * float(re.findall(rf"cmdstat_{name}:calls=\d+,usec=(\d+)", answer)[0])


def one_round(socket: Path, adds: str) -> tuple[float, float, float, float]:
    ask(socket, "FLUSHALL\n")
    their_add = server_nanoseconds(socket, "pfadd", adds) / ELEMENTS
    ask(socket, "PFMERGE other one\n")
    their_merge = server_nanoseconds(socket, "pfmerge", "PFMERGE other one\n" * MERGES) / MERGES
    our_add, our_merge, estimate = output_of(BUILD / "bench/sketch_speed").split()
    if ask(socket, "PFCOUNT other\n").strip() != estimate:
        raise SystemExit("the two counts differ")
    return float(our_add), their_add, float(our_merge), their_merge


def main() -> None:
    adds = "".join("PFADD one " + " ".join(f"{i:012}" for i in range(first, first + BATCH)) + "\n"
                   for first in range(0, ELEMENTS, BATCH))
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "redis"
        server = subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", socket,
                                   "--save", ""], stdout=subprocess.DEVNULL, cwd=folder)
        try:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.01)
            figures = [statistics.median(column) for column in
                       zip(*(one_round(socket, adds) for _ in range(ROUNDS)))]
        finally:
            server.terminate()
            server.wait()

    print_table(["Operation", "Library", "Redis", "Ratio"],
                [[title, f"{ours:,.1f} ns", f"{theirs:,.1f} ns", f"{theirs / ours:.1f}"]
                 for title, ours, theirs in (("Add 12 bytes", *figures[:2]),
                                             ("Merge two dense sketches", *figures[2:]))])


if __name__ == "__main__":
    main()
