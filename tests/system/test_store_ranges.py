"""A query takes each stored interval that reaches into its range, and regroups by the start."""

import random
from collections import defaultdict, namedtuple

import pytest
from captures import T0, flows, frame
from frames import SECOND
from program import pick, seconds
from stores import bounds

MIDNIGHT = T0 // SECOND // 86_400 * 86_400
Interval = namedtuple("Interval", "sensor start end packets")  # each packet is its flow's number


def test_a_long_row_is_found_and_widens_the_range_for_no_other(store):
    store.save(flows(1, 5000), "--interval=1d", "--sensor=slow")
    store.save(flows(100, step=10 * SECOND), "--sensor=fast")
    end = T0 // SECOND + 1000
    for options in [], ["--interval=10s"], ["--interval=1d"]:
        total = store.query(*bounds(end - 70, end), *options).total
        assert pick(total, "packets", "sensors") == (1 + 7, 2)


def save_random_intervals(store, rng):
    """Over three days, each of three sensors changes its interval daily."""
    lengths = [1, 10, 45, 60, 600, 3600, 21_600, 86_400, 86_400]
    rng.shuffle(lengths)
    stored = []
    for number, length in enumerate(lengths):
        sensor, day = "abc"[number % 3], MIDNIGHT + number // 3 * 86_400
        spread = rng.choice([4000, 86_400])
        packets = sorted((day + at, rng.randrange(400)) for at in rng.sample(range(spread), 120))
        store.save([(at * SECOND, frame(flow)) for at, flow in packets], "--sensor", sensor,
                   "--interval", length)
        by_start = defaultdict(list)
        for at, flow in packets:
            by_start[at - at % length].append(flow)
        stored += [Interval(sensor, start, start + length, members)
                   for start, members in by_start.items()]
    return stored


def assert_is_the_union(row, intervals, is_estimated):
    packets = [flow for interval in intervals for flow in interval.packets]
    assert row["packets"] == len(packets)
    assert abs(row["flows"] - len(set(packets))) <= is_estimated * (1 + len(set(packets)) // 40)
    assert row["sensors"] == len({interval.sensor for interval in intervals})
    if intervals:
        assert seconds(row["covered_start"]) == min(interval.start for interval in intervals)
        assert seconds(row["covered_end"]) == max(interval.end for interval in intervals)


@pytest.mark.parametrize("seed", [1, 2])
def test_both_stores_follow_one_model(store, seed):
    rng = random.Random(seed)
    stored = save_random_intervals(store, rng)
    edges = [edge for interval in stored for edge in (interval.start, interval.end)]
    for _ in range(30):
        start = rng.choice(edges) + rng.choice([-1, 0, 0, 1, rng.randrange(-5000, 5000)])
        end = rng.choice([start + 1, start + rng.randrange(1, 9000),
                          max(start + 1, rng.choice(edges))])
        step = rng.choice([None, 1, 10, 70, 600, 3600, 86_400])
        sensors = "abc" if store.is_redis else rng.sample("abc", rng.randint(1, 3))
        options = bounds(start, end) + [f"--interval={step}"] * bool(step) + \
            [f"--sensor={sensor}" for sensor in sensors if len(sensors) < 3]
        print(*options)

        taken = [each for each in stored
                 if each.start < end and each.end > start and each.sensor in sensors]
        groups = defaultdict(list)
        for interval in taken if step else []:
            groups[interval.start - interval.start % step].append(interval)
        result = store.query(*options)
        assert_is_the_union(result.total, taken, store.is_redis)
        assert [seconds(row["start"]) for row in result.rows] == sorted(groups)
        for row in result.rows:
            assert_is_the_union(row, groups[seconds(row["start"])], store.is_redis)
