"""How the orchestrator learns of lost copies, lagging replicas and silent nodes (M12, M13)."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from placement.vbuckets.moving.actions import Send
from placement.vbuckets.moving.messages import NO_VBUCKET, Heartbeat, Inventory, checksum
from placement.vbuckets.moving.move_table import MoveTable
from placement.vbuckets.moving.steps import counted_on


class Heartbeats:
    """Asks every node for its inventory at intervals. In an idle cluster, nodes seldom answer."""

    def __init__(self, name: str, table: MoveTable, interval: float) -> None:
        self.due_at = math.inf
        self._name = name
        self._table = table
        self._interval = interval
        self._checked: dict[str, str] = {}
        self._unanswered: Counter[str] = Counter()
        self._lags: dict[str, tuple[tuple[int, str, int], ...]] = {}

    def begin(self, now: float) -> None:
        """The first heartbeat is due one interval after the orchestrator's first event."""
        self.due_at = min(self.due_at, now + self._interval)

    def overdue(self, nodes: Iterable[str]) -> None:
        """Have these nodes answer the next heartbeat, to find out which of them are silent."""
        for node in nodes:
            self._unanswered.setdefault(node, 0)

    def sends(self, now: float) -> Iterator[Send]:
        if now < self.due_at:
            return
        self.due_at = now + self._interval
        head = self._name, NO_VBUCKET, self._table.revision
        nodes = self._table.nodes()
        for node in {*self._checked, *self._unanswered, *self._lags}.difference(nodes):
            for table in self._checked, self._unanswered, self._lags:
                table.pop(node, None)
        for node in nodes:
            checked = "" if node in self._unanswered else self._checked.get(node, "")
            if not checked:
                self._unanswered[node] += 1
            yield Send(node, Heartbeat(*head, checked, lags=checksum(self._lags.get(node, ()))))

    def silent(self) -> set[str]:
        """Return the nodes that have left a heartbeat unanswered for a whole interval."""
        return {node for node, heartbeats in self._unanswered.items() if heartbeats > 1}

    def lags(self) -> Iterator[tuple[int, str, int]]:
        """Yield the reported lags, but for those of copies that have changed places since."""
        for active, lags in self._lags.items():
            for vbucket, node, lag in lags:
                move = self._table.move(vbucket)
                if move.chain[:1] == (active,) and node in (*move.chain, *move.ready, move.filling):
                    yield vbucket, node, lag

    def heard_from(self, node: str, run: str) -> None:
        """A report from another run may be of a copy that is gone, so the node is checked again."""
        self._unanswered.pop(node, None)
        if self._checked.get(node) != run:
            self._checked.pop(node, None)

    def take(self, inventory: Inventory) -> list[int]:
        """Return the vbuckets of which the node should have a complete copy, and has none."""
        node, held = inventory.sender, set(inventory.vbuckets)
        self._unanswered.pop(node, None)
        self._lags[node] = tuple(lag for lag in inventory.lags if 0 <= lag[0] < self._table.count)
        if self._checked.get(node) == inventory.run:
            return []
        absent = [
            move
            for move in self._table.moves_with(node)
            if move.vbucket not in held and node in counted_on(move)
        ]
        # A vbucket that has changed since the heartbeat may have been filled since.
        certain = [move.vbucket for move in absent if move.rev <= inventory.revision[1]]
        if len(certain) == len(absent):
            self._checked[node] = inventory.run
        return certain
