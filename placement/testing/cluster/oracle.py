"""What users are promised: an object survives `m` lost fragments between one heal and the next.

The count is kept here, from the faults that the simulator caused. So a cluster that loses a
fragment by itself, or fails to rebuild one, cannot pass that off as bad luck. A move carries the
count along, and with several sites one copy is enough.
"""

from __future__ import annotations

from collections.abc import Collection

from placement.groups.rows import ObjectRow
from placement.groups.shares import DiskId
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.violation import Broken


class LossOracle:
    """The fragments beyond `k` that each copy must still have. Each object has its own size."""

    def __init__(self) -> None:
        self._due: dict[str, int] = {}  # By the copy's key, which a move leaves as it is.
        self.ruined: set[int] = set()  # They were deleted, or damaged past repair on purpose.

    def kept(self, view: Snapshot) -> list[ObjectRow]:
        """Return the stored copies that the promise covers."""
        return [row for row in view.stored if row.size not in self.ruined]

    def check(self, view: Snapshot) -> Broken:
        """A new copy is due the fragments that it was acknowledged with."""
        whole = {row.size for row in view.stored if view.spare(row) >= 0}
        for row in self.kept(view):
            spare, m = view.spare(row), len(view.groups[row.group].members) - view.k(row)
            due = self._due[row.key] = min(m, self._due.get(row.key, spare))
            if spare < due or row.size not in whole:
                message = f"{row.key} has {spare} fragments to spare, and its faults leave {due}"
                yield "F8", message

    def healed(self, view: Snapshot) -> None:
        """Count afresh, once `check_settled` has found nothing left to rebuild."""
        self._due = {row.key: view.spare(row) for row in view.stored}

    def lose_disks(self, view: Snapshot, disks: Collection[DiskId]) -> bool:
        """Count the loss of disks. Return `False` and count nothing if it would be too much."""
        hit = {row: _fragments_on(view, row, disks) for row in self.kept(view)}
        safe = {row.size for row in hit if len(_sure(view, row) - hit[row]) >= view.k(row)}
        if any(fragments and row.size not in safe for row, fragments in hit.items()):
            return False
        for row, fragments in hit.items():
            self._due[row.key] -= len(fragments)
        return True

    def lose_fragment(self, view: Snapshot, row: ObjectRow) -> bool:
        """Count the loss of any one of a copy's fragments, likewise."""
        copies = (each for each in self.kept(view) if each.size == row.size)
        if not any(len(_sure(view, each)) - (each == row) >= view.k(each) for each in copies):
            return False
        self._due[row.key] -= 1
        return True


def _fragments_on(view: Snapshot, row: ObjectRow, disks: Collection[DiskId]) -> set[int]:
    return {share.fragment for share in view.groups[row.group].shares if share.disk in disks}


def _sure(view: Snapshot, row: ObjectRow) -> set[int]:
    """A member may be switched at any moment, so it is only as sound as its successor."""
    group, holders = view.groups[row.group], view.holders(row)
    spoiled = {move.share.fragment for move in group.moves if move.share.serial in row.damaged}
    return {fragment for fragment, disk in enumerate(group.members) if disk in holders} - spoiled
