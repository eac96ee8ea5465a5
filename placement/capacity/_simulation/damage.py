"""The state of the groups right after disks fail, before any repair."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter, sub
from typing import Any

import numpy as np
from attrs import fields_dict, frozen
from numpy.typing import NDArray

from placement.capacity._simulation.groups import AWAY, Indexes, PlacedGroups
from placement.topology.values import Topology

SERVING, DRAINING, ABSENT, GONE = range(4)
Conditions = NDArray[np.int8]  # One of the above for each disk of a pool.
# For each condition, whether a member is gone, out of reach, and to be moved.
_COUNTS_AS = np.array([(0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 1, 1)], np.int8)[:, :, None]
Whole = NDArray[np.signedinteger[Any]]


@frozen
class Damage:
    """Counts of groups, and the work that follows.

    A `lost` group has more than `m` members gone for good. An `unreadable` one has fewer than `k`
    within reach, and an `unwritable` one fewer than the write quorum. Each of these counts includes
    the one before. A `degraded` group misses a member and can still be read. `rebuild_bytes` are
    the fragments to rebuild or copy, in the groups that can be read.
    """

    lost: int = 0
    unreadable: int = 0
    unwritable: int = 0
    degraded: int = 0
    lost_bytes: int = 0
    rebuild_bytes: int = 0


_figures = attrgetter(*fields_dict(Damage))


def total(damages: Iterable[Damage]) -> Damage:
    return Damage(*map(sum, zip(*map(_figures, damages), strict=True)))


def conditions_in(placed: PlacedGroups, topology: Topology) -> Conditions:
    """Return each disk's condition in a topology. A disk that left the site or tier is gone."""
    found: dict[tuple[str, str], int] = {}
    for instance in topology.live_instances:
        for disk in instance.disks if instance.site == placed.pool.site else ():
            if disk.tier != placed.tier.name or disk.state == "failed":
                continue
            if disk.state in AWAY or instance.state == "offline":
                found[instance.name, disk.name] = ABSENT
            else:
                found[instance.name, disk.name] = DRAINING if disk.state == "draining" else SERVING
    states = [found.get((d.instance, d.disk), GONE) if d else GONE for d in placed.pool_disks]
    return np.array(states, dtype=np.int8)


def assess(placed: PlacedGroups, conditions: Conditions) -> Damage:
    """Count the damage to the groups when their disks are in the given conditions."""
    counts = member_counts(placed, conditions)
    rows = np.flatnonzero(counts.any(axis=0))
    return _damage(placed, rows, *counts[:, rows])


def member_counts(placed: PlacedGroups, conditions: Conditions) -> Whole:
    """Return how many members of each row are gone, out of reach, and to be moved."""
    counts = np.zeros((3, len(placed.counts)), np.int8)
    for condition in np.unique(conditions[conditions != SERVING]):
        rows = placed.table.rows_of(np.flatnonzero(conditions == condition))
        counts += _COUNTS_AS[condition] * np.bincount(rows, None, counts.shape[1]).astype(np.int8)
    return counts


def added_damage(
    placed: PlacedGroups, conditions: Conditions, counts: Whole, disks: Indexes
) -> Damage:
    """Return how the damage changes if `disks` are lost too, given the `member_counts` so far."""
    rows, hits = np.unique(placed.table.rows_of(disks), return_counts=True)
    if not conditions.any():
        return _damage(placed, rows, hits, hits, hits)
    before = counts[:, rows]
    after = before + hits
    for disk in disks[conditions[disks] != SERVING]:
        own = rows.searchsorted(placed.table.rows_of(np.array([disk])))
        after[:, own] -= _COUNTS_AS[conditions[disk]]
    return Damage(*map(sub, *(_figures(_damage(placed, rows, *each)) for each in (after, before))))


def _damage(
    placed: PlacedGroups, rows: Whole, gone: Whole, missing: Whole, leaving: Whole
) -> Damage:
    """Sum over rows, given how many members of each are gone, out of reach, and to be moved."""
    tier, scheme = placed.tier, placed.tier.scheme
    sizes = placed.groups_and_stripes.take(rows, axis=0)
    readable = missing <= scheme.m
    kinds = (
        gone > scheme.m,
        ~readable,
        missing > scheme.width - tier.write_quorum,
        readable & (missing > 0),
        leaving * readable,
    )
    sums = (np.array(kinds, float) @ sizes).T.astype(np.int64).tolist()
    (lost, unreadable, unwritable, degraded, _), (lost_stripes, *_, rebuilt) = sums
    lost_bytes, rebuild_bytes = lost_stripes * tier.stripe_size, rebuilt * placed.fragment_bytes
    return Damage(lost, unreadable, unwritable, degraded, lost_bytes, rebuild_bytes)
