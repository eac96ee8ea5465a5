"""Whether disks are evenly full after `Balance` (F9)."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from placement.testing.violation import Broken
from placement.testing.years.server import Path, Server


class Fill:
    """The bytes on each rack, host and disk, and the groups that have members there."""

    def __init__(self, server: Server) -> None:
        self._size, self._load = Counter[Path](), Counter[Path]()
        self._parts: defaultdict[Path, list[Path]] = defaultdict(list)
        self._members: defaultdict[int, Counter[Path]] = defaultdict(Counter)  # By group.
        self._member_bytes: dict[int, int] = {}
        for disk, (path, size) in server.disks().items():
            for domain in _with_outer(path):
                if domain and domain not in self._size:
                    self._parts[domain[:-1]].append(domain)
                self._size[domain] += size
                for share, allocated in server.allocated[disk].items():
                    self._load[domain] += allocated
                    self._members[share.group][domain] += 1
                    self._member_bytes[share.group] = allocated
        self._member = server.cluster.tier().member_bytes

    def _fill(self, domain: Path, bytes_more: int = 0) -> float:
        return (self._load[domain] + bytes_more) / self._size[domain]

    def wide_spread(self) -> Broken:
        """All disks are within a member of one fill, except where the groups' spread parts them."""
        member = max(self._member, *self._member_bytes.values())  # Earlier schemes' may be larger.
        # The disks of each domain that nothing inside it holds fuller than others, or emptier.
        may_fall, may_rise = ({domain: [domain] for domain in self._size} for _ in range(2))
        for domain in sorted(self._parts, key=len, reverse=True):
            for number, parts in enumerate(self._alike(domain, member)):
                falling = may_fall[domain] = [disk for part in parts for disk in may_fall[part]]
                rising = [disk for part in parts for disk in may_rise[part]]
                if not number:
                    may_rise[domain] = rising
                full = max(falling, key=lambda disk: self._fill(disk, -member))
                empty = min(rising, key=lambda disk: self._fill(disk, member))
                if self._fill(full, -member) > self._fill(empty, member):
                    yield "F9", f"after Balance, {self._told(full)} and {self._told(empty)}"

    def _alike(self, domain: Path, member: int) -> Iterator[list[Path]]:
        """Yield a domain's parts, the fullest first, in sets that could be equally full.

        A set ends where the parts up to it have no more than they must, if each group's members
        are to be dealt evenly over all parts. Each may have one member more than that.
        """
        parts, start = sorted(self._parts[domain], key=self._fill, reverse=True), 0
        sizes: Counter[int] = Counter()  # Of the groups with each number of members here.
        for group, members in self._members.items():
            sizes[members[domain]] += self._member_bytes[group]
        for stop in range(1, len(parts) + 1):
            least = sum(
                size * (n // len(parts) * stop + max(0, n % len(parts) - (len(parts) - stop)))
                for n, size in sizes.items()
            )
            if sum(self._load[part] - member for part in parts[:stop]) <= least:
                yield parts[start:stop]
                start = stop

    def moves_left(self) -> Broken:
        """No member could even out two disks that are far apart, and leave its group as wide."""
        near = 2 * self._member
        hosts = (disks for domain, disks in self._parts.items() if len(domain) == 2)
        targets = [min(disks, key=self._fill) for disks in hosts]
        targets.sort(key=lambda disk: self._fill(disk, near))
        for group, held in self._members.items():
            for source in (domain for domain in held if domain not in self._parts):
                for target in targets:
                    if self._fill(source, -near) <= self._fill(target, near):
                        break
                    levels = zip(_with_outer(source), _with_outer(target), strict=True)
                    if all(old == new or held[new] < held[old] for old, new in levels):
                        apart = f"{self._told(source)} and {self._told(target)}"
                        yield "F9", f"{apart}, and group {group} could move between them"
                        return

    def _told(self, disk: Path) -> str:
        return f"{'/'.join(disk)} is {self._fill(disk):.0%} full"


def _with_outer(disk: Path) -> list[Path]:
    return [disk[:depth] for depth in range(len(disk) + 1)]
