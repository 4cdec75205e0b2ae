"""The estimators' errors from 1 to 10^9, as tables and as docs/accuracy.png."""

import csv
import math
from collections.abc import Sequence
from typing import NamedTuple

from harness import BUILD, ROOT, output_of, print_table

PATTERNS = ["random pairs", "sequential addresses", "one source sweeping a /8",
            "IPv6 hosts in one /64"]
SIZES = sorted({round(10 ** (step / 8)) for step in range(73)} | {2048, 2100, 41_000})
HASHED_MAX = 1_000_000
TITLES = {"default": "hllmon", "figure 3": "2007 paper, Figure 3", "loglog": "LogLog"}


class Point(NamedTuple):
    size: int
    bias: float
    deviation: float
    error: float
    coverage: float


def sweep(pattern: int, precision: int, trials: int, hashed_max: int,
          sizes: Sequence[int]) -> dict[str, list[Point]]:
    curves: dict[str, list[Point]] = {}
    printed = output_of(BUILD / "bench/errors", pattern, precision, trials, hashed_max, *sizes)
    for estimator, size, *figures in csv.reader(printed.splitlines()[1:]):
        curves.setdefault(estimator, []).append(Point(int(size), *map(float, figures)))
    return curves


def summary(title: str, trials: int, points: Sequence[Point]) -> list[object]:
    estimated = [point for point in points if point.size >= 2100]
    large = [point.coverage for point in points if point.size > 10 * 2**14]
    return [title, f"{points[-1].size:,}", f"{trials:,}",
            f"{max(point.error for point in points if point.size <= 2048):.0%}",
            f"{max(abs(point.bias) for point in estimated):.3%}",
            f"{max(point.error for point in estimated):.3%}",
            f"{min(point.coverage for point in points):.1%}", f"{max(large):.1%}"]


def draw(curves: dict[str, list[Point]]) -> None:
    from matplotlib.figure import Figure  # type: ignore[import]

    figure = Figure(figsize=(9, 5.4), layout="constrained")
    panels = figure.subplots(2, sharex=True)
    for panel, field, limits in zip(panels, ("error", "bias"), ((-0.1, 3), (-1, 3))):
        for order, (name, points) in enumerate(curves.items()):
            panel.semilogx([point.size for point in points],
                           [100 * getattr(point, field) for point in points], label=TITLES[name],
                           linewidth=1.2 if order else 2.2, zorder=5 - order)
        panel.axvspan(HASHED_MAX, SIZES[-1], color="0.94", label="registers simulated")
        panel.set(ylabel=f"{field}, %", ylim=limits, xlim=(1, SIZES[-1]))
        panel.grid(color="0.88")
    panels[0].set_title("16,384 registers: root mean square error, and bias")
    panels[0].legend(loc="upper left")
    panels[1].set_xlabel("distinct items")
    figure.savefig(ROOT / "docs/accuracy.png", dpi=100)


def main() -> None:
    curves = sweep(0, 14, 2000, HASHED_MAX, SIZES)
    draw(curves)
    rows = [summary(PATTERNS[0], 2000, curves["default"])]
    sizes = [size for size in SIZES if size < 2**24] + [2**24]
    for pattern in 1, 2, 3:
        rows.append(summary(PATTERNS[pattern], 1000,
                            sweep(pattern, 14, 1000, 2**24, sizes)["default"]))
    print_table(["Flows", "Up to", "Keys", "Error to 2,048", "Worst bias", "Worst error",
                 "Least coverage", "Most coverage above 10m"], rows)

    rows = []
    for precision, beta in (4, 1.106), (5, 1.070), (6, 1.054), (7, 1.046), (11, 1.04), (14, 1.04):
        m, trials = 2**precision, 40_000 if precision < 11 else 4000
        last = {name: points[0] for name, points in
                sweep(0, precision, trials, max(64 * m, 4096), [1000 * m]).items()}
        rows.append([f"{m:,}", f"{beta:.3f}",
                     *(f"{point.error * math.sqrt(m):.3f}" for point in last.values()),
                     f"{last['default'].bias:+.2%}"])
    print_table(["m", "The paper's β", *TITLES.values(), "hllmon's bias"], rows)

    near_limit = sweep(0, 11, 4000, 64 * 2048, [10**8, 10**9])
    print_table(["m = 2,048", "Deviation at 10⁸", "Bias", "Deviation at 10⁹", "Bias"],
                [[TITLES[name], *(text for point in points
                                  for text in (f"{point.deviation:.2%}", f"{point.bias:+.1%}"))]
                 for name, points in near_limit.items()])


if __name__ == "__main__":
    main()
