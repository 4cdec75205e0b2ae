"""A store that is damaged, evicted or set up wrongly gives no wrong number in silence."""

import random
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from captures import T0, flows
from frames import SECOND
from program import ROOT, SAMPLE, pick, query, refusal
from stores import FIRST, Store, attempt, save, sql

PARTS = [f"{FIRST}:{part}" for part in ("flows", "sources", "destinations", "sensors")]
INDEXES = ["{hllmon}:intervals", "{hllmon}:expiry", "{hllmon}:method"]
THREE_INTERVALS = flows(300, step=SECOND // 10)


def test_no_flipped_bit_changes_the_output_in_silence(key):
    for number, sensor in enumerate(("east", "west")):
        save(flows(120, 60 * number, step=10 * SECOND), "--interval=2m", "--sensor", sensor, *key)
    whole = Path("h.db").read_bytes()

    def outcomes(content):
        for leftover in Path().glob("flipped.db*"):
            leftover.unlink()
        Path("flipped.db").write_bytes(content)
        return [attempt("query", "flipped.db", "--format=json", *options)
                for options in ([], ["--interval=2m"])]

    expected = outcomes(whole)
    assert [status for status, _ in expected] == [0, 0]
    rng = random.Random(1)
    used = [place for place, byte in enumerate(whole) if byte]
    silent = []
    for place in rng.sample(used, 120):
        flipped, bit = bytearray(whole), rng.randrange(8)
        flipped[place] ^= 1 << bit
        silent += [(place, bit) for outcome, right in zip(outcomes(flipped), expected)
                   if outcome != right and outcome[0] not in (1, 3)]
    assert silent == []


def test_a_record_is_bound_to_its_sensor():
    save(flows(3), "--sensor=east")
    sql("h.db", "UPDATE sensors SET name = 'easu'")
    assert "damaged" in query("h.db", status=3).err


def test_a_failed_read_is_reported_however_long_the_path():
    save(flows(3))
    sql("h.db", "DROP INDEX intervals_by_last_packet")
    assert "h.db: no such index" in query("h.db", status=3).err
    assert query("./" * 1500 + "h.db", status=3).total["packets"] == 3


@pytest.mark.parametrize("minutes", [(0, 2), (46, 105), (244, 244)], ids=["first", "hour", "last"])
def test_intervals_that_an_index_hides_are_damage_unless_a_roll_up_has_them(minutes):
    first, last = (T0 + minute * 60 * SECOND for minute in minutes)
    save(flows(245, step=60 * SECOND))
    [(definition,)] = sql("h.db", "SELECT sql FROM sqlite_schema WHERE name = 'intervals_by_start'")
    with closing(sqlite3.connect("h.db", isolation_level=None)) as database:
        database.executescript(f"DROP INDEX intervals_by_start; PRAGMA writable_schema = ON; "
                               f"{definition} WHERE start NOT BETWEEN {first} AND {last}")
        database.execute("UPDATE sqlite_schema SET sql = ? WHERE name = 'intervals_by_start'",
                         [definition])

    status, _ = attempt("query", "h.db")
    assert status == 3 or query("h.db").total["packets"] == 245
    assert "indexes are damaged" in query("h.db", "--interval=1m", status=3).err
    sql("h.db", f"DELETE FROM rollups WHERE start <= {last} AND end > {first}")
    assert "indexes are damaged" in query("h.db", status=3).err


@pytest.mark.parametrize("damage", ["DELETE FROM rollups", "UPDATE rollups SET bytes = bytes + 1"])
def test_roll_ups_are_only_a_cache(damage):
    save(flows(300, step=900 * SECOND))
    before = query("h.db", "--interval=1d").out
    assert sql("h.db", "SELECT count(*) FROM rollups") != [(0,)]
    sql("h.db", damage)
    assert query("h.db", "--interval=1d").out == before


@pytest.mark.parametrize("is_made_anew", [False, True], ids=["gone", "made anew"])
@pytest.mark.parametrize("part", PARTS + INDEXES, ids=lambda part: part.split(":")[-1])
def test_an_evicted_key_is_damage(redis, key, part, is_made_anew):
    server = redis()
    fleet = Store(server.url, key)
    fleet.save(THREE_INTERVALS, "--sensor=a")
    assert server.ask("DEL", part) == b"1"
    if is_made_anew:
        fleet.save(flows(3, 1000), "--sensor=b")
    assert re.search("damaged|evicted", fleet.query(status=3).err)


def test_an_expired_interval_is_no_damage(redis, key):
    server = redis()
    fleet = Store(server.url, key)
    fleet.save(THREE_INTERVALS)
    server.ask("ZADD", "{hllmon}:expiry", int(time.time()) - 5, FIRST.removeprefix("{hllmon}:"))
    server.ask("DEL", *PARTS)
    assert fleet.query().total["packets"] == 200
    fleet.save(flows(1, start=T0 + 60 * SECOND))
    assert fleet.query().total["packets"] == 201


@pytest.mark.parametrize("limit, policy, warns", [
    ("100mb", "volatile-lru", True), ("100mb", "noeviction", False), ("0", "allkeys-lru", False),
])
def test_a_policy_that_evicts_is_warned_of(redis, key, limit, policy, warns):
    server = redis(0, None, "--maxmemory", limit, "--maxmemory-policy", policy)
    assert ("maxmemory-policy" in Store(server.url, key).save(flows(3)).err) == warns


def add_documented_user(server, name, *changes):
    """Returns the URL with which it logs in."""
    manual = (ROOT / "docs/fleets.md").read_text().replace("\\\n", "")
    rules = re.search(f"ACL SETUSER {name} (.*)", manual)[1].replace("'", "").split()
    assert server.ask("ACL", "SETUSER", name, *rules, *changes) == b"OK"
    return server.url.replace("//", f"//{name}:PASSWORD@") + "/2"


@pytest.mark.parametrize("changes", [[], ["-info"]])
def test_the_documented_acl_is_enough(namespace, redis, live, key, changes):
    server = redis(7005)
    fleet = Store(add_documented_user(server, "sensor", *changes), key)
    fleet.save(THREE_INTERVALS[:150])
    fleet.save(THREE_INTERVALS)
    running = live("net_ring0", *fleet.options)
    running.wait_for_rows(2)
    running.stop()
    total = query(add_documented_user(server, "reader"), "--from=2023-11-14 22:14:05").total
    assert pick(total, "packets", "sensors") == (300, 1)


@pytest.mark.parametrize("denied", ["time", "expire", "zadd"])
def test_a_denied_command_is_refused_at_the_start_and_leaves_no_key_for_ever(redis, key, denied):
    server = redis()
    server.ask("ACL", "SETUSER", "default", "-" + denied)
    assert "ACL" in refusal(1, "replay", SAMPLE, "--redis", server.url, *key)
    assert all(int(server.ask("TTL", name)) != -1
               for name in server.ask("KEYS", "*").decode().split())
