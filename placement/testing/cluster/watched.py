"""A cluster that has each of its events judged, for a store under test."""

from __future__ import annotations

from collections.abc import Iterable
from operator import attrgetter
from typing import get_args

from placement.groups.events import Event
from placement.groups.rows import FreeBlocksRow, Row, SpaceRow, listing_of
from placement.groups.running import Cluster, Outcome
from placement.groups.shares import BlockClass
from placement.groups.stores import ObjectStore, scan
from placement.testing.cluster.changes import Succession
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.violation import Violation, violations


class WatchedCluster(Cluster):
    """A `Cluster` that runs `check_change` on every event, and keeps the `violations`."""

    def __init__(self, rows: Iterable[Row | str] = (), objects: ObjectStore | None = None) -> None:
        super().__init__(rows, objects)
        self._objects = objects
        self.violations: list[Violation] = []
        self._history = Succession(Snapshot(self.rows()))

    def rows(self) -> list[Row]:
        """Return every row, with those in a store of `objects`, since the checkers need them."""
        rows = super().rows()
        if (store := self._objects) is not None:
            for space in [row for row in rows if isinstance(row, SpaceRow)]:
                listings = [listing_of(space.group, each) for each in (*space.conditions, None)]
                free = (FreeBlocksRow(space.group, each, 0, "") for each in get_args(BlockClass))
                listings += (row.listing for row in free)
                rows += filter(None, (store.get(key) for at in listings for key in scan(store, at)))
        return sorted(rows, key=attrgetter("key"))

    def handle(self, event: Event, now: float) -> Outcome:
        """Do as `Cluster.handle` does, and judge the change."""
        return self._judge(event, super().handle(event, now), alone=False)

    def step(self, event: Event, now: float) -> Outcome:
        """Do as `Cluster.step` does, and judge the change, which may skip no state."""
        return self._judge(event, super().step(event, now), alone=True)

    def _judge(self, event: Event, outcome: Outcome, alone: bool) -> Outcome:
        if rows := outcome.rows:
            broken = self._history.check(self._history.view.changed(rows), event, alone)
            self.violations += violations(broken, after=f", on {type(event).__name__}")
        return outcome
