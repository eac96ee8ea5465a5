"""What the administrator's `Balance` would leave on each disk, and what it would move (F9)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from attrs import Factory, frozen

from placement.capacity._simulation.groups import LEAVING, Indexes
from placement.capacity._simulation.levelling import Floats, levelled
from placement.capacity._simulation.packing import object_bytes
from placement.capacity._simulation.traffic import Traffic, hosts_of
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.drift import tolerances
from placement.groups.planning.pool import DiskSlot, Pool


@frozen
class Balanced:
    """The bytes in use on each slot afterwards. They are `even` if no disk was held back.

    A pool is `overfull` if a disk was past the fill limit beforehand.
    """

    used: Sequence[int]
    traffic: Traffic = Factory(Traffic)
    even: bool = False
    overfull: bool = False

    def even_remaining(self, lying: int, from_empty: int) -> int:
        """Return what remains on even disks, given that before `Balance` and that of a new fill.

        They fill as empty disks would. That is less than before only by the margin, unless data
        that lay above the fill limit now takes room below it.
        """
        return max(0 if self.overfull and self.traffic.disks else lying, from_empty)


def balanced(formed: Pool, pool: Pool, used: Sequence[int], max_fill: float) -> Balanced:
    """Balance groups that were `formed` in one pool, and now take `used` bytes of another's slots.

    `Balance` waits for disks that are away, so those take part.
    """
    before, near = np.array(used, float), np.array(tolerances(pool))
    after, sizes = before.copy(), np.array([slot.disk.size for slot in pool.slots], float)
    # Groups keep their layout, and a spread one may have a single member on an instance.
    scattered = (formed.layout, pool.layout) == ("spread", "instance")
    width = 1 if scattered else formed.tier.scheme.width
    for disks, levels in () if Chooser(pool).refusal else _cells(formed, pool):
        loads = levelled(sizes[disks], before[disks], levels, width)
        if (abs(loads - before[disks]) > near[disks]).any():
            after[disks] = loads

    def is_even(disks: list[int]) -> bool:
        fill = after[disks].sum() / sizes[disks].sum()
        return bool((abs(after[disks] - fill * sizes[disks]) <= near[disks]).all())

    return Balanced(
        after.astype(np.int64).tolist(),
        _traffic(formed, pool, before - after),
        even=all(map(is_even, filter(None, map(_staying, pool.cells)))),
        overfull=bool((before > max_fill * sizes)[_staying(pool.slots)].any()),
    )


def _staying(slots: Iterable[DiskSlot]) -> list[int]:
    return [s.index for s in slots if not (s.parent.vacant or s.disk.state in LEAVING)]


def _cells(formed: Pool, pool: Pool) -> Iterator[tuple[list[int], list[Indexes]]]:
    """Yield each set of disks that can exchange members, and where they are at each level."""
    if "instance" in (formed.layout, pool.layout):
        for disks in filter(None, (_staying(owner.slots) for owner in pool.owners.values())):
            yield disks, [_numbered(disks)]
    elif disks := _staying(slot for domain in pool.domains for slot in domain.slots):
        slots = (pool.slots[index] for index in disks)
        paths = ((*slot.domain.path, slot.disk_domain, slot) for slot in slots)
        yield disks, list(map(_numbered, zip(*paths, strict=True)))


def _numbered(places: Sequence[object]) -> Indexes:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(place, len(numbers)) for place in places])


def _traffic(formed: Pool, pool: Pool, given: Floats) -> Traffic:
    """Return the traffic when each slot gives so many bytes of extents, or takes them."""
    traffic, tier = Traffic(), formed.tier
    for slot, host, size in zip(pool.slots, hosts_of(pool), given.tolist(), strict=True):
        # Only fragments are copied, without the headroom in their blocks.
        if moved := object_bytes(tier, abs(size) * tier.scheme.width) // tier.scheme.k:
            traffic.disks[slot.member] = moved
            if pool.layout == formed.layout == "spread":
                (traffic.sent if size > 0 else traffic.received)[host] += moved
    return traffic
