"""Querying 30 days of 10-second intervals, beside one day."""

import subprocess
from pathlib import Path

from harness import BUILD, HLLMON, Timed, counts, key_file, made_once, print_table, run_interleaved

DAYS, FLOWS_PER_INTERVAL = 31, 100
FLOWS_PER_DAY = 8640 * FLOWS_PER_INTERVAL


def make_history(path: Path) -> None:
    """Every packet is a new flow, from 2026-03-01 14:00 on."""
    flows = str(DAYS * FLOWS_PER_DAY)
    with subprocess.Popen([BUILD / "bench/generate", "plain", flows, flows, str(DAYS * 86400)],
                          stdout=subprocess.PIPE) as generator:
        subprocess.run([HLLMON, "replay", "-", "--key-file", key_file(), "--save", path],
                       stdin=generator.stdout, stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    history = made_once("month.db", make_history)

    def query(start: str, end: str, days: int) -> Timed:
        return Timed([HLLMON, "query", history, "--format=json", "--from", start, "--to", end],
                     counts(days * FLOWS_PER_DAY, days * FLOWS_PER_DAY), rounds=21)

    pairs = {title: (query(f"2026-03-02 {time}", f"2026-03-03 {time}", 1),
                     query(f"2026-03-02 {time}", f"2026-04-01 {time}", 30))
             for title, time in (("midnight", "00:00"), ("13:37:10", "13:37:10"))}
    run_interleaved([timed for pair in pairs.values() for timed in pair])
    print_table(["From", "One day", "30 days", "Ratio (target: 3)", "Peak memory"],
                [[title, f"{1000 * day.median:.0f} ms", f"{1000 * month.median:.0f} ms",
                  f"{month.ratio_to(day):.2f}", f"{day.megabytes:.0f} and {month.megabytes:.0f} MB"]
                 for title, (day, month) in pairs.items()])


if __name__ == "__main__":
    main()
