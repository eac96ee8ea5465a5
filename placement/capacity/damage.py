"""What becomes of the groups the moment that disks go, before any repair."""

from __future__ import annotations

from collections.abc import Iterable
from operator import sub

import numpy as np
from attrs import astuple, frozen
from numpy.typing import NDArray

from placement.capacity.stock import AWAY, Indexes, Stock
from placement.topology.values import Topology

SERVING, DRAINING, ABSENT, GONE = range(4)
Conditions = NDArray[np.int8]  # One of the above for each disk of a stock.


@frozen
class Damage:
    """Counts of groups, and the work that follows.

    A `lost` group has more than `m` members gone for good. It is also `unreadable`, which is to
    have fewer than `k` within reach, and that is also `unwritable`, short of the write quorum. A
    `degraded` group misses a member and can still be read. `rebuild_bytes` are the fragments to
    rebuild or copy, in the groups that can be read.
    """

    lost: int = 0
    unreadable: int = 0
    unwritable: int = 0
    degraded: int = 0
    lost_bytes: int = 0
    rebuild_bytes: int = 0


def total(damages: Iterable[Damage]) -> Damage:
    return Damage(*map(sum, zip(*map(astuple, damages), strict=True)))


def conditions(stock: Stock, topology: Topology) -> Conditions:
    """Look up a stock's disks in a topology. One that left the site or the tier is gone."""
    found: dict[tuple[str, str], int] = {}
    for instance in topology.live_instances:
        for disk in instance.disks if instance.site == stock.site else ():
            if disk.tier != stock.tier.name or disk.state == "failed":
                continue
            if disk.state in AWAY or instance.state == "offline":
                found[instance.name, disk.name] = ABSENT
            else:
                found[instance.name, disk.name] = DRAINING if disk.state == "draining" else SERVING
    states = [found.get((d.instance, d.disk), GONE) if d else GONE for d in stock.pool_disks]
    return np.array(states, dtype=np.int8)


def touched_rows(stock: Stock, of_disks: Conditions) -> Indexes:
    """Return the rows with a member that is not serving as usual."""
    return np.unique(stock.table.rows_of(np.flatnonzero(of_disks))).astype(np.intp)


def assess(stock: Stock, of_disks: Conditions) -> Damage:
    """Count what those conditions do to a stock."""
    return _assess_rows(stock, of_disks, touched_rows(stock, of_disks))


def added_by_losing(stock: Stock, of_disks: Conditions, disks: Indexes) -> Damage:
    """Return how each count changes when those disks go too, looking only at their own rows."""
    rows = np.unique(stock.table.rows_of(disks)).astype(np.intp)
    worse = of_disks.copy()
    worse[disks] = GONE
    damage = _assess_rows(stock, worse, rows)
    if not of_disks.any():
        return damage
    return Damage(*map(sub, astuple(damage), astuple(_assess_rows(stock, of_disks, rows))))


def _assess_rows(stock: Stock, of_disks: Conditions, rows: Indexes) -> Damage:
    tier, scheme = stock.tier, stock.tier.scheme
    members = of_disks[stock.table.rows[rows]]
    counts = stock.counts[rows]
    stripes = counts * stock.stripes[rows]
    gone = (members == GONE).sum(axis=1)
    missing = (members >= ABSENT).sum(axis=1)
    lost, readable = gone > scheme.m, missing <= scheme.m
    to_move = (gone + (members == DRAINING).sum(axis=1)) * readable
    return Damage(
        lost=int(counts @ lost),
        unreadable=int(counts @ ~readable),
        unwritable=int(counts @ (scheme.width - missing < tier.write_quorum)),
        degraded=int(counts @ (readable & (missing > 0))),
        lost_bytes=int(stripes @ lost) * tier.stripe_size,
        rebuild_bytes=int(stripes @ to_move) * stock.fragment_bytes,
    )
