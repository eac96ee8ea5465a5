"""A simulated disk, whose write queue is lost in a power cut."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from operator import attrgetter
from random import Random

import attrs

from placement.vbuckets.moving import Item, Read


class PowerCut(BaseException):
    """Raised out of a disk or a `send` to stop a node in mid-step. Do not catch it."""


@attrs.define
class _ChangeLog:
    """A vbucket's changes, of which the first `flushed` are on disk."""

    changes: list[Item] = attrs.Factory(list)
    flushed: int = 0
    in_memory: dict[bytes, Item] = attrs.Factory(dict)
    on_disk: dict[bytes, Item] = attrs.Factory(dict)


def _ignore(*arguments: object) -> None:
    pass


class SimulatedDisk:
    """A `Store` whose write queue is lost in a power cut, which may come at any step.

    `records` has the last text saved under each key, and `queued` counts the items not yet on disk.
    """

    def __init__(self, maybe_cut_power: Callable[[float], None]) -> None:
        self.records: dict[str, str] = {}
        self.queued = 0
        self.on_sync: Callable[[], None] = _ignore
        self.on_apply: Callable[[int, Sequence[Item]], None] = _ignore
        self.on_store: Callable[[int, Sequence[Item]], None] = _ignore
        self.on_purge: Callable[[int, Sequence[Item]], None] = _ignore
        self.on_drop: Callable[[int], None] = _ignore
        self._logs: defaultdict[int, _ChangeLog] = defaultdict(_ChangeLog)
        self._maybe_cut_power = maybe_cut_power

    def save(self, key: str, text: str) -> None:
        """Store a record durably."""
        # Most protocol faults show just before or after a save, so cuts are likelier here.
        self._maybe_cut_power(8)
        self.records[key] = text
        self.on_sync()
        self._maybe_cut_power(8)

    def apply(self, vbucket: int, items: Sequence[Item]) -> None:
        """Queue items for the disk."""
        log = self._logs[vbucket]
        log.changes += items
        for item in items:
            log.in_memory[item.key] = item
        self.queued += len(items)
        self.on_apply(vbucket, items)
        self._maybe_cut_power(1)

    def flush(self, vbucket: int) -> None:
        """Make a vbucket's queued items durable."""
        log = self._logs[vbucket]
        self._write(vbucket, len(log.changes))
        self.on_sync()
        self._maybe_cut_power(1)

    def drop(self, vbucket: int) -> None:
        """Remove all of a vbucket's items."""
        log = self._logs.pop(vbucket, _ChangeLog())
        self.queued -= len(log.changes) - log.flushed
        self.on_sync()
        if log.changes:
            self.on_drop(vbucket)
        self._maybe_cut_power(8)

    def purge(self, vbucket: int, upto: int) -> None:
        """Remove a vbucket's deletes up to that seqno."""
        log = self._logs[vbucket]
        gone = [i for i in log.on_disk.values() if i.value is None and i.seqno <= upto]
        for item in gone:
            if log.in_memory[item.key] is log.on_disk.pop(item.key):
                del log.in_memory[item.key]
        self.on_purge(vbucket, gone)

    def read(self, request: Read) -> list[Item]:
        """Return the items that a `Read` asks for."""
        log = self._logs[request.vbucket]
        latest = log.on_disk if request.from_disk else log.in_memory
        first = bisect_right(log.changes, request.after, key=attrgetter("seqno"))
        later = map(log.changes.__getitem__, range(first, len(log.changes)))
        return list(islice((item for item in later if latest.get(item.key) is item), request.limit))

    def latest(self, vbucket: int) -> Mapping[bytes, Item]:
        """Return the latest change to each key, deletes included."""
        return self._logs[vbucket].in_memory

    def seqnos(self) -> dict[int, int]:
        """Return the highest seqno of each vbucket with items."""
        return {v: log.changes[-1].seqno for v, log in self._logs.items() if log.changes}

    def write_queue(self) -> None:
        """Do the work of a background writer."""
        for vbucket, log in self._logs.items():
            self._write(vbucket, len(log.changes))

    def lose_queue(self, random: Random | None = None) -> None:
        """Keep only a random first part of each vbucket's queue, or none of it."""
        for vbucket, log in self._logs.items():
            if random:
                self._write(
                    vbucket, random.choice((log.flushed, random.randint(0, len(log.changes))))
                )
            del log.changes[log.flushed :]
            log.in_memory = dict(log.on_disk)
        self.queued = 0

    def lose_items(self) -> None:
        """Lose every item, and keep the records."""
        self._logs.clear()
        self.queued = 0

    def roll_back(self, vbucket: int, seqno: int) -> list[Item]:
        """Put a vbucket's items back as they were at `seqno`, and return the changes up to it."""
        self.lose_queue()
        kept = [item for item in self._logs[vbucket].changes if item.seqno <= seqno]
        latest = {item.key: item for item in kept}
        self._logs[vbucket] = _ChangeLog(kept, len(kept), latest, dict(latest))
        return kept

    def _write(self, vbucket: int, upto: int) -> None:
        log = self._logs[vbucket]
        if upto > log.flushed:
            self.on_store(vbucket, items := log.changes[log.flushed : upto])
            for item in items:
                log.on_disk[item.key] = item
            self.queued -= upto - log.flushed
            log.flushed = upto
