"""The rows of the owners in this process, and their indexes."""

from __future__ import annotations

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from heapq import heappush
from math import inf
from typing import Any, ClassVar

from placement.groups.owner.contents import counted_in
from placement.groups.owner.indexes import OwnerGroups, sealed_room, sparse_group
from placement.groups.rows import (
    NO_CONTENTS,
    Condition,
    FreeBlocksRow,
    GroupRow,
    ListedRow,
    ObjectRow,
    PassedRow,
    PauseRow,
    QuarantinedBlocksRow,
    RestartRow,
    Row,
    SpaceRow,
    WaitingRow,
    listing_of,
)
from placement.groups.stores import MemoryStore, ObjectStore, PendingWrites, scan
from placement.groups.transaction import Tables, Transaction, set_row
from placement.groups.view import ClusterView


class OwnerState(Tables):
    """What the handler of an `OwnerEvent` works on. Tell `group_changed` of each group's row.

    The `store` may have other processes' objects too. The indexes cover only groups that are here.
    """

    def __init__(self, out: Transaction, cluster: ClusterView, store: ObjectStore | None) -> None:
        self.out, self.cluster = out, cluster
        self.store = MemoryStore() if store is None else PendingWrites(store)
        self.spaces: dict[int, SpaceRow] = {}
        self.waiting: dict[str, WaitingRow] = {}
        self.passed: dict[str, PassedRow] = {}
        self.quarantined: dict[str, QuarantinedBlocksRow] = {}
        self.restarts: dict[str, RestartRow] = {}
        self.pauses: defaultdict[str, dict[str, PauseRow]] = defaultdict(dict)  # By owner.

        self.owned: defaultdict[tuple[str | None, str], OwnerGroups] = defaultdict(OwnerGroups)
        self.needs_repair: set[int] = set()
        self.quarantined_in: dict[int, set[str]] = {}
        self.expiries: list[tuple[float, str]] = []  # A heap of rows' times and keys.

    def all_rows(self) -> Iterator[Row]:
        tables: list[dict[Any, Any]] = [self.spaces, self.waiting, self.passed, self.quarantined]
        for table in (*tables, self.restarts, *self.pauses.values()):
            yield from table.values()
        if isinstance(self.store, MemoryStore):
            yield from self.store

    def space_of(self, group: GroupRow) -> SpaceRow | None:
        """Return a group's space, or `None` if it has a past and its rows are not adopted yet."""
        space = self.spaces.get(group.id)
        if space is None:
            has_past = group.epoch or group.in_use or group.state == "sealed"
            return None if has_past else SpaceRow(group.id, 0, contents=NO_CONTENTS)
        return space if space.epoch == group.epoch else None

    def is_here(self, group_id: int) -> bool:
        """Whether this process has a group's rows, and no heir may have later ones."""
        group, space = self.cluster.groups.get(group_id), self.spaces.get(group_id)
        return bool(group and space and (space.epoch == group.epoch or group.owner is None))

    def object(self, key: str) -> ObjectRow | None:
        row = self.store.get(key)
        return row if isinstance(row, ObjectRow) else None

    def free_page(self, key: str) -> FreeBlocksRow | None:
        row = self.store.get(key)
        return row if isinstance(row, FreeBlocksRow) else None

    def objects_in(self, group: int, condition: Condition | None) -> Iterator[ObjectRow]:
        """Yield a group's idle objects in one condition, or with `None` its busy ones."""
        listing = listing_of(group, condition)
        for key in scan(self.store, listing):
            if (row := self.object(key)) and row.listing == listing:
                yield row

    def put_object(self, old: ObjectRow | None, new: ObjectRow | None) -> None:
        """Add, replace or drop an object's row, and count that in its group's space."""
        contents = None
        if old:
            space = self.spaces[old.group]
            contents = counted_in(space.live, old, -1)
            if not (new and new.group == old.group):
                self.put(space, space.holding(contents))
                contents = None
        if new:
            space = self.spaces[new.group]
            self.put(space, space.holding(counted_in(contents or space.live, new, 1)))
            self.put(old, new)
        elif old:
            self.drop(old)

    def watch_expiries(self, group: int) -> None:
        """Note when a group's quarantines and failed repairs end, once its rows are here."""
        for key in self.quarantined_in.get(group, ()):
            self._expires(self.quarantined[key].until, key)
        space = self.spaces[group]
        if failed := [condition for condition in space.conditions if condition.tried]:
            for row in (row for each in (*failed, None) for row in self.objects_in(group, each)):
                self._expires(row.undecodable.until if row.undecodable else inf, row.key)

    def group_changed(self, old: GroupRow | None, new: GroupRow | None) -> None:
        if old:
            owned = self.owned[old.owner, old.tier]
            owned.set_room(old.id, 0, 0)
            owned.set_sparse(old.id, None)
            self.needs_repair.discard(old.id)
            if old.state == "active" and not old.opened_for:
                owned.active.remove(old.id)
        if new:
            if new.id in self.spaces:
                self._note_space(new.id)
                self._note_repairs(new.id)
            if new.state == "active" and not new.opened_for:
                insort(self.owned[new.owner, new.tier].active, new.id)

    def _space(self, row: SpaceRow, old: SpaceRow | None, new: SpaceRow | None) -> None:
        set_row(self.spaces, row.group, new)
        if not (old and new and old.usage == new.usage):
            self._note_space(row.group)
        same_epoch = old and new and old.epoch == new.epoch
        if not (old and same_epoch and old.live.conditions is row.live.conditions):
            self._note_repairs(row.group)

    def _waiting(self, row: WaitingRow, old: WaitingRow | None, new: WaitingRow | None) -> None:
        set_row(self.waiting, key := row.key, new)
        if old:
            self.owned[old.owner, old.tier].waiting.remove(key)
        if new:
            self.owned[new.owner, new.tier].waiting.add(key)

    def _passed(self, row: PassedRow, _: Row | None, new: PassedRow | None) -> None:
        set_row(self.passed, row.key, new)
        if new:
            self._expires(new.until, new.key)

    def _listed(self, row: ListedRow, _: Row | None, new: ListedRow | None) -> None:
        self.store.write(row.key, new)
        if type(new) is ObjectRow and new.undecodable:
            self._expires(new.undecodable.until, new.key)

    def _quarantine(
        self, row: QuarantinedBlocksRow, _: Row | None, new: QuarantinedBlocksRow | None
    ) -> None:
        set_row(self.quarantined, key := row.key, new)
        keys = self.quarantined_in.setdefault(row.group, set())
        if new:
            keys.add(key)
            self._expires(new.until, key)
        else:
            keys.remove(key)
            if not keys:
                del self.quarantined_in[row.group]

    def _restart(self, row: RestartRow, _: Row | None, new: RestartRow | None) -> None:
        set_row(self.restarts, row.owner, new)

    def _pause(self, row: PauseRow, _: Row | None, new: PauseRow | None) -> None:
        set_row(self.pauses[row.owner], row.key, new)

    def _expires(self, until: float, key: str) -> None:
        if until < inf:
            heappush(self.expiries, (until, key))

    def _note_space(self, group_id: int) -> None:
        group = self.cluster.groups.get(group_id)
        if group is None:
            return
        space, owned = self.spaces.get(group_id), self.owned[group.owner, group.tier]
        sizes, room, sparse = self.cluster.geometry[group.tier], (0, 0), None
        # An empty sealed group is about to drain, so it must never take another object.
        if space and space.epoch == group.epoch and space.live.objects:
            sparse = sparse_group(sizes.of(group_id), space)
            if space.closed and group_id >= sizes.first_group:
                room = sealed_room(sizes, space)
        owned.set_room(group_id, *room)
        owned.set_sparse(group_id, sparse)

    def _note_repairs(self, group_id: int) -> None:
        if self.is_here(group_id):
            group, others = self.cluster.groups[group_id], len(self.cluster.sites) - 1
            for (held, _, _, copied), _ in self.spaces[group_id].live.conditions:
                whole = held == group.serials or set(group.serials).issubset(held)
                if group.moves or not whole or (copied is not None and len(copied) < others):
                    self.needs_repair.add(group_id)
                    return
        self.needs_repair.discard(group_id)

    indexers: ClassVar = {
        SpaceRow: _space,
        WaitingRow: _waiting,
        PassedRow: _passed,
        ObjectRow: _listed,
        FreeBlocksRow: _listed,
        QuarantinedBlocksRow: _quarantine,
        RestartRow: _restart,
        PauseRow: _pause,
    }
