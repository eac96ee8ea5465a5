"""Each disk's share of a spread pool's members: by free space, as far as the rules allow (C8)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from attrs import evolve, frozen

from placement.testing.plans.facts import DiskFacts, PoolFacts
from placement.testing.terms import Labels, Where


@frozen
class _Part:
    """A rack, a domain, an instance or a disk, and the members that it can have in a mean group."""

    least: float
    most: float
    parts: Sequence[_Part] = ()
    disk: DiskFacts | None = None
    in_turns: bool = False

    def share_at(self, level: float) -> float:
        """Return its members, if each free byte is due `level` of one."""
        due = level * self.disk.free if self.disk else sum(p.share_at(level) for p in self.parts)
        return max(self.least, min(self.most, due))


def disk_shares(pool: PoolFacts) -> dict[DiskFacts, float]:
    """Return the members that each disk has in a mean group."""
    root = _enclosure(pool, list(pool.by_domain), 0, pool.width, in_rounds=pool.in_rounds)
    return dict(_divide(root, pool.width))


def _enclosure(
    pool: PoolFacts, domains: Sequence[Labels], depth: int, limit: int, *, in_rounds: bool
) -> _Part:
    if depth == len(pool.labels):
        [domain] = domains
        # Member 0 of an owner's groups is on its own disks (G2).
        instances = [
            _Part(1 / len(pool.by_instance), len(row), [_Part(0, 1, disk=disk) for disk in row])
            for row in map(pool.by_instance.__getitem__, pool.by_domain[domain])
        ]
        most = min(pool.rounds, pool.limits[domain])
        least = max(min(most, pool.rounds - 1) * in_rounds, sum(each.least for each in instances))
        return _Part(least, most, instances, in_turns=True)
    inside: defaultdict[Where, list[Labels]] = defaultdict(list)
    for domain in domains:
        inside[pool.around[domain][depth]].append(domain)
    inner = pool.label_limits[pool.labels[depth]]
    parts = [_enclosure(pool, it, depth + 1, inner, in_rounds=in_rounds) for it in inside.values()]
    least = sum(part.least for part in parts)
    if least > limit and in_rounds:  # A limit comes before L3's rounds.
        return _enclosure(pool, domains, depth, limit, in_rounds=False)
    return _Part(least, min(limit, sum(part.most for part in parts)), parts)


def _divide(whole: _Part, share: float) -> Iterator[tuple[DiskFacts, float]]:
    if whole.disk:
        yield whole.disk, share
        return
    parts = _taking_turns(whole.parts, share) if whole.in_turns else whole.parts
    low, high = -96.0, 0.0  # The level, as a power of two.
    while parts[1:] and high - low > 1e-5:
        middle = (low + high) / 2
        too_much = sum(part.share_at(2**middle) for part in parts) > share
        low, high = (low, middle) if too_much else (middle, high)
    for part in parts:
        yield from _divide(part, part.share_at(2**low) if parts[1:] else share)


def _taking_turns(instances: Sequence[_Part], share: float) -> list[_Part]:
    """L3: no instance of a domain gets another member before the others have as many."""
    turns = max(
        n for n in range(int(share) + 2) if sum(min(n, it.most) for it in instances) <= share + 1e-9
    )
    return [
        evolve(it, least=max(it.least, min(turns, it.most)), most=min(turns + 1, it.most))
        for it in instances
    ]
