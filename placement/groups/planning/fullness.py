"""How full a pool's disks are, which of them are unavailable, and which is best for a group."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from heapq import heappop, heappush, heapreplace

from placement.groups.planning.limits import Limits
from placement.groups.planning.pool import DiskSlot, Domain, Enclosure, Pool
from placement.groups.values import OffReason
from placement.topology.values import DiskState, InstanceState

Rank = tuple[float, int]  # The share in use, then the slot's index, which is its position.


def out_of_service(instance: InstanceState, disk: DiskState) -> OffReason | None:
    """Return why a disk can join no group now (C5), however empty it is."""
    if instance == "expelled":
        return "position_removed"
    if disk == "failed":
        return "disk_failed"
    if disk == "draining":
        return "disk_draining"
    return "held_back" if disk != "active" or instance == "offline" else None


class ChosenMembers:
    """The disks that one more member is to join.

    `held` counts them in each enclosure, for ranking. `counted` is what the limits apply to; it
    differs where members are lost or moving.
    """

    __slots__ = ("counted", "disk_domains", "has_barred", "held")

    def __init__(self, slots: Iterable[DiskSlot]) -> None:
        self.held: dict[Enclosure, int] = {}
        self.counted, self.has_barred = self.held, False
        self.disk_domains: set[int] = set()
        self.add(slots)

    def add(self, slots: Iterable[DiskSlot]) -> None:
        held = self.held
        for slot in slots:
            self.disk_domains.add(slot.disk_domain)
            for each in slot.domain.path:
                held[each] = held.get(each, 0) + 1

    def bar(self, slots: Iterable[DiskSlot]) -> None:
        """Rule out the disk domains of disks that the group has or wants."""
        for slot in slots:
            self.disk_domains.add(slot.disk_domain)
            self.has_barred = True
            for each in slot.domain.path:
                self.held.setdefault(each, 0)

    def admits(self, slot: DiskSlot, limits: Limits) -> bool:
        """Whether a member on that disk would keep G3 and the limits."""
        within = all(self.counted.get(at, 0) < limits[at.level] for at in slot.domain.path)
        return within and slot.disk_domain not in self.disk_domains

    def crowding(self, slot: DiskSlot) -> list[int]:
        """Return the members beside a disk at each level. The lesser list spreads a group wider."""
        return [self.held.get(each, 0) for each in slot.domain.path]


class Fullness:
    """Unavailability per slot. A disk with under `needed` of its `usable` bytes free is full.

    Each enclosure has a heap of its children's emptiest disks. Filling a disk leaves its entries
    too low, and they are put right only when they reach the top. Emptying it adds new entries.
    """

    def __init__(
        self,
        pool: Pool,
        used: list[int],
        usable: Sequence[int],
        out_of_service: Mapping[DiskSlot, OffReason],
    ) -> None:
        self._pool, self.used, self._usable = pool, used, usable
        self._out_of_service = out_of_service
        self._sizes = [float(slot.disk.size) for slot in pool.slots]
        self.needed = pool.tier.joining_bytes
        self.blocked: dict[DiskSlot, OffReason] = {
            slot: out_of_service.get(slot, "position_full")
            for slot, size, in_use in zip(pool.slots, usable, used, strict=True)
            if size - in_use < self.needed or slot in out_of_service
        }
        self._heaps: dict[Enclosure, list[Rank]] = {}
        self._added = 0  # Entries, since the heaps were built.

    def free(self, slot: DiskSlot) -> int:
        return self._usable[slot.index] - self.used[slot.index]

    def rank(self, slot: DiskSlot) -> Rank:
        return self.used[slot.index] / self._sizes[slot.index], slot.index

    def require(self, needed: int) -> None:
        """Change the free bytes below which a disk is full."""
        self.needed = needed
        for slot in self._pool.slots:
            self.update(slot)

    def update(self, slot: DiskSlot, *, emptier: bool = False) -> None:
        """Note a change to a slot's bytes in use, or to whether it is out of service."""
        why = self._out_of_service.get(slot)
        if why or self.free(slot) < self.needed:
            self.blocked[slot] = why or "position_full"
        elif (self.blocked.pop(slot, None) or emptier) and self._heaps and slot.domain.path:
            # An entry may be too low or repeated, but never too high or missing.
            for at in self._pool.root, *slot.domain.path:
                heappush(self._heaps[at], self.rank(slot))
            self._added += 1
            if self._added > len(self.used):
                self._heaps, self._added = {}, 0

    def best(self, chosen: ChosenMembers, limits: Limits) -> DiskSlot | None:
        """Return the available disk that spreads a group widest, and of those the emptiest (C7)."""
        if not self._heaps:
            self._build_heap(self._pool.root)
        found = self._search(self._pool.root, chosen, limits)
        return self._pool.slots[found[1][1]] if found else None

    def _search(
        self, at: Enclosure, chosen: ChosenMembers, limits: Limits
    ) -> tuple[tuple[int, ...], Rank] | None:
        """Return the members beside the best disk at each level below this one, and its rank."""
        held = chosen.held
        if not at.children:
            rank = self._emptiest_disk(at, chosen.disk_domains)
            return ((), rank) if rank else None
        rank = self._emptiest_child(at, held)
        best = ((0,) * (len(limits) - at.level - 1), rank) if rank else None
        if best and not chosen.has_barred:
            return best
        limit, counted = limits[at.level + 1], chosen.counted
        used = [each for each in held if each.parent is at and counted.get(each, 0) < limit]
        for child in sorted(used, key=held.__getitem__):
            if best and held[child] > best[0][0]:
                break
            if inside := self._search(child, chosen, limits):
                found = (held[child], *inside[0]), inside[1]
                best = min(best, found) if best else found
        return best

    def _emptiest_child(self, at: Enclosure, skipped: Container[Enclosure]) -> Rank | None:
        heap, slots, level = self._heaps[at], self._pool.slots, at.level + 1
        aside, found = [], None
        while heap and not found:
            child = slots[heap[0][1]].domain.path[level]
            if child in skipped:
                aside.append(heappop(heap))
                continue
            actual = (self._emptiest_child if child.children else self._emptiest_disk)(child, ())
            if actual is None:
                heappop(heap)
            elif actual == heap[0]:
                found = actual
            else:
                heapreplace(heap, actual)
        for entry in aside:
            heappush(heap, entry)
        return found

    def _emptiest_disk(self, domain: Enclosure, taken: Container[int]) -> Rank | None:
        heap, slots, aside, found = self._heaps[domain], self._pool.slots, [], None
        used, sizes = self.used, self._sizes
        while heap:
            fill, index = heap[0]
            if (actual := used[index] / sizes[index]) != fill:
                heapreplace(heap, (actual, index))
            elif slots[index] in self.blocked:
                heappop(heap)
            elif slots[index].disk_domain in taken:
                aside.append(heappop(heap))
            else:
                found = heap[0]
                break
        for entry in aside:
            heappush(heap, entry)
        return found

    def _build_heap(self, at: Enclosure) -> list[Rank]:
        if isinstance(at, Domain):
            self._heaps[at] = sorted(map(self.rank, at.slots))
        else:
            self._heaps[at] = sorted(self._build_heap(child)[0] for child in at.children)
        return self._heaps[at]
