"""The orchestrator's unanswered orders: how many are out at once, and when each is repeated."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping

import attrs

from placement.vbuckets.moving.actions import Send
from placement.vbuckets.moving.messages import (
    Activate,
    Follow,
    Order,
    SetQuorum,
    StartTakeover,
    Survey,
)
from placement.vbuckets.moving.pauses import Pauses
from placement.vbuckets.moving.settings import Settings
from placement.vbuckets.moving.timers import Timers

_Window = tuple[str, bool]
"""A node, and whether these are the orders that bring a vbucket into service."""


@attrs.define(eq=False)
class _PendingOrder:
    node: str
    order: Order
    first_sent: float | None = None
    repeats: int = 0

    @property
    def window(self) -> _Window:
        # A failover has its own window, so that it never waits behind long copies.
        order = self.order
        is_urgent = type(order) in (Survey, Activate)
        return self.node, is_urgent or (isinstance(order, SetQuorum) and len(order.quorum) == 1)

    @property
    def needs(self) -> set[str]:
        """The nodes whose silence can keep this order from being answered."""
        match self.order:
            case Follow(source=peer) | StartTakeover(heir=peer):
                return {self.node, peer}
            case SetQuorum(quorum=(_, joining)):
                return {self.node, *joining}
        return {self.node}


class Outbox:
    """A node has at most `orders_per_node` unanswered orders in each window (M15)."""

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.orders_per_node
        self._entries: dict[int, dict[str, _PendingOrder]] = {}
        self._waiting: defaultdict[_Window, OrderedDict[_PendingOrder, None]] = defaultdict(
            OrderedDict
        )
        self._sent: Counter[_Window] = Counter()
        self._changed: dict[_Window, None] = {}
        self._due: dict[_PendingOrder, None] = {}
        self._timers: Timers[_PendingOrder] = Timers()
        self._runs: dict[str, str] = {}
        self._pauses: defaultdict[str, Pauses] = defaultdict(lambda: Pauses(settings.resend_after))

    def __len__(self) -> int:
        """Count the vbuckets that have unanswered orders."""
        return len(self._entries)

    def __contains__(self, vbucket: int) -> bool:
        return vbucket in self._entries

    @property
    def wake_at(self) -> float:
        return self._timers.earliest()

    def surveyed(self) -> set[str]:
        """Return the nodes that have yet to answer a survey."""
        return {entry.node for entry in self._pending() if type(entry.order) is Survey}

    def awaited(self, silent: set[str]) -> set[str]:
        """Return for each order the `silent` nodes that it needs, or else its addressee."""
        return {node for entry in self._pending() for node in entry.needs & silent or [entry.node]}

    def order(self, vbucket: int, node: str) -> Order | None:
        entry = self._entries.get(vbucket, {}).get(node)
        return entry.order if entry else None

    def replace(self, vbucket: int, orders: Mapping[str, Order]) -> None:
        """Make these a vbucket's unanswered orders. One that is already out is not sent anew."""
        for node, entry in list(self._entries.get(vbucket, {}).items()):
            if orders.get(node) != entry.order:
                self._remove(entry)
        for node, order in orders.items():
            if node not in self._entries.setdefault(vbucket, {}):
                entry = self._entries[vbucket][node] = _PendingOrder(node, order)
                self._waiting[entry.window][entry] = self._changed[entry.window] = None

    def answered(self, vbucket: int, node: str, now: float) -> None:
        entry = self._entries[vbucket][node]
        if entry.first_sent is not None:
            self._pauses[node].answered_in(now - entry.first_sent)
        self._remove(entry)

    def learn_run(self, node: str, run: str, refused: int) -> None:
        """Address orders to this run of the node, and repeat the one that it has just refused."""
        self._runs[node] = run
        entry = self._entries.get(refused, {}).get(node)
        if entry and entry.first_sent is not None:
            self._due[entry] = None

    def keep_only(self, nodes: Iterable[str]) -> None:
        """Forget the nodes that are not among these and owe no answer."""
        kept = {*nodes, *(entry.node for entry in self._pending())}
        for node in {*self._runs, *self._pauses} - kept:
            self._runs.pop(node, None)
            self._pauses.pop(node, None)

    def repeat_overdue(self, now: float) -> set[str]:
        """Send the overdue orders again, and return the nodes that they need."""
        overdue = self._timers.due(now)
        for entry in overdue:
            entry.repeats += 1
            self._due[entry] = None
        return {node for entry in overdue for node in entry.needs}

    def sends(self, now: float) -> list[Send]:
        """Return the orders that are due again, and the new ones for which there is room."""
        for window in self._changed:
            waiting = self._waiting[window]
            while waiting and self._sent[window] < self._limit:
                entry, _ = waiting.popitem(last=False)
                entry.first_sent = now
                self._sent[window] += 1
                self._due[entry] = None
            if not self._sent[window]:
                del self._waiting[window], self._sent[window]
        self._changed.clear()
        due, self._due = self._due, {}
        for entry in due:
            self._timers.set(entry, now + self._pauses[entry.node].after(entry.repeats))
        return [Send(e.node, attrs.evolve(e.order, run=self._runs.get(e.node, ""))) for e in due]

    def _pending(self) -> Iterator[_PendingOrder]:
        return (entry for by_node in self._entries.values() for entry in by_node.values())

    def _remove(self, entry: _PendingOrder) -> None:
        entries = self._entries[entry.order.vbucket]
        del entries[entry.node]
        if not entries:
            del self._entries[entry.order.vbucket]
        if entry.first_sent is None:
            del self._waiting[entry.window][entry]
        else:
            self._sent[entry.window] -= 1
            self._changed[entry.window] = None
            self._timers.cancel(entry)
            self._due.pop(entry, None)
