"""An embedder whose disks keep what is written, so that a block given twice shows in a read."""

import itertools
import math
import sqlite3
from collections import Counter

from placement.groups import (
    Allocate,
    Cluster,
    Extents,
    Put,
    Release,
    Repair,
    SqliteStore,
    Stored,
    Tick,
    Write,
)
from tests.cluster.clusters import Loop


def blocks(location):
    """Yield each block that a share has of an object, with a label for what it should hold."""
    tier = location.tier
    for stripe in range(location.stripes):
        shard = -(-location.stripe_length(stripe) // tier.scheme.k)
        for span in location.spans(stripe, 0, shard + 256):
            size = tier.large_block if span.block_class == "large" else tier.small_block
            for offset in range(span.offset, span.offset + span.size, size):
                yield (span.block_class, span.extent, offset), (location.row.id, stripe)


class Embedder(Loop):
    """Its rows are in memory or, with `sqlite`, in a database."""

    def __init__(self, topology, sqlite=False):
        self.ids, self.copied = itertools.count(), Counter()
        self.shares, self.extents, self.sizes = {}, {}, {}
        super().__init__(
            topology, store=SqliteStore(sqlite3.connect(":memory:")) if sqlite else None
        )

    def do(self, action):
        match action:
            case Allocate(share, extents):
                self.extents[share] = extents.raised_to(self.extents.get(share, Extents()))
                self.shares.setdefault(share, {})
            case Release(share, keep):
                self.extents[share] = keep
                held = self.shares.get(share, {}).items()
                self.shares[share] = {at: it for at, it in held if at[1] < getattr(keep, at[0])}
            case Put():
                assert not action.source or self.is_readable(action.source)
                self.copied.update([action.row.id] if action.source else ())
                self.write_to(action, action.shares)
            case Repair():
                assert self.is_readable(action.source or action)
                self.write_to(action, action.targets)

    def write_to(self, location, shares):
        written = dict(blocks(location))
        for share in shares:
            assert all(at[1] < getattr(self.extents[share], at[0]) for at in written)
            self.shares[share].update(written)

    def is_readable(self, location):
        wanted = dict(blocks(location)).items()
        good = {s.fragment for s in location.shares if wanted <= self.shares[s].items()}
        return len(good) >= location.tier.scheme.k

    def write(self, size, owner=None, storage_class="standard"):
        """Return the id of the object, or `None` if it found no room."""
        number, owners = next(self.ids), self.cluster.owners()
        id_, owner = f"o{number}", owner or owners[number % len(owners)]
        if Stored(id_) not in self.send(Write(id_, size, owner, math.inf, storage_class)):
            return None
        self.sizes[id_] = size
        return id_

    def wait(self, seconds):
        self.now += seconds
        return self.send(Tick())

    def reload(self):
        rows = self.store.rows() if self.store else self.cluster.rows()
        self.cluster = Cluster(rows, self.store)

    def rows(self):
        """Return every row, whether it is in memory or in the store."""
        if not self.store:
            return self.cluster.rows()
        keys = self.store._column("key FROM stripeplan_objects")
        return sorted([*self.cluster.rows(), *map(self.store.get, keys)], key=lambda row: row.key)

    def unreadable(self):
        return [each for each in self.sizes if not self.is_readable(self.cluster.locate(each))]

    def allocated(self):
        size = self.cluster.topology.tiers[0].extent_bytes
        return sum(each.total for each in self.extents.values()) * size
