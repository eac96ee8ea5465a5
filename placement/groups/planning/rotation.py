"""Which of an instance's disks a member is on, from group to group within a lap (C2, C8)."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Sized
from functools import lru_cache
from itertools import combinations
from operator import add, sub
from typing import TypeAlias, TypeVar

# Slots' indexes. Laps hold millions, and the garbage collector does not walk an array.
Indexes: TypeAlias = "array[int]"
Node = TypeVar("Node")
_PATTERNS = 32
_STEP_BITS = 40


class EqualDisks:
    """A member moves on by one subdomain with each group."""

    def __init__(self, indexes: Sequence[int], track_length: int) -> None:
        self.indexes, self._length = indexes, track_length
        self._turns = array("i", indexes) * (2 + (track_length - 1) // len(indexes))

    def track(self, start: int) -> Indexes:
        start %= len(self.indexes)
        return self._turns[start : start + self._length]

    def loads(self, spans: Iterable[tuple[int, int]]) -> list[int]:
        """Return how often each disk comes up between each start and its end."""
        disks, whole_turns = len(self.indexes), 0
        loads = [0] * disks
        for start, end in spans:
            whole_turns += (end - start) // disks
            for turn in range(start, start + (end - start) % disks):
                loads[turn % disks] += 1
        return [whole_turns + each for each in loads]


class UnequalDisks:
    """An endless order in which each disk comes up at even intervals, as often as its share.

    A disk's turns are an arithmetic sequence of times. A time's remainder names its disk.
    """

    def __init__(self, indexes: Sequence[int], shares: Sequence[int]) -> None:
        self.indexes, count, total = indexes, len(indexes), sum(shares)
        intervals = [(total << _STEP_BITS) // share for share in shares]
        self._times = [
            (each * (2 * place + 1) // (2 * count) * count + place, each * count)
            for place, each in enumerate(intervals)
        ]
        self._step = count << _STEP_BITS  # The mean time from one turn to the next.

    def order(self, start: int, count: int) -> Indexes:
        """Return the disks of `count` turns from turn `start` on."""
        indexes, disks = self.indexes, len(self.indexes)
        # A turn comes within half a round of its mean time, but intervals are rounded down.
        margin = disks // 2 + 2 + (start + count >> _STEP_BITS - 1)
        begin, end = (start - margin) * self._step, (start + count + margin) * self._step
        times: list[int] = []
        skip = start
        for first, step in self._times:
            passed = -((first - begin) // step) if begin > first else 0
            times += range(first + passed * step, end, step)
            skip -= passed
        times.sort()
        return array("i", [indexes[time % disks] for time in times[skip : skip + count]])

    def loads(self, count: int) -> list[int]:
        """Return how often each disk comes up in the first `count` turns."""
        time = (count - len(self.indexes) - 1) * self._step  # No later than turn `count`.
        passed = [max(0, -((first - time) // step)) for first, step in self._times]
        rest = self.order(sum(passed), count - sum(passed)).tolist()
        return list(map(add, passed, map(rest.count, self.indexes)))


def separate(order: Indexes, groups: Sequence[int]) -> None:
    """Reorder turns so that no group gets a disk twice (G3). `groups` has each member's group."""
    taken: set[int] = set()
    for turn in range(len(order)):
        member = turn % len(groups)
        if not member or groups[member] != groups[member - 1]:
            taken = set()
        if order[turn] in taken:
            later = next((i for i in range(turn, len(order)) if order[i] not in taken), turn)
            order[turn], order[later] = order[later], order[turn]
        taken.add(order[turn])


@lru_cache(maxsize=16)
def offset_patterns(disks: int, width: int) -> list[list[int]]:
    """Return the subdomains that a chain's members start on, relative to the owner's.

    Two disks share groups only if their subdomains differ as two members' do, so over all patterns
    each difference is made about as common as any other.
    """
    seen, patterns = [0] * disks, []
    for _ in range(_PATTERNS):
        pattern = [0]
        while len(pattern) < width:
            best = min(range(disks), key=lambda new: _surplus(seen, pattern, new))
            for old in pattern:
                seen[(best - old) % disks] += 1
                seen[(old - best) % disks] += 1
            pattern.append(best)
        patterns.append(pattern)
    return patterns


def _surplus(seen: Sequence[int], pattern: Iterable[int], new: int) -> tuple[int, int]:
    """Return how much a member at `new` would add to the sum of the squares of `seen`."""
    added = Counter(sign * (new - old) % len(seen) for old in pattern for sign in (1, -1))
    return sum(more * (2 * seen[gap] + more) for gap, more in added.items()), -new


def choose_fragments(
    groups: Sequence[Sequence[Node]],
    offsets: Sequence[Sequence[int]],
    rotating: Mapping[Node, Sized],
    domains: Mapping[Node, object] | None,
    passes: int,
) -> list[list[int]]:
    """Return the fragment of each member but the first, which decides the subdomain it starts on.

    The starts on each `rotating` instance are kept far apart, so that half a lap is even too.
    Members in one of the `domains` get different starts (G3). Each of the `passes` improves on it.
    """
    disks = len(next(iter(rotating.values()), ()))
    gaps = [-gap * (disks - gap) for gap in range(disks)]
    closeness = [gaps[-start:] + gaps[:-start] for start in range(disks)]
    near = dict.fromkeys(rotating, [0] * disks)  # How near each subdomain is to the starts so far.
    for members, starts in zip(groups, offsets, strict=True):
        if members[0] in near:
            near[members[0]] = closeness[starts[0]]
    chosen: list[list[int]] = [[] for _ in groups]
    for members, starts, fragments in zip(groups, offsets, chosen, strict=True):
        free, left = list(starts[1:]), list(range(1, len(starts)))
        taken = {domains[members[0]]: [starts[0]]} if domains else {}
        for node in members[1:]:
            if (mine := near.get(node)) is None:
                fragments.append(0)
                continue
            if domains:
                beside = taken.setdefault(domains[node], [])
                start = min(free, key=lambda s: (s in beside, -free.count(s), mine[s]))
                beside.append(start)
            else:
                start = min(free, key=mine.__getitem__)
            place = free.index(start)
            del free[place]
            fragments.append(left.pop(place))
            near[node] = list(map(add, mine, closeness[start]))
        if left:
            fragments[:] = [fragment or left.pop(0) for fragment in fragments]
    for _ in range(0 if domains or disks == 1 else passes):
        for members, starts, fragments in zip(groups, offsets, chosen, strict=True):
            _improve(members[1:], starts, fragments, near, closeness)
    return chosen


def _improve(
    members: Sequence[Node],
    starts: Sequence[int],
    fragments: list[int],
    near: dict[Node, list[int]],
    closeness: Sequence[Sequence[int]],
) -> None:
    """The last members to choose had little choice, so let any two exchange where that helps."""
    for i, j in combinations([place for place, node in enumerate(members) if node in near], 2):
        a, b = starts[fragments[i]], starts[fragments[j]]
        one, other = near[members[i]], near[members[j]]
        if one[b] + other[a] - 2 * closeness[a][b] < one[a] + other[b]:
            change = list(map(sub, closeness[b], closeness[a]))
            near[members[i]] = list(map(add, one, change))
            near[members[j]] = list(map(sub, other, change))
            fragments[i], fragments[j] = fragments[j], fragments[i]
