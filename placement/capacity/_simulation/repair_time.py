"""How long the repair of one failed disk takes, which decides the risk of loss."""

from __future__ import annotations

import numpy as np
from attrs import evolve, frozen

from placement.capacity._simulation.damage import GONE, SERVING
from placement.capacity._simulation.groups import MemberTable, PlacedGroups
from placement.capacity._simulation.rebuild import RepairSimulation
from placement.capacity._simulation.repair_reads import less_reads
from placement.groups.values import Member


@frozen
class DiskRepair:
    """The rebuild of a tier's fullest `disk`, without the time to detect its failure.

    It `needs_new_disk` if the other disks cannot take its members. It is then timed onto one disk.
    """

    disk: Member
    read_bytes: int
    written_bytes: int
    seconds: float
    needs_new_disk: bool


def disk_repair(placed: PlacedGroups, bandwidth: int, network: int) -> DiskRepair:
    """Fail the fullest disk, with all others working."""
    pool, scheme, stripes = placed.pool, placed.tier.scheme, placed.per_disk(placed.stripes)
    slot, size = pool.slots[int(stripes.argmax())], int(stripes.max()) * placed.fragment_bytes
    conditions = np.full(len(pool.slots), SERVING, np.int8)
    conditions[slot.index] = GONE
    repairs = RepairSimulation(_unbatched(placed, slot.index), pool, conditions).run()
    rebuild, seconds = repairs.rebuild, repairs.traffic.seconds(bandwidth, network)
    if not rebuild.stuck:
        read = rebuild.read_bytes * size // rebuild.written_bytes
        return DiskRepair(slot.member, read, size, seconds, False)
    parts = [pool.tier.code == "less" and less_reads(scheme, i) for i in range(scheme.width)]
    read = int(size * sum(sum(each) if each else scheme.k for each in parts) / scheme.width)
    seconds = max(size / bandwidth, size / network if pool.layout == "spread" else 0)
    return DiskRepair(slot.member, read, size, seconds, True)


def _unbatched(placed: PlacedGroups, disk: int) -> PlacedGroups:
    """Give a disk's groups the many partners that wide scatter would, where batches hide them.

    Each group takes its other members from a row that avoids the disk's failure domain.
    """
    pool, table = placed.pool, placed.table
    if placed.batch_size == 1 or pool.layout != "spread" or pool.tier.scatter != "wide":
        return placed
    own = table.rows_of(np.array([disk]))
    own = np.repeat(own, placed.counts[own])
    near = table.rows_of(np.array([slot.index for slot in pool.slots[disk].domain.slots]))
    others = np.setdiff1d(np.arange(len(table.rows)), near)
    if len(others) < len(own):
        return placed
    rows = table.rows[others[np.arange(len(own)) * len(others) // len(own)]]
    rows[np.arange(len(own)), (table.rows[own] == disk).argmax(axis=1)] = disk
    return evolve(
        placed,
        table=MemberTable(rows, table.disks),
        counts=np.ones(len(own), np.int64),
        stripes=placed.stripes[own],
        extents=placed.extents[own],
        batch_size=1,
    )
