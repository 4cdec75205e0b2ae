"""Saving to a history or to Redis, and looking at what is there."""

import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from frames import SECOND, pcap, pcap_header, pcap_record
from program import COUNTS, Result, command, opener, query, replay, wait_for, write

FIGURES = [*COUNTS, "packets", "bytes", "ip_packets", "non_ip"]
DAY = 86_400 * SECOND
FIRST = "{hllmon}:10:1700000040"  # the 10-second interval at T0


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def save(packets, *options, to="h.db", **how):
    return replay(write("last.pcap", pcap(packets)), "--save", to, *options, **how)


def metric(running, name, labels='{store="redis"}'):
    address = re.search(r"http://\S+", running.so_far.err)[0]
    text = opener.open(address + "metrics").read().decode()
    return float(re.search(f"(?m)^{name}{labels} (.*)", text)[1])


def bounds(start, end):
    return [f"--{name}={time.strftime('%F %T', time.gmtime(at))}"
            for name, at in (("from", start), ("to", end))]


def attempt(*arguments):
    """The status and the output of a command that may end in several ways."""
    done = subprocess.run(command(*arguments), capture_output=True, timeout=60)
    return done.returncode, done.stdout.decode(errors="replace")


class Store:
    """A history file or a Redis URL, for the tests that hold both to the same rules."""

    def __init__(self, name, key):
        self.name, self.is_redis = name, "://" in name
        self.options = ["--redis" if self.is_redis else "--save", name, *key]

    def save(self, packets, *options, **how):
        return replay(write("last.pcap", pcap(packets)), *self.options, *options, **how)

    def query(self, *options, **how):
        return query(self.name, *options, **how)


class PipedReplay:
    """A replay of standard input, which runs until it is told otherwise."""

    def __init__(self, *arguments, **options):
        self.files = [tempfile.NamedTemporaryFile() for _ in range(2)]
        self.process = subprocess.Popen(command("replay", "--format=json", *arguments, "-"),
                                        stdin=subprocess.PIPE, stdout=self.files[0],
                                        stderr=self.files[1], **options)
        self.process.stdin.write(pcap_header())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def so_far(self):
        out, err = (Path(file.name).read_text() for file in self.files)
        return Result(out[:out.rfind("\n") + 1], err)

    def feed(self, packets, until_rows):
        self.process.stdin.write(b"".join(map(pcap_record, packets)))
        self.process.stdin.flush()
        wait_for(lambda: len(self.so_far.rows) >= until_rows)

    def finish(self, status=0):
        self.process.communicate(timeout=60)
        assert self.process.returncode == status, self.so_far.err
        return self.so_far

    def stop(self, number):
        self.process.send_signal(number)
        assert self.process.wait(60) == 3, self.so_far.err
        return self.so_far
