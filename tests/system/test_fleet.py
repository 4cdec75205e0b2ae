"""--redis, and query from Redis, against real servers."""

import os
import signal
from pathlib import Path

import pytest
from captures import T0, flows
from frames import SECOND, pcap
from network import frames
from program import SAMPLE, pick, query, refusal, replay, run, seconds, wait_for, write
from stores import FIRST, metric

PASSWORD = "p@ss/w:rd 9"


def publish_three_sensors(url, key):
    for number, (sensor, precision) in enumerate(zip("abc", (14, 14, 17))):
        packets = flows(9000, 4000 * number, step=2 * SECOND // 1000)
        replay(write(sensor, pcap(packets)), "--redis", url, "--sensor", sensor, *key,
               "--precision", precision)


def assert_holds_all_the_traffic(server, url, key):
    everything = replay("a", "b", "c", *key)
    queried = query(url, "--interval=10s")
    for ours, theirs in zip(everything.rows + [everything.total], queried.rows + [queried.total],
                            strict=True):
        assert pick(ours, "packets", "bytes", "flows") == pick(theirs, "packets", "bytes", "flows")
        assert theirs["sensors"] == 3 and theirs["top_destinations"][0]["address"] == "192.0.2.1"
    assert int(server.ask("PFCOUNT", FIRST + ":flows")) == everything.rows[0]["flows"]


def test_the_fleet_has_the_registers_of_one_replay(redis, key):
    fleet, single = redis(), redis()
    publish_three_sensors(fleet.url, key)
    publish_three_sensors(fleet.url, key)  # a retry does no harm
    assert_holds_all_the_traffic(fleet, fleet.url, key)

    assert "7 days" in replay("a", "b", "c", "--redis", single.url, *key).err
    for measure in "flows", "sources", "destinations":
        registers = [server.ask("PFDEBUG", "GETREG", f"{FIRST}:{measure}")
                     for server in (fleet, single)]
        assert registers[0] == registers[1] and registers[0].count(b"\n") == 16383
    for name in fleet.ask("KEYS", "*").decode().split():
        assert 6 * 86400 < int(fleet.ask("TTL", name)) <= 7 * 86400


def test_a_cluster_of_three_nodes(namespace, redis, key):
    nodes = [redis(port, None, "--cluster-enabled", "yes") for port in (7001, 7002, 7003)]
    nodes[0].ask("--cluster", "create", *(node.url[8:] for node in nodes), "--cluster-yes")
    wait_for(lambda: all(b"cluster_state:ok" in node.ask("CLUSTER", "INFO") for node in nodes))
    others = [node for node in nodes if b"MOVED" in node.ask("GET", "{hllmon}:method")]
    owner, = set(nodes) - set(others)
    publish_three_sensors(others[0].url, key)
    assert_holds_all_the_traffic(owner, others[1].url, key)

    single = redis()
    replay("a", "b", "c", "--redis", single.url, *key)
    assert owner.ask("PFDEBUG", "GETREG", FIRST + ":flows") == \
        single.ask("PFDEBUG", "GETREG", FIRST + ":flows")


def test_a_range_over_unlike_intervals_in_another_database(redis, key):
    server = redis()
    for sensor, interval in ("a", "250ms"), ("b", "1s"):
        replay(write("a", pcap(flows(600, step=SECOND // 4))), "--redis", server.url + "?db=3",
               *key, "--interval", interval, "--sensor", sensor)
    assert query(server.url).total["packets"] == 0
    assert query(server.url + "?db=3").total["packets"] == 1200
    total = query(server.url + "?db=3", "--from=2023-11-14 22:14:10.5",
                  "--to=2023-11-14 22:14:12").total
    assert pick(total, "start", "packets") == ("2023-11-14T22:14:10Z", 14)


def test_no_host_has_more_flows_than_the_estimate_of_all(redis, key):
    server = redis()
    packets = [packet for at in range(8)
               for packet in flows(2000, 2000 * at, T0 + at * 10 * SECOND)]
    replay(write("a", pcap(packets)), "--redis", server.url, *key)
    rows = query(server.url, "--interval=10s").rows
    assert any(row["flows"] < 2000 for row in rows)
    assert all(row["top_destinations"][0]["flows"] == row["flows"] for row in rows)


def test_what_is_refused(redis, key):
    server = redis()
    assert "--key-file" in refusal(2, "replay", SAMPLE, "--redis", server.url)
    assert "at least 14" in refusal(2, "replay", SAMPLE, "--redis", server.url, *key,
                                    "--precision=13")
    replay(SAMPLE, "--redis", server.url, *key)
    Path("test.key").write_text(run("keygen").out)
    assert "keygen" in refusal(1, "replay", SAMPLE, "--redis", server.url, *key)
    assert "--sensor" in refusal(2, "query", server.url, "--sensor=a")
    server.ask("SET", "{hllmon}:method", "3 something new")
    assert "newer" in refusal(1, "query", server.url)
    assert "newer" in refusal(1, "replay", SAMPLE, "--redis", server.url, *key)


def test_damaged_keys_cost_only_their_interval(redis, key):
    server = redis()
    replay(write("a", pcap(flows(3, start=T0, step=10 * SECOND))), "--redis", server.url, *key)
    server.ask("SET", FIRST + ":flows", "HYLL nonsense")
    assert query(server.url, status=3).total["packets"] == 2


def test_a_password_comes_from_three_places_and_appears_nowhere(namespace, redis, key):
    server = redis(7004, PASSWORD)
    with_password = server.url.replace("//", "//default:p%40ss/w:rd 9@")
    write("a.ini", f"redis-password = {PASSWORD}".encode())
    results = [
        replay(SAMPLE, *key, "--redis", with_password, "--html=a.html"),
        replay(SAMPLE, *key, "--redis", server.url,
               env=os.environ | {"HLLMON_REDIS_PASSWORD": PASSWORD}),
        query(server.url, "--config=a.ini"),
        query(with_password, "--html=b.html"),
    ]
    assert len({pick(result.total, "packets", "flows") for result in results}) == 1
    texts = [result.out + result.err for result in results] + [
        Path("a.html").read_text(), Path("b.html").read_text(),
        refusal(1, "query", with_password.replace("9@", "8@")),
        refusal(1, "query", with_password.replace("7004", "7005")),
        refusal(2, "query", with_password.replace("redis:", "rdis:")),
        refusal(2, "replay", SAMPLE, "--redis", with_password + "x"),
        refusal(2, "replay", SAMPLE, "--rdis=" + with_password)]
    assert not any("w:rd" in text for text in texts)
    assert "HLLMON_REDIS_PASSWORD" in refusal(1, "replay", SAMPLE, *key, "--redis", server.url)


def test_a_replay_that_cannot_deliver_prints_and_fails(key, tmp_path):
    result = replay(SAMPLE, *key, "--redis", f"unix://{tmp_path}/absent", status=1)
    assert len(result.rows) == 12 and "gave up 12 intervals" in result.err


@pytest.mark.threads
@pytest.mark.parametrize("outage", ["restart", "freeze"])
def test_an_outage_stops_nothing_and_is_made_good(veth, live, redis, key, outage):
    server = redis()
    running = live("tap0", "--redis", server.url, *key, "--keep=2d", "--listen=0")
    running.wait_for_rows(2)
    server.stop() if outage == "restart" else server.process.send_signal(signal.SIGSTOP)
    since = len(running.so_far.rows) + 1
    running.wait_for_rows(2)
    veth.send(frames(0, 40))
    running.wait_for_packets(40)
    wait_for(lambda: "intervals wait" in running.so_far.err)
    assert metric(running, "hllmon_store_waiting_intervals") > 0

    server.start() if outage == "restart" else server.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "takes intervals again" in running.so_far.err)
    assert metric(running, "hllmon_store_lost_intervals_total") == 0
    printed = running.stop().rows[since:]
    stored = query(server.url, "--interval=100ms")
    assert all(any(seconds(kept["covered_start"]) <= seconds(row["start"])
                   < seconds(kept["covered_end"]) for kept in stored.rows) for row in printed)
    assert stored.total["packets"] == 40
    assert 86400 < int(server.ask("TTL", "{hllmon}:intervals")) <= 2 * 86400


@pytest.mark.unsanitized
def test_the_queue_is_bounded_and_its_losses_are_reported(namespace, live, key, tmp_path):
    write("a.pcap", pcap(flows(2000)))
    running = live("net_pcap0,rx_pcap=a.pcap,infinite_rx=1", "--interval=1ms", "--listen=0", *key,
                   "--redis", f"unix://{tmp_path}/absent")
    wait_for(lambda: metric(running, "hllmon_store_lost_intervals_total") > 0, 100)
    assert metric(running, "hllmon_store_waiting_intervals") < 66_000
    err = running.stop(status=1).err
    assert err.count("the queue is full") == 1 and "gave up" in err
