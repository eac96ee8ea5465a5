"""What befalls a cluster month by month, whatever it stores."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from random import Random

from attrs import evolve, frozen

from placement._util.errors import require_whole
from placement.testing.violation import Violation

DISK_LOSSES, HOST_LOSSES, RACK_LOSSES = 0.02, 0.3, 0.1  # A year: of each disk, and in all.
DISK_GROWTH = 1.12  # Each year's disks are this much larger than the last's.


@frozen
class LongLife:
    """The first promises that a life broke, and the `counts` of what happened until then."""

    violations: list[Violation]
    counts: Counter[str]


@frozen
class SimulatedHost:
    """A server in a rack, with the `bays` that it has disks in."""

    name: str
    rack: str
    bays: tuple[str, ...]


class Lifetime(ABC):
    """Draws 50 to 200 disks and their fate. A subclass passes each change on to what it tests."""

    def __init__(self, seed: int) -> None:
        self.rng = rng = Random(seed)
        self.counts: Counter[str] = Counter()
        self.found: list[Violation] = []
        self.year, self._numbers = 0, count(1)
        self._bays = tuple("abcdef"[: rng.randint(3, 6)])
        self.racks = [f"r{number}" for number in range(rng.randint(3, 6))]
        hosts = max(3 * len(self.racks), -(-round(50 * 3 ** rng.random() ** 3) // len(self._bays)))
        self.hosts = [self._new_host(self.racks[i % len(self.racks)]) for i in range(hosts)]

    def disk_size(self) -> float:
        """Return a size for a new disk, where the smallest of the first year is 1."""
        return self.rng.choice((1, 1, 1.5)) * DISK_GROWTH**self.year

    def run(self, years: int) -> LongLife:
        require_whole("years", years, 1)
        for month in self._months(years):
            if self.found:
                found = [evolve(it, message=f"{it.message} (month {month})") for it in self.found]
                return LongLife(found, self.counts)
        return LongLife([], self.counts)

    def _months(self, years: int) -> Iterator[int]:
        plans = [self._grow, self._retire, self.change_scheme, self.restart, self.fill_or_empty] * 2
        for self.year in range(years):
            if self.year % 10 == 0:
                self.rng.shuffle(plans)
            for month in range(12):
                if month == 5:
                    self.counts[(plan := plans[self.year % 10]).__name__.lstrip("_")] += 1
                    plan()
                self._wear()
                self.work(last_of_year=month == 11)
                yield 12 * self.year + month + 1

    def _wear(self) -> None:
        rng, disks = self.rng, [(host, bay) for host in self.hosts for bay in host.bays]
        for host, bay in (disk for disk in disks if rng.random() < DISK_LOSSES / 12):
            self.counts["disks lost"] += 1
            self.replace_disk(host, bay)
        host = rng.choice(self.hosts)
        rack = [each for each in self.hosts if each.rack == host.rack]
        for kind, lost, rate in ("hosts", [host], HOST_LOSSES), ("racks", rack, RACK_LOSSES):
            if rng.random() < rate / 12:
                self.lose(lost)
                self.counts[f"{kind} lost"] += 1
                self.hosts = [each for each in self.hosts if each not in lost]
                self._add([each.rack for each in lost])
                return

    def _new_host(self, rack: str) -> SimulatedHost:
        return SimulatedHost(f"h{next(self._numbers)}", rack, self._bays)

    def _add(self, racks: Sequence[str]) -> None:
        self.hosts += (new := [self._new_host(rack) for rack in racks])
        self.join(new)

    def _grow(self) -> None:
        """Add a host to some of the racks, or add a rack."""
        if len(self.hosts) * len(self._bays) > 200 - len(self.racks) * len(self._bays):
            self._retire()
        elif self.rng.random() < 0.3:
            self.racks.append(f"r{len(self.racks)}")
            self._add(self.racks[-1:] * 3)
        else:
            self._add(self.rng.sample(self.racks, self.rng.randint(1, len(self.racks))))
        self.balance()

    def _retire(self) -> None:
        oldest, self.hosts = self.hosts[:2], self.hosts[2:]
        self._add([host.rack for host in oldest])
        self.retire(oldest)

    def require(self, kept: object, rule: str, message: str) -> None:
        if not kept:
            self.found.append(Violation(rule, message))

    @abstractmethod
    def work(self, last_of_year: bool) -> None:
        """Serve for a month, and judge."""

    @abstractmethod
    def replace_disk(self, host: SimulatedHost, bay: str) -> None:
        """Lose a disk and swap in a new one."""

    @abstractmethod
    def lose(self, hosts: Sequence[SimulatedHost]) -> None:
        """Lose hosts for good."""

    @abstractmethod
    def join(self, hosts: Sequence[SimulatedHost]) -> None: ...
    @abstractmethod
    def retire(self, hosts: Sequence[SimulatedHost]) -> None: ...
    @abstractmethod
    def balance(self) -> None: ...
    @abstractmethod
    def change_scheme(self) -> None: ...
    @abstractmethod
    def restart(self) -> None: ...
    @abstractmethod
    def fill_or_empty(self) -> None: ...
