"""How full a pool's disks are, which of them are unavailable, and which is the emptiest."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Set
from heapq import heapify, heappop, heappush, heapreplace

from placement.groups.pool import Domain, Pool, Seat
from placement.groups.values import OffReason
from placement.topology.tiers import Tier
from placement.topology.values import DiskState, InstanceState

Racks = tuple[int, ...]
Rank = tuple[float, int]  # The share in use, then the seat's index, which is its position.


def unavailability(
    instance: InstanceState, disk: DiskState, free: int, tier: Tier
) -> OffReason | None:
    """Return why a disk cannot join a group now (C5), or `None` if it can."""
    if instance == "expelled":
        return "position_removed"
    if disk == "failed":
        return "disk_failed"
    if disk == "draining":
        return "disk_draining"
    if disk != "active" or instance == "offline":
        return "held_back"
    return "position_full" if free < tier.joining_bytes else None


class Fullness:
    """Bytes in use and unavailability per seat, at first as the topology gives them.

    The emptiest seat comes from heaps: of seats per domain, of domains per rack, and of racks.
    Filling a disk leaves its entries too low, and they are put right only when they reach the top.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._sizes = [seat.disk.size for seat in pool.seats]
        self.used = [seat.disk.used for seat in pool.seats]
        self.blocked: dict[Seat, OffReason] = {}
        self.changes = 0  # Counts changes to `blocked`, for those who cache what follows from it.
        self._domain_heaps: dict[Domain, list[Rank]] = {}
        self._rack_heaps: dict[Racks, list[Rank]] = {}
        self._site_heap: list[Rank] = []
        for seat in pool.seats:
            disk, instance = seat.disk, seat.holder.instance
            if why := unavailability(instance.state, disk.state, disk.size - disk.used, pool.tier):
                self.blocked[seat] = why

    def charge(self, seats: Iterable[Seat], size: int) -> None:
        """Count `size` more bytes, which must not be negative, on each seat."""
        used = self.used
        for seat in seats:
            used[seat.index] += size

    def update(self, seat: Seat, used: int, why: OffReason | None) -> None:
        """Set a seat's bytes in use, and why it is unavailable if it is."""
        if why is None and (seat in self.blocked or used < self.used[seat.index]):
            self._rack_heaps = {}  # An entry may be too low, but never too high or missing.
        self.used[seat.index] = used
        if self.blocked.get(seat) != why:
            self.changes += 1
            if why:
                self.blocked[seat] = why
            else:
                del self.blocked[seat]

    def rank(self, seat: Seat) -> Rank:
        return self.used[seat.index] / self._sizes[seat.index], seat.index

    def emptiest(self, racks: Iterable[Racks], outside: Container[Domain]) -> Seat | None:
        """Return the emptiest available seat of those racks that is in none of the domains."""
        if not self._rack_heaps:
            self._build_heaps()
        best: Rank | None = None
        for rack in racks:
            heap = self._rack_heaps[rack]
            if heap and (best is None or heap[0] < best):
                found = self._emptiest_in_rack(heap, outside)
                if found and (best is None or found < best):
                    best = found
        return self._pool.seats[best[1]] if best else None

    def emptiest_beyond(
        self, crowded: Set[int], outside: Container[Domain], count: int
    ) -> Iterator[Seat]:
        """Yield up to `count` times the emptiest available seat in none of those racks and domains.

        The caller adds to both between seats, and must read to the end, where the heaps are mended.
        """
        if not self._rack_heaps:
            self._build_heaps()
        seats, site = self._pool.seats, self._site_heap
        opened: list[list[Rank]] = []  # The heaps of the racks that are taken off the site's.
        racing: list[list[Rank]] = []  # Those still in play. Heaps compare by their first entries.
        aside: list[tuple[list[Rank], Rank]] = []
        while count and (site or racing):
            if site and (not racing or site[0] < racing[0][0]):
                if heap := self._rack_heaps[seats[heappop(site)[1]].domain.racks]:
                    opened.append(heap)
                    heappush(racing, heap)
                continue
            heap = racing[0]
            seat = seats[heap[0][1]]
            if not crowded.isdisjoint(seat.domain.racks):
                heappop(racing)
                continue
            if seat.domain in outside:
                aside.append((heap, heappop(heap)))
            elif (actual := self._emptiest_in_domain(seat.domain)) is None:
                heappop(heap)
            elif actual != heap[0]:
                heapreplace(heap, actual)
            else:
                aside.append((heap, heappop(heap)))
                count -= 1
                yield seat
            if heap:
                heapreplace(racing, heap)
            else:
                heappop(racing)
        for heap, entry in aside:
            heappush(heap, entry)
        for heap in filter(None, opened):
            heappush(site, heap[0])

    def emptiest_within(self, domains: Iterable[Domain], taken: Container[int]) -> Seat | None:
        """Return the emptiest available seat of those domains whose disk domain is not taken."""
        if not self._rack_heaps:
            self._build_heaps()
        seats = self._pool.seats
        best: Rank | None = None
        for domain in domains:
            heap, aside = self._domain_heaps[domain], []
            while heap and (best is None or heap[0] < best):
                if (found := self._emptiest_in_domain(domain)) is None:
                    break
                if seats[found[1]].disk_domain not in taken:
                    best = min(found, best or found)
                    break
                aside.append(heappop(heap))
            for entry in aside:
                heappush(heap, entry)
        return seats[best[1]] if best else None

    def _build_heaps(self) -> None:
        for domain in self._pool.domains:
            heap = self._domain_heaps[domain] = [self.rank(seat) for seat in domain.seats]
            heapify(heap)
            heappush(self._rack_heaps.setdefault(domain.racks, []), heap[0])
        self._site_heap = sorted(heap[0] for heap in self._rack_heaps.values())

    def _emptiest_in_rack(self, heap: list[Rank], outside: Container[Domain]) -> Rank | None:
        seats, aside, found = self._pool.seats, [], None
        while heap and not found:
            domain = seats[heap[0][1]].domain
            if domain in outside:
                aside.append(heappop(heap))
            elif (actual := self._emptiest_in_domain(domain)) is None:
                heappop(heap)
            elif actual != heap[0]:
                heapreplace(heap, actual)
            else:
                found = actual
        for entry in aside:
            heappush(heap, entry)
        return found

    def _emptiest_in_domain(self, domain: Domain) -> Rank | None:
        heap, seats = self._domain_heaps[domain], self._pool.seats
        while heap:
            share, index = top = heap[0]
            if seats[index] in self.blocked:
                heappop(heap)
            elif (actual := self.used[index] / self._sizes[index]) != share:
                heapreplace(heap, (actual, index))
            else:
                return top
        return None
