"""Copies of a host, and the racks that they should go to."""

from __future__ import annotations

from bisect import insort
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import count, product

from placement._util.order import natural_key
from placement.capacity._simulation.bound import Part
from placement.capacity._simulation.domains import find, kind_of
from placement.capacity._simulation.groups import LEAVING
from placement.capacity._simulation.reserve import failed
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.pool import Pool
from placement.topology.nesting import nesting_order
from placement.topology.values import Instance, Pairs, Topology

# Choices of racks that are weighed, times the square of the number of racks, which one costs.
SEARCH_WORK = 8_000
Sizes = dict[tuple[str, Pairs], list[int]]  # Each tier's hosts in each rack and room, in order.


def raw_bytes(instances: Iterable[Instance], tier: str) -> int:
    disks = (disk for each in instances for disk in each.disks)
    return sum(disk.size for disk in disks if disk.tier == tier and disk.state not in LEAVING)


class NewHosts:
    """Hosts like `template` on one site, whose tiers `need` so many raw bytes for each member.

    A rack is given by its labels, from the outermost on. It has none if hosts are in no racks.
    """

    def __init__(
        self,
        topology: Topology,
        site: str,
        template: Sequence[Instance],
        needs: Mapping[str, float],
        reserve: Sequence[str],
    ) -> None:
        self._site, self._template, self._needs = site, template, needs
        topology = failed(topology, [find(topology, name) for name in reserve if "=" in name])
        members: dict[Pairs, list[Instance]] = {}
        for each in topology.live_instances:
            if each.site == site:
                members.setdefault(each.domain, []).append(each)
        own = dict(template[0].domain)
        order = [label for label in nesting_order(list(map(dict, members))) if label in own]
        self._inner = "host" if "host" in order else order[-1] if order else None
        outer = order[: order.index(self._inner)] if self._inner else []
        kinds = list(map(kind_of, reserve))
        self._lost_hosts = kinds.count("host")
        self._lost_depth = next((i for i, label in enumerate(outer, 1) if label in kinds), 0)
        self._limits: dict[str, list[int]] = {}  # The width of a group, then by outer label.
        for tier in needs:
            pool = Pool(topology, site, topology.tier(tier))
            levels, width = (
                zip(pool.levels, Chooser(pool).limits, strict=False),
                pool.tier.scheme.width,
            )
            by_label = {label: most for level, most in levels for label in level}
            self._limits[tier] = [width, *(by_label.get(label, width) for label in outer)]
        self._sizes: Sizes = {}
        racks = set()
        for domain, instances in members.items():
            if (labels := dict(domain)).keys() >= set(outer):
                racks.add(rack := tuple((label, labels[label]) for label in outer))
                self._add(self._sizes, rack, instances)
        self._racks = sorted(racks, key=lambda rack: natural_key(str(rack)))
        taken = {
            text
            for each in topology.instances
            for text in (each.name, each.replicaset, *each.labels.values())
        }
        prefixes = ("new" + "x" * n for n in count())
        self._prefix = next(p for p in prefixes if not any(t.startswith(p) for t in taken))

    def instances(self, racks: Iterable[Pairs]) -> Iterator[Instance]:
        """Yield the instances of one new host in each of the racks."""
        for number, rack in enumerate(sorted(racks), 1):
            name = f"{self._prefix}{number}"
            labels = dict(self._template[0].domain) | dict(rack) | {"dc": self._site}
            labels |= {self._inner: name} if self._inner else {}
            for i, each in enumerate(self._template):
                yield Instance(f"{name}.{i}_1", each.disks, labels)

    def one_by_one(self) -> Iterator[Pairs]:
        """Yield without end the rack that has the least space once the earlier ones have a host.

        Space is counted for each member that the rack may hold (L6) and each byte that a tier
        needs. If its room has more by that measure, the room's figure counts.
        """
        sizes = {key: list(hosts) for key, hosts in self._sizes.items()}

        def space(tier: str, place: Pairs) -> float:
            hosts = sizes[tier, place]
            kept = sum(hosts[: max(0, len(hosts) - self._lost_hosts)])
            return kept / self._needs[tier] / self._limits[tier][len(place)]

        def supply(rack: Pairs, tier: str) -> list[float]:
            return sorted((spaces[tier, place] for place in _places(rack)), reverse=True)

        spaces = {key: space(*key) for key in sizes}
        while True:
            rack = min(
                self._racks, key=lambda at: min(supply(at, t) for t in self._needs), default=()
            )
            self._add(sizes, rack, self._template)
            spaces |= {key: space(*key) for key in product(self._needs, _places(rack))}
            yield rack

    def choices(self, racks: Sequence[Pairs]) -> list[Sequence[Pairs]]:
        """Return the choices of as many racks whose bound is enough, the highest first.

        The search moves one host at a time, always from the best choice that it has not yet left.
        """
        if len(self._racks) < 2:
            return []
        start = tuple(sorted(racks))
        seen, most = {start: self._shares(start)}, SEARCH_WORK // len(self._racks) ** 2
        queue: list[tuple[list[float], tuple[Pairs, ...]]] = [([], start)]
        while queue and len(seen) < most:
            _, choice = heappop(queue)
            for old, new in product(dict.fromkeys(choice), self._racks):
                at = choice.index(old)
                moved = tuple(sorted([*choice[:at], new, *choice[at + 1 :]]))
                if moved not in seen and len(seen) < most:
                    seen[moved] = self._shares(moved)
                    heappush(queue, ([-share for share in seen[moved]], moved))
        ranked = sorted(seen, key=seen.__getitem__, reverse=True)
        return [each for each in ranked if seen[each][0] >= 1]

    def _add(self, sizes: Sizes, rack: Pairs, host: Sequence[Instance]) -> None:
        for tier, place in product(self._needs, _places(rack)):
            insort(sizes.setdefault((tier, place), []), raw_bytes(host, tier))

    def _shares(self, racks: Sequence[Pairs]) -> list[float]:
        """Return the bound as a share of the need, by tier and by the rack that loses."""
        shares, added = [], Counter(racks)
        for tier, need in self._needs.items():
            new = raw_bytes(self._template, tier)
            hosts = {r: sorted(self._sizes[tier, r] + [new] * added[r]) for r in self._racks}
            whole = {rack: sum(sizes) for rack, sizes in hosts.items()}
            for rack, sizes in hosts.items():
                left = whole | {rack: sum(sizes[: max(0, len(sizes) - self._lost_hosts)])}
                if depth := self._lost_depth:
                    left = {r: size * (r[:depth] != rack[:depth]) for r, size in whole.items()}
                limits = self._limits[tier]
                # Limits give way if too few racks are left (L7), but the data is written before.
                bound = _nested(left, limits).slices or min(
                    sum(left.values()) // limits[0], _nested(whole, limits).slices
                )
                shares.append(bound / need)
        return sorted(shares)


def _places(rack: Pairs) -> list[Pairs]:
    """Return what encloses a rack, outermost first, and then the rack."""
    return [rack[: depth + 1] for depth in range(len(rack))]


def _nested(racks: Mapping[Pairs, int], limits: Sequence[int]) -> Part:
    """Nest the racks' bytes. Within a rack they are taken to be evenly spread."""
    if not limits[1:]:
        return Part(limits[0], [racks[()] // limits[0]] * limits[0])
    parts: dict[tuple[str, str], dict[Pairs, int]] = {}
    for rack, size in racks.items():
        parts.setdefault(rack[0], {})[rack[1:]] = size
    inner = (_nested(each, limits[1:]) for each in parts.values())
    return Part(limits[0], (size for part in inner for size in part.levelled))
