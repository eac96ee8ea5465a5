"""The writes to one vbucket, which nodes have stored them, and what a read may return."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from placement.testing.migration.safety import ChainTerm, SafeWrites
from placement.vbuckets.moving import Item

Value = bytes | None


class NumberedWrite(NamedTuple):
    key: bytes
    number: int
    term: int
    """The number of the chain under which it was made."""


class WriteHistory:
    """Each key's writes are numbered from 1. Number 0 is the key's absence before the first.

    A node may store keys and values in a form of its own. The items that it applies during a
    `put` show that form, and by it the write is recognised on other disks.
    """

    def __init__(self, chain: Iterable[str]) -> None:
        self.safe = SafeWrites(chain)
        self.under_way: NumberedWrite | None = None
        self._by_item: dict[Item, NumberedWrite] = {}
        self._by_form: defaultdict[tuple[bytes, Value], list[NumberedWrite]] = defaultdict(list)
        self.unclaimed: defaultdict[str, deque[tuple[int, NumberedWrite]]] = defaultdict(deque)
        """For each node, the writes that it has applied and not called safe, with their seqnos."""
        self._values: defaultdict[bytes, list[Value]] = defaultdict(lambda: [None])
        self._readable: dict[bytes, int] = {}
        """The oldest write that a read may return."""
        self._on_every_copy: dict[bytes, int] = {}
        """The oldest write that a complete copy may hold."""
        self._on_disk: defaultdict[str, dict[bytes, int]] = defaultdict(dict)
        self._on_lost_disk: defaultdict[str, dict[bytes, int]] = defaultdict(dict)

    def written_keys(self) -> list[bytes]:
        return list(self._values)

    def allowed(self, key: bytes) -> set[Value]:
        """Return the values that a read may give."""
        return set(self._values[key][self._readable.get(key, 0) :])

    def since_safe(self, key: bytes) -> set[Value]:
        """Return the values of the key's latest safe write and of later ones, if one is safe."""
        oldest = self.safe.oldest_readable(key)
        return set(self._values[key][oldest:]) if oldest else set()

    def allowed_on_a_copy(self, key: bytes) -> list[Value]:
        """Return the values that a complete copy may hold, however far it lags."""
        return self._values[key][self._on_every_copy.get(key, 0) :]

    def held_by(self, node: str) -> dict[bytes, Value]:
        """Return what is on a node's disk."""
        return {key: self._values[key][number] for key, number in self._on_disk[node].items()}

    def on_every_copy(self, key: bytes) -> None:
        self._on_every_copy[key] = len(self._values[key]) - 1

    def attempted(self, key: bytes, value: Value) -> None:
        self.under_way = NumberedWrite(key, len(self._values[key]), self.safe.term)
        self._values[key].append(value)

    def refused(self, key: bytes) -> None:
        self._values[key].pop()

    def acknowledged(self, key: bytes) -> None:
        self._readable[key] = len(self._values[key]) - 1

    def applied(self, node: str, items: Sequence[Item]) -> None:
        if write := self.under_way:
            for item in items:
                self._by_item[item] = write
                self._by_form[item[1:]].append(write)
        self.unclaimed[node].extend(self._recognised(items))

    def restarted(self, node: str, seqno: int) -> None:
        """What the node had applied above `seqno` was lost with its write queue."""
        while self.unclaimed[node] and self.unclaimed[node][-1][0] > seqno:
            self.unclaimed[node].pop()

    def stored(self, node: str, items: Sequence[Item]) -> None:
        for _, (key, number, _) in self._recognised(items):
            self._on_disk[node][key] = number

    def purged(self, items: Sequence[Item]) -> None:
        """A delete may be forgotten only when no complete copy holds an older write."""
        for _, (key, number, _) in self._recognised(items):
            self._on_every_copy[key] = max(self._on_every_copy.get(key, 0), number)

    def called_safe(self, node: str, upto: int) -> Iterator[NumberedWrite]:
        """Yield the writes that `node` calls safe for the first time."""
        unclaimed = self.unclaimed[node]
        while unclaimed and unclaimed[0][0] <= upto:
            yield unclaimed.popleft()[1]

    def lacking(self, term: ChainTerm, key: bytes, number: int) -> list[str]:
        """Return the chain's nodes that have not failed, and have yet to store this write."""
        if self._on_every_copy.get(key, 0) >= number:
            return []
        return sorted(n for n in term.nodes - term.failed if self._on_disk[n].get(key, 0) < number)

    def forget(self, node: str) -> None:
        self.unclaimed.pop(node, None)
        self._on_lost_disk[node].update(self._on_disk.pop(node, {}))

    def never_reached(self, node: str, other: str) -> bytes | None:
        """Return a key of which `node` holds a later write than `other` has ever stored."""
        places = self._on_disk[other], self._on_lost_disk[other], self._on_every_copy
        for key, number in self._on_disk[node].items():
            if all(number > place.get(key, 0) for place in places):
                return key
        return None

    def keep_only_what_is_on(self, nodes: Iterable[str]) -> None:
        """From now on a read must give the latest write that any of `nodes` has, or a later one."""
        disks = [self._on_disk[node] for node in nodes]
        for key in self._values:
            latest = max((disk.get(key, 0) for disk in disks), default=0)
            self._readable[key] = max(latest, self._on_every_copy.get(key, 0))

    def lose_all(self) -> None:
        self._readable.clear()
        self._on_every_copy.clear()

    def _recognised(self, items: Sequence[Item]) -> Iterator[tuple[int, NumberedWrite]]:
        for item in items:
            if item not in self._by_item:
                # A failover writes an item again, with a new seqno, from a disk that holds it.
                for write in self._by_form.get(item[1:], ()):
                    if any(disk.get(write.key) == write.number for disk in self._on_disk.values()):
                        self._by_item[item] = write
            if item in self._by_item:
                yield item.seqno, self._by_item[item]
