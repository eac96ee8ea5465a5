"""`Cluster`: an event and the time go in, and the changed rows and the actions come out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import attrgetter

from placement._util.errors import InputError
from placement.groups import events
from placement.groups.actions import Action, Adopt, Location
from placement.groups.cluster import formation, membership
from placement.groups.cluster.handlers import HANDLERS as CLUSTER_HANDLERS
from placement.groups.cluster.handlers import apply as apply_to_cluster
from placement.groups.cluster.loading import FITS
from placement.groups.cluster.pools import with_disks
from placement.groups.cluster.state import ClusterState
from placement.groups.events import Event
from placement.groups.owner import compaction, loading, reading, repair
from placement.groups.owner.allocation import open_groups
from placement.groups.owner.handlers import HANDLERS as OWNER_HANDLERS
from placement.groups.owner.passing import has_quorum
from placement.groups.owner.state import OwnerState
from placement.groups.rows import DiskRow, FreeBlocksRow, ObjectRow, Row, SettingsRow, SpaceRow
from placement.groups.saving import dump_rows, from_json, load_rows, to_json
from placement.groups.shares import DiskId, EventError
from placement.groups.status import DiskStatus, GroupStatus, disk_status, group_status
from placement.groups.stores import ObjectStore, PendingWrites
from placement.groups.transaction import Change, Transaction, rows_by_type
from placement.groups.values import MissedCheck
from placement.topology.tiers import Tier
from placement.topology.values import Topology


class Outcome:
    """What an event did. Store its `rows` in one transaction, then carry out its `actions`.

    Only `Cluster.step` leaves `follow_ups`: events to deliver to the cluster or to an owner.
    """

    __slots__ = ("_changes", "actions", "follow_ups")

    def __init__(self, rows: list[Change], actions: list[Action], follow_ups: list[Event]):
        self._changes, self.actions, self.follow_ups = rows, actions, follow_ups

    def __repr__(self) -> str:
        return f"Outcome(rows={self.rows}, actions={self.actions}, follow_ups={self.follow_ups})"

    @property
    def rows(self) -> dict[str, Row | None]:
        """The changed rows by key, with `None` for each one that is deleted."""
        before: dict[str, Row | None] = {}
        after: dict[str, Row | None] = {}
        for old, new in self._changes:
            row = new or old
            assert row
            first = before.setdefault(key := row.key, old)
            # A row that is dropped and added again is listed: one that is adopted must be stored.
            if new is first is None or (old and first and new == first):
                after.pop(key, None)
            else:
                after[key] = new
        return after

    def epochs(self) -> dict[int, int]:
        """Return the epoch under which each group's owner rows were changed.

        Store nothing of this outcome if an heir has stored one of those groups with a later one.
        """
        return {new.group: new.epoch for _, new in self._changes if type(new) is SpaceRow}

    def new_disks(self) -> list[DiskId]:
        """Return the disks that the event brought into the cluster."""
        return [new.id for old, new in self._changes if type(new) is DiskRow and not old]

    def records(self) -> dict[str, str | None]:
        """Return `rows` with each row as JSON, ready for a key-value store."""
        return {key: to_json(row) if row else None for key, row in self.rows.items()}


class Cluster:
    """The life of a cluster's groups, from `rows` that earlier outcomes gave or from nothing.

    Given a store of `objects`, it reads each `ListedRow` from there and keeps none in memory.
    It does no I/O of its own and has no clock. Use it from one thread at a time.
    """

    def __init__(self, rows: Iterable[Row | str] = (), objects: ObjectStore | None = None) -> None:
        self._out = Transaction()
        self._state = ClusterState(self._out)
        self._owners = OwnerState(self._out, self._state, objects)
        self._state.watchers.append(self._owners.group_changed)
        by_type = rows_by_type(from_json(row) if isinstance(row, str) else row for row in rows)
        for kind, fits in FITS.items():
            self._state.add_checked(by_type[kind], fits)
            if kind is DiskRow and by_type[SettingsRow]:
                membership.check_topology(self._state)
        if objects is not None and (by_type[ObjectRow] or by_type[FreeBlocksRow]):
            raise InputError("with a store of objects, put each ListedRow in it and not in rows")
        loading.load(self._owners, by_type, undoable=False)
        self._migrated = self._out.changes  # The first outcome has them stored.

    def handle(self, event: Event, now: float) -> Outcome:
        """Apply an event and all that follows from it, as the cluster and every owner at once.

        `now` is in seconds. An event that raises has changed nothing.
        """
        return self._apply(event, now, True)

    def step(self, event: Event, now: float) -> Outcome:
        """Apply one event alone, for a server whose cluster and owners are separate processes."""
        if isinstance(event, events.Tick | events.Restarted) and event.owner is None:
            raise EventError("name the owner: this process may not have the others' rows")
        return self._apply(event, now, False)

    def _apply(self, event: Event, now: float, to_the_end: bool) -> Outcome:
        out, kind = self._out, type(event)
        if kind not in OWNER_HANDLERS and kind not in CLUSTER_HANDLERS:
            raise TypeError(f"{event!r:.80} is not an event")
        if not math.isfinite(now):
            raise EventError(f"the time must be a finite number of seconds, not {now}")
        if not self._state.tiers and kind is not events.Form:
            raise EventError("there is no cluster yet; start with Form(topology)")
        out.begin(now, to_the_end)
        try:
            self._dispatch(event)
            # A review may ask to adopt.
            if out.reviews or out.follow_ups or kind is events.Review:
                self._follow_up(to_the_end)
        except BaseException:
            for old, new in reversed(out.changes):
                (self._state if type(old or new) in FITS else self._owners).index(new, old)
            raise
        finally:
            if type(store := self._owners.store) is PendingWrites:
                store.changed.clear()
        if self._migrated:
            out.changes[:0], self._migrated = self._migrated, []
        return Outcome(out.changes, out.actions, out.follow_ups)

    def _dispatch(self, event: Event) -> None:
        if handler := OWNER_HANDLERS.get(type(event)):
            handler(self._owners, event)
        else:
            apply_to_cluster(self._state, event)

    def _follow_up(self, to_the_end: bool) -> None:
        """Gather the follow-ups without repeats and, for `handle`, apply them all."""
        out, seen = self._out, 0
        while True:
            reviews = [events.Review(o, tuple(sorted(g))) for o, g in sorted(out.reviews.items())]
            out.reviews.clear()
            out.follow_ups = batch = list(dict.fromkeys([*out.follow_ups, *reviews]))
            if not to_the_end:
                return
            # All owners' rows are here, so an heir has nothing to fetch.
            fresh, out.follow_ups = out.actions[seen:], []
            batch += [events.Adopted(a.owner, a.group) for a in fresh if type(a) is Adopt]
            out.actions[seen:] = [each for each in fresh if type(each) is not Adopt]
            seen = len(out.actions)
            if not batch:
                return
            for event in batch:
                self._dispatch(event)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cluster) and self.rows() == other.rows()

    def __reduce__(self) -> tuple[type[Cluster], tuple[list[Row]]]:
        return Cluster, (self._all_rows(),)

    def rows(self) -> list[Row]:
        """Return every row by key, but for those in a store of `objects` that it was given."""
        return sorted(chain(self._state.all_rows(), self._owners.all_rows()), key=attrgetter("key"))

    def to_json(self) -> str:
        """Return the whole state as versioned JSON."""
        return dump_rows(self._all_rows())

    def _all_rows(self) -> list[Row]:
        if isinstance(self._owners.store, PendingWrites):
            raise InputError("this cluster's objects are in your store, so back that up instead")
        return self.rows()

    @classmethod
    def from_json(cls, text: str) -> Cluster:
        """Return the cluster that `to_json` saved, or raise `InputError`."""
        return cls(load_rows(text))

    @property
    def formed(self) -> bool:
        """Whether initial formation is over. Until then groups wait for disks that are away."""
        return self._state.settings.formed

    @property
    def topology(self) -> Topology:
        """The instances and disks as they are now. `used` leaves out what groups were given."""
        state, settings = self._state, self._state.settings
        tiers = [state.tiers[name].tier for name in sorted(state.tiers)]
        instances = [with_disks(state, state.instances[key]) for key in sorted(state.instances)]
        return Topology(tiers, instances, settings.replication_factor, settings.storage_classes)

    def owners(self) -> list[str]:
        """Return the instances that can take a `Write`: those online on the cluster's sites."""
        state = self._state
        online = (state.live[name].instance for name in state.online)
        return sorted(each.name for each in online if each.site in state.settings.sites)

    def best_owner(self, storage_class: str = "standard", site: str | None = None) -> str | None:
        """Return the online owner whose disks are furthest behind their fair share (C8).

        One that has a group with a quorum comes first. With several sites, name the write's own.
        """
        state, tier = self._state, self._state.storage_class(storage_class).tier.name
        pools = state.pools_named(site, tier)
        if len(pools) > 1:
            raise InputError(f"say which site the write is on: {', '.join(state.settings.sites)}")
        owners = state.owners_by_room(*pools[0])
        ready = (name for name in owners if has_quorum(self._owners, name, tier))
        return next(ready, owners[0] if owners else None)

    def tier(self, storage_class: str = "standard") -> Tier:
        """Return the settings that a write of this storage class would get now."""
        return self._state.storage_class(storage_class).tier

    def balancing(self) -> list[tuple[str, str]]:
        """Return each site and tier whose `Balance` is not over."""
        return sorted(self._state.balances)

    def incarnation(self, instance: str) -> int:
        """Return how many instances of this name were expelled: its incarnation, or the next."""
        live = self._state.live.get(instance)
        return live.incarnation if live else membership.next_instance(self._state, instance)

    def disk(self, instance: str, name: str) -> DiskStatus:
        """Return the latest disk with these names."""
        incarnation = max(0, membership.next_disk(self._state, instance, name).incarnation - 1)
        return disk_status(self._state, self._state.disk(DiskId(instance, name, incarnation)).id)

    def group(self, group: int) -> GroupStatus:
        """Return a group by its id, or raise `KeyError`."""
        return group_status(self._state, self._owners, self._state.groups[group])

    def groups(self, owner: str | None = None) -> list[GroupStatus]:
        """Return all groups, or one owner's, oldest first."""
        ids = self._state.groups if owner is None else self._state.groups_of(owner)
        return [self.group(group) for group in sorted(ids)]

    def current(self, owner: str, tier: str = "standard") -> GroupStatus | None:
        """Return the active group that an owner fills first (G4), unless all are paused."""
        groups = open_groups(self._owners, self._owners.owned[owner, tier])
        return self.group(groups[0][1].group.id) if groups else None

    def locate(self, id: str, site: str | None = None) -> Location:
        """Return where to read an object, best shares first. `KeyError` unless it is stored.

        Of several sites' copies it takes one that can be read, and for choice that of `site`.
        """
        if site is not None:
            self._state.pools_named(site, None)  # Raises if there is no such site.
        copies = reading.copies_of(self._owners, id)
        row = reading.best_copy(self._owners, copies, site)
        if row is None:
            reading.require_known_groups(self._owners, copies)
            raise KeyError(id)
        return reading.locate(self._owners, row)

    def objects(self, group: int) -> Iterator[str]:
        """Yield a group's stored objects that are not being repaired, as for a scrub."""
        space = self._owners.spaces.get(group)
        for condition in space.conditions if space else ():
            yield from (row.id for row in self._owners.objects_in(group, condition))

    def compactions(self, owner: str | None = None) -> Iterator[str]:
        """Yield the objects whose `Relocate` gives space back, the cheapest first (S9)."""
        return compaction.compactions(self._owners, owner)

    def repairs(self, owner: str | None = None) -> Iterator[str]:
        """Yield the objects that need `StartRepair`, least redundant first (F8)."""
        return repair.repair_queue(self._owners, owner)

    def unreadable(self, owner: str | None = None) -> list[str]:
        """Return the objects that are lost, or whose fragments are out of reach."""
        return reading.unreadable(self._owners, owner)

    def asymmetric_counts(self) -> dict[tuple[str, str], int]:
        """Return the number of asymmetric groups for each site and tier, zeros included (F5)."""
        state = self._state
        return {pool: len(state.asymmetric[pool]) for pool in state.pools_named(None, None)}

    def exposed_counts(self) -> dict[tuple[str, str], int]:
        """Return the number of groups that have passed a limit, likewise (L7)."""
        state = self._state
        stuck = ((pool, state.stuck[pool]) for pool in state.pools_named(None, None))
        return {pool: sum(bool(state.groups[each].exposed) for each in ids) for pool, ids in stuck}

    def awaited(self) -> list[tuple[str, str]]:
        """Return each owner and tier whose initial group formation is still waiting for (C6)."""
        return [] if self.formed else list(formation.awaited_owners(self._state))

    def missed_checks(self) -> list[MissedCheck]:
        """Return what keeps each unrecorded tier from making groups (T2)."""
        state = self._state
        pending = (name for name in sorted(state.tiers) if state.tiers[name].subdomains is None)
        return [check for name in pending for check in formation.tier_checks(state, name)]
