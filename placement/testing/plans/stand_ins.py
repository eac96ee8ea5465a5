"""Which members of a planned group may be off their positions, and where they go (C5, C7, F3)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from sortedcontainers import SortedKeyList

from placement.groups.values import Group
from placement.testing.plans.facts import DiskFacts, Disks, PoolFacts
from placement.testing.terms import Labels
from placement.testing.violation import Broken

_MOST_SEVERE_FIRST = (
    "disk_failed",
    "position_removed",
    "disk_draining",
    "position_full",
    "held_back",
    "reformable",
)


class DisksByFill:
    """A pool's available disks, the least full first, with the groups that are counted so far."""

    def __init__(self, pool: PoolFacts) -> None:
        self._group_bytes, self._groups = pool.group_bytes, Counter[DiskFacts]()
        self._places = {disk: place for place, disk in enumerate(pool.disks) if disk.available}
        self._order = SortedKeyList(self._places, key=self.rank)

    def __iter__(self) -> Iterator[DiskFacts]:
        return iter(self._order)

    def rank(self, disk: DiskFacts) -> tuple[int, int]:
        """So many bits order any two fractions exactly. A tie goes by position."""
        filled = disk.used + self._groups[disk] * self._group_bytes
        return (filled << 128) // disk.size, self._places[disk]

    def count(self, members: Disks) -> None:
        for disk in filter(self._places.__contains__, members):
            self._order.remove(disk)
            self._groups[disk] += 1
            self._order.add(disk)


def misreported(group: Group, disks: Disks, planned: Disks) -> Broken:
    """Compare what a group says about its asymmetry with where its members are."""
    moved = _moved(disks, planned)
    if list(group.off_position) != moved:
        yield "F3", f"reports fragments {list(group.off_position)} as off position, not {moved}"
    reasons = [planned[fragment].off_reason or "reformable" for fragment in moved]
    reason = min(reasons, key=_MOST_SEVERE_FIRST.index, default=None)
    if group.off_reason != reason:
        yield "F3", f"gives the reason {group.off_reason} for being off position, not {reason}"


def wrong_stand_ins(pool: PoolFacts, disks: Disks, planned: Disks, fullness: DisksByFill) -> Broken:
    """Judge a group's stand-ins, given the `fullness` that the earlier groups leave."""
    moved = _moved(disks, planned)
    for fragment in moved:
        left = planned[fragment]
        displaced = fragment and 0 in moved and left.disk_domain == disks[0].disk_domain
        if left.available and not displaced:
            yield "C7", f"has fragment {fragment} off {left}, which is available"
            return
    own = sorted((d for d in pool.by_instance[disks[0].instance] if d.available), key=fullness.rank)
    if 0 in moved:
        taken = {disk.disk_domain for disk in planned if disk.available}
        best = min(own, key=lambda disk: disk.disk_domain in taken)
        if disks[0] != best:
            yield "C7", f"starts on {disks[0]}, though {best} is a better stand-in"
            return
    chosen = [disk for fragment, disk in enumerate(disks) if not fragment or fragment not in moved]
    for fragment in filter(None, moved):
        disk = disks[fragment]
        candidates = own if pool.layout == "instance" else _widest(pool, chosen, fullness)
        taken = {each.disk_domain for each in chosen}
        free = (each for each in candidates if each.disk_domain not in taken)
        best = next(free, disk)  # Without any, a limit is reported.
        if disk != best:
            yield "C7", f"has fragment {fragment} on {disk}, though {best} is a better stand-in"
            return
        chosen.append(disk)


def _moved(disks: Disks, planned: Disks) -> list[int]:
    return [fragment for fragment, disk in enumerate(disks) if disk != planned[fragment]]


def _widest(pool: PoolFacts, chosen: Disks, fullness: DisksByFill) -> Iterator[DiskFacts]:
    """Yield the disks that may join with the fewest members beside them, outermost label first."""
    taken, limits = {disk.disk_domain for disk in chosen}, pool.label_limits_now
    under = Counter(at for disk in chosen for at in pool.around[disk.domain])

    def beside(domain: Labels) -> list[int]:
        return [under[at] for at in pool.around[domain]]

    least = None
    for domain, disks in (
        it for rack in pool.some_available_domains.values() for it in rack.items()
    ):
        fits = all(under[at] < limits[at[0]] for at in pool.around[domain])
        if fits and any(disk.disk_domain not in taken for disk in disks):
            least = min(least or beside(domain), beside(domain))
            if not any(least):
                break
    return (disk for disk in (fullness if least else ()) if beside(disk.domain) == least)
