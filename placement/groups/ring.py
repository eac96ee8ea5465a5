"""Which instance domains a spread group uses.

The domains stand in a ring on which the racks alternate, and a group takes the stretch that
starts at its owner's domain. Turning a symmetric ring changes nothing, so every domain is used
equally often (C3). Where a stretch would crowd a rack, the group steps over that rack's domains.
Limits on nested sets form a matroid, so this one walk finds a safe group whenever one exists (L5).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from placement.groups.pool import Domain
from placement.topology.tiers import Scheme


class Ring:
    """The domains of a pool that has room for a spread group."""

    def __init__(self, domains: Sequence[Domain], scheme: Scheme) -> None:
        self._scheme = scheme
        self._ring = _alternate(domains, 0)
        self._place = {domain: place for place, domain in enumerate(self._ring)}
        self._room = {
            domain: min(scheme.m, len({seat.disk_domain for seat in domain.seats}))
            for domain in domains
        }
        # Whether a level of racks can be kept safe is the same for all owners: ask for one.
        self._outermost_safe = 0
        while len(self.stretch(domains[0])) < scheme.width:
            self._outermost_safe += 1

    def stretch(self, home: Domain) -> list[Domain]:
        """Return the domain of each member, for an owner in `home` (L3)."""
        width, size, start = self._scheme.width, len(self._ring), self._place[home]
        chosen: list[Domain] = []
        in_rack: Counter[int] = Counter()
        for lap in range(self._scheme.m):
            stepped_over = False
            for step in range(size):
                domain = self._ring[(start + step) % size]
                if self._room[domain] <= lap:
                    continue
                racks = domain.racks[self._outermost_safe :]
                if any(in_rack[rack] == self._scheme.m for rack in racks):
                    stepped_over = True
                    continue
                chosen.append(domain)
                if len(chosen) == width:
                    return chosen
                for rack in racks:
                    in_rack[rack] += 1
            if stepped_over:  # No domain gets another member before all have had this one.
                break
        return chosen


def _alternate(domains: Sequence[Domain], level: int) -> list[Domain]:
    """Order domains so that each rack's are spaced evenly, at every level."""
    if level == len(domains[0].racks):
        return list(domains)
    racks: dict[int, list[Domain]] = {}
    for domain in domains:
        racks.setdefault(domain.racks[level], []).append(domain)
    spacing = {
        domain: Fraction(2 * place + 1, 2 * len(rack))
        for rack in racks.values()
        for place, domain in enumerate(_alternate(rack, level + 1))
    }
    return sorted(spacing, key=spacing.__getitem__)
