"""The store of several processes under a load that checks every read, and its final audit."""

import itertools
import random
import signal
import sqlite3
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from examples.store.disks import Disks
from examples.store.processes.admin import Admin
from placement.groups import ClusterRow, ObjectRow, SpaceRow, SqliteStore, from_json
from placement.testing import check_cluster, check_settled
from tests.cluster.clusters import STRIPE
from tests.store.stores import content, extents_due, extents_held, listed_rows

PATIENCE = 240


def wait_for(condition):
    give_up = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.01)
    return found


def wasteful_groups(cluster, rows):
    """Those that compaction should not leave: over a third dead, and an extent if open (S9)."""
    tier, written, live = cluster.tier(), Counter(), Counter()
    for row in rows:
        if type(row) is SpaceRow:
            written[row.group] = row.large * tier.large_block + row.small * tier.small_block
        elif type(row) is ObjectRow:
            for runs, block in (row.large, tier.large_block), (row.small, tier.small_block):
                live[row.group] += block * sum(stop - start for start, stop in runs)
    return [
        group
        for group, dead in (written - live).items()
        if 3 * dead > written[group]
        and (cluster.group(group).row.state == "sealed" or dead >= tier.extent_bytes)
    ]


class Tested(Admin):
    __test__ = False
    command = sys.executable, Path(__file__).with_name("dying_node.py")

    def __init__(self, root, topology, etcd):
        self.objects, self.lines, self._numbers = {}, [], itertools.count()
        super().__init__(root, topology, etcd=etcd, sync=False, log=self.lines.append)

    def add(self, count, site=None):
        client = self.client(site)
        for number in itertools.islice(self._numbers, count):
            size = random.Random(number).choice([100, 9000, STRIPE, STRIPE + 9000, 2 * STRIPE])
            client.put(f"object {number}", data := content(number, size))
            self.objects[f"object {number}"] = data

    def delete(self, share):
        client, names = self.client(), sorted(self.objects)
        for name in random.Random(len(names)).sample(names, int(share * len(names))):
            del self.objects[name]
            client.delete(name)

    def assert_intact(self, site=None):
        client = self.client(site)
        for name, data in self.objects.copy().items():
            try:
                assert client.get(name) == data, name
            except KeyError:
                assert name not in self.objects

    @contextmanager
    def being_read(self):
        """Read every acknowledged object over and over, and once more at the end."""

        def read():
            while not over:
                self.assert_intact()
                time.sleep(0.05)

        over = False
        with ThreadPoolExecutor() as threads:
            reading = threads.submit(read)
            try:
                yield
            finally:
                over = True
        reading.result()
        self.assert_intact()

    def kill_during(self, job, fragments, cause):
        """Have the next process that does this job die in it, and return its name."""
        (order := self.root / "order").write_text(str(fragments))
        order.rename(self.root / f"die-in-{job}")
        cause()
        [name] = wait_for(lambda: [n for n, each in self.processes.items() if each.poll()])
        assert self.processes[name].returncode == -signal.SIGKILL
        self.kill(name)
        self.assert_intact()
        return name

    def given(self):
        instances = self.cluster.topology.instances
        return {
            each.name: sum(self.cluster.disk(each.name, disk.name).given for disk in each.disks)
            for each in instances
        }

    def audit(self, copies=1):
        """The replicas agree, every rule holds, every fragment is good, and nothing has leaked."""
        self.settle(PATIENCE)
        names = [*self.processes]
        assert self.call(names[0], "scrub") == 0
        with closing(sqlite3.connect(self.root / "shared.sqlite")) as db:
            db.execute("BEGIN")  # All is read as of one moment.
            replicas = [{*map(from_json, SqliteStore(db, name).rows())} for name in names]
            listed = listed_rows(db)
            coded = [id_ for (id_,) in db.execute("SELECT id FROM chunks WHERE inline IS NULL")]
            uploads = [name for (name,) in db.execute("SELECT name FROM uploads")]
            assert not db.execute("SELECT 1 FROM chunks WHERE upload IS NULL").fetchall()
        for replica in replicas:
            assert {row for row in replica if isinstance(row, ClusterRow)} == {*self.cluster.rows()}
        rows = [*set().union(*replicas), *listed]
        assert check_cluster(rows) + check_settled(rows) == []
        assert wasteful_groups(self.cluster, rows) == []
        assert sorted(uploads) == sorted(self.objects)
        assert sorted(row.id for row in listed if type(row) is ObjectRow) == sorted(coded * copies)
        assert extents_held(Disks(self.root, False), self.cluster) == extents_due(self.cluster)
