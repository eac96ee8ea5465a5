"""Turning a machine's disks into instances that the planner accepts."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, product
from string import ascii_lowercase

from placement._util.order import grouped
from placement.topology.tiers import Scheme
from placement.topology.values import Disk


def bay_names() -> Iterator[str]:
    """Yield subdomains for disks that have none: a to z, then aa, ab and so on."""
    for length in count(1):
        yield from map("".join, product(ascii_lowercase, repeat=length))


def split_host(disks: Iterable[Disk], schemes: Mapping[str, Scheme]) -> list[list[Disk]]:
    """Return each instance's disks. A tier is split evenly, into sets of at least `k+m` disks."""
    disk_sets: dict[int, list[Disk]] = {}
    for tier, members in grouped(disks, lambda disk: disk.tier).items():
        parts = max(1, len(members) // schemes[tier].width)
        for index, disk in enumerate(members):
            disk_sets.setdefault(index * parts // len(members), []).append(disk)
    return list(disk_sets.values())
