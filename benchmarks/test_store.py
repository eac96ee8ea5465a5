"""A cluster whose objects are in SQLite, with 50,000 of them and with 5 million."""

import random
import sqlite3
import statistics
import subprocess
import sys
import time

import pytest
from attrs import evolve

from placement import Disk, Instance, Tier, Topology
from placement.groups import (
    Allocate,
    Cluster,
    Condition,
    Contents,
    Delete,
    DiskChanged,
    Done,
    Form,
    Grow,
    HandOver,
    ObjectRow,
    Put,
    Relocate,
    SpaceRow,
    SqliteStore,
    Write,
    Written,
    to_json,
)
from placement.groups.blocks import Geometry

OWNERS, OBJECT, CALLS = 50, 1 << 20, 2000
TIER = Tier("standard", "4+2")
DISKS = [Disk(f"sd{bay}", "16TiB", bay) for bay in "abcd"]
SERVERS = [Instance(f"default_{i}_1", DISKS, {"host": f"n{i}"}) for i in range(OWNERS)]
OPEN = """
import sqlite3, sys, time
from placement.groups import Cluster, Restarted, SqliteStore

start = time.perf_counter()
store = SqliteStore(sqlite3.connect(sys.argv[1]))
Cluster(store.rows(), store).handle(Restarted(), 0)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, peak.split()[1])
"""


class Server:
    """Its objects have random ids. They go straight in the table, which is far quicker."""

    def __init__(self, path, count):
        self.path, self.rng, self.connection = path, random.Random(0), sqlite3.connect(path)
        self.connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
        self.store = SqliteStore(self.connection)
        self.cluster = Cluster(objects=self.store)
        self.send(Form(Topology([TIER], SERVERS)))
        sizes, each, held = Geometry(TIER), count // OWNERS, tuple(range(6))
        _, blocks = sizes.blocks(OBJECT)
        conditions = ((Condition(held, (), None, ()), each),)
        contents = Contents(each, each * OBJECT, 0, each * blocks, 0, 0, conditions)
        space = SpaceRow(0, 0, 0, each * blocks, each * OBJECT, contents=contents)
        for group in range(OWNERS):
            self.send(Grow(group, 0, sizes.with_spares(0, space.small)))
        ids = sorted(self.new_id() for _ in range(count))
        row = ObjectRow("ID", 111, OBJECT, (), ((222, 333),), None, "stored", held=held)
        record = to_json(row).replace("%", "%%").replace("ID", "%s")
        record = record.replace("111", "%d").replace("222", "%d").replace("333", "%d")
        listings = [evolve(row, group=group).listing for group in range(OWNERS)]
        places = (
            (n % OWNERS, n // OWNERS * blocks, (n // OWNERS + 1) * blocks) for n in range(count)
        )
        rows = (
            (f"object/{id_}", listings[at[0]], record % (id_, *at))
            for id_, at in zip(ids, places, strict=True)
        )
        self.connection.executemany("INSERT INTO stripeplan_objects VALUES (?, ?, ?)", rows)
        self.store.add(evolve(space, group=group) for group in range(OWNERS))
        self.connection.commit()
        self.connection.execute("PRAGMA journal_mode = WAL")
        self.cluster, self.ids = (
            Cluster(self.store.rows(), self.store),
            self.rng.sample(ids, 3 * CALLS),
        )

    def new_id(self):
        return f"{self.rng.getrandbits(128):032x}"

    def send(self, event):
        for each in (events := [event]):
            self.store.save(outcome := self.cluster.handle(each, 0))
            self.connection.commit()
            answers = {Allocate: Done, Put: Written}
            events += [answers[type(a)](a) for a in outcome.actions if type(a) in answers]


WORK = {
    "write": lambda it: it.send(Write(it.new_id(), OBJECT, it.rng.choice(SERVERS).name)),
    "locate": lambda it: it.cluster.locate(it.ids.pop()),
    "delete": lambda it: it.send(Delete(it.ids.pop())),
    "the next id to repair": lambda it: next(it.cluster.repairs()),
    "relocate": lambda it: it.send(Relocate(it.ids.pop())),
    "hand over a group": lambda it: it.send(HandOver(it.cluster.group(1).row.owner, group=1)),
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    made = [Server(folder / f"{count}.db", count) for count in (50_000, 5_000_000)]
    for server in made:
        server.send(DiskChanged(server.cluster.group(0).row.members[1], "failed"))
    yield made
    for server in made:
        server.connection.close()
        server.path.unlink()


def test_opening(figure, servers):
    printed = subprocess.check_output([sys.executable, "-c", OPEN, servers[1].path], text=True)
    seconds, kib = map(float, printed.split())
    figure("open and restart", "5 million objects", f"{seconds:.2f} s", "1 s")
    figure("the whole process's memory", "5 million objects", f"{kib / 1e3:.0f} MB", "150 MB")


@pytest.mark.parametrize("work", WORK)
def test_each_call(figure, servers, work):
    rounds = [[], []]
    for _ in range(10):
        for server, seconds in zip(servers, rounds, strict=True):
            start = time.thread_time()
            for _ in range(CALLS // 10):
                WORK[work](server)
            seconds.append((time.thread_time() - start) / (CALLS // 10))
    few, many = map(statistics.median, rounds)
    measured = f"{few * 1e6:.0f} and {many * 1e6:.0f} us: {many / few:.2f}x"
    figure(work, "50,000 and 5 million objects", measured, "1.5x")
