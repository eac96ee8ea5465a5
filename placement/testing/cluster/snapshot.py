"""A cluster's rows, arranged for the checkers. It shares no logic with the cluster itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from placement.groups.rows import (
    ROW_TYPES,
    DiskRow,
    EarlierTier,
    GroupRow,
    InstanceRow,
    ObjectRow,
    PendingAllocationRow,
    Row,
    SettingsRow,
    SpaceRow,
    TierRow,
)
from placement.groups.shares import DiskId
from placement.testing.terms import (
    Enclosures,
    Labels,
    Sizes,
    Where,
    enclosures,
    plain,
    site_and_domain,
    sizes_of,
)
from placement.topology.positions import Position
from placement.topology.tiers import Tier

Kind = TypeVar("Kind")
Racks = dict[tuple[Where, ...], list[DiskId]]
Condition = Literal["gone", "away", "here"]


class _Place(NamedTuple):
    host: InstanceRow
    row: DiskRow
    site: str
    domain: Labels
    disk_domain: tuple[Labels, str]
    position: Position
    condition: Condition


def _place(host: InstanceRow, row: DiskRow) -> _Place:
    (site, domain), bay = site_and_domain(host.instance), plain(row.disk.subdomain)
    position = Position(host.position.replicaset, host.position.number, bay)
    states = {row.disk.state, host.instance.state}
    gone = row.removed or states & {"failed", "expelled"}
    away = states & {"offline", "maintenance", "unreachable"}
    condition: Condition = "gone" if gone else "away" if away else "here"
    return _Place(host, row, site, domain, (domain, bay), position, condition)


def formed_with(row: TierRow, group: GroupRow) -> TierRow | EarlierTier:
    """Return what a tier's settings and limits were when a group was formed."""
    return next((each for each in row.earlier if group.id < each.until_group), row)


class Snapshot:
    """A cluster's rows, sorted by type.

    One that follows from another shares with it all that the change leaves alone: the disks'
    places, and the verdict on each group, while the settings and the topology stay as they are.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows: dict[type, dict[str, Any]] = {kind: {} for kind in ROW_TYPES}
        for row in rows:
            self._rows[type(row)][row.key] = row
        self._read(ROW_TYPES)

    def followed_by(self, rows: Iterable[Row]) -> Snapshot:
        """Return the snapshot of a later state, from all of its rows."""
        old = {key: row for of_kind in self._rows.values() for key, row in of_kind.items()}
        changes: dict[str, Row | None] = {}
        for row in rows:
            if (was := old.pop(key := row.key, None)) is not row and was != row:
                changes[key] = row
        return self.changed(changes | dict.fromkeys(old)) if changes or old else self

    def changed(self, rows: Mapping[str, Row | None]) -> Snapshot:
        """Return the snapshot after an outcome's `rows`."""
        after, copies = Snapshot.__new__(Snapshot), {}
        for key, row in rows.items():
            kind = type(row) if row else next(k for k in ROW_TYPES if key in self._rows[k])
            if kind not in copies:
                copies[kind] = dict(self._rows[kind])
            if row:
                copies[kind][key] = row
            else:
                del copies[kind][key]
        vars(after).update(vars(self), _rows={**self._rows, **copies})
        after._read(copies)
        return after

    def _read(self, kinds: Collection[type]) -> None:
        self._given: Counter[DiskId] | None = None
        self._serving: dict[tuple[str, str], Racks] = {}
        if SettingsRow in kinds:
            self.settings = next(iter(self.all(SettingsRow)), SettingsRow((), 0, ()))
            self.sound_groups: dict[int, GroupRow] = {}
        if TierRow in kinds or InstanceRow in kinds or DiskRow in kinds:
            self._read_topology()
        if GroupRow in kinds:
            self.groups = {row.id: row for row in self.all(GroupRow)}
        if SpaceRow in kinds:
            self.spaces = {row.group: row for row in self.all(SpaceRow)}
        if ObjectRow in kinds:
            self.objects: dict[str, ObjectRow] = self._rows[ObjectRow]  # By key.
            self.stored = [r for r in self.all(ObjectRow) if r.state != "writing" and not r.deleted]

    def _read_topology(self) -> None:
        self.tiers = {row.tier.name: row for row in self.all(TierRow)}
        self.sizes = {name: sizes_of(row.tier) for name, row in self.tiers.items()}
        self.instances = {(r.instance.name, r.incarnation): r for r in self.all(InstanceRow)}
        self.live = {n: r for (n, _), r in self.instances.items() if r.instance.state != "expelled"}
        self.disks = {row.id: row for row in self.all(DiskRow)}
        known: dict[DiskId, _Place] = getattr(self, "places", {})
        self.places = {}
        for disk, row in self.disks.items():
            host, place = self.instances[disk.instance, row.holder], known.get(disk)
            same = place and place.host is host and place.row is row
            self.places[disk] = place if place and same else _place(host, row)
        self.sound_groups = {}
        self._enclosures: dict[tuple[str, str], Enclosures] = {}

    def enclosures(self, site: str, tier: str) -> Enclosures:
        """Return each instance domain that ever had the tier's disks, with the racks around it."""
        if (site, tier) not in self._enclosures:
            places = self.places.values()
            domains = {p.domain for p in places if (p.site, p.row.disk.tier) == (site, tier)}
            self._enclosures[site, tier] = enclosures(domains)
        return self._enclosures[site, tier]

    def serving(self, site: str, tier: str) -> Racks:
        """Return the disks that are within reach and not draining, the roomiest of a rack first."""
        if (site, tier) not in self._serving:
            racks = self._serving[site, tier] = {}
            for disk in sorted(self.disks, key=self.free, reverse=True):
                at = self.places[disk]
                here = (at.site, at.row.disk.tier, at.condition) == (site, tier, "here")
                if here and not self.leaving(disk):
                    rack = tuple(self.enclosures(site, tier)[at.domain][:-1])
                    racks.setdefault(rack, []).append(disk)
        return self._serving[site, tier]

    def domains_at(self, site: str, position: Position) -> set[Labels]:
        """Return the domains of the instances that have held a disk position."""
        wanted = Position(position.replicaset, position.number)
        holders = (row.instance for row in self.instances.values() if row.position == wanted)
        return {domain for at, domain in map(site_and_domain, holders) if at == site}

    def all(self, kind: type[Kind]) -> Collection[Kind]:
        return self._rows[kind].values()

    def disk_domain(self, disk: DiskId) -> tuple[Labels, str]:
        return self.places[disk].disk_domain

    def condition(self, disk: DiskId) -> Condition:
        return self.places[disk].condition

    def leaving(self, disk: DiskId) -> bool:
        return self.condition(disk) == "gone" or self.disks[disk].disk.state == "draining"

    def free(self, disk: DiskId) -> int:
        """Return the bytes that a disk can still give to groups: none, once it has refused."""
        row = self.disks[disk]
        return row.disk.size - row.disk.used - self.given()[disk] if row.limit is None else 0

    def holders(self, row: ObjectRow) -> list[DiskId]:
        """Return the members that have a good fragment of an object and are not gone."""
        group = self.groups[row.group]
        shares = zip(group.members, group.serials, strict=True)
        return [d for d, s in shares if s in row.held and self.places[d].condition != "gone"]

    def spare(self, row: ObjectRow) -> int:
        """Return how many more than `k` they are."""
        return len(self.holders(row)) - self.k(row)

    def reachable(self, row: ObjectRow) -> int:
        """Return how many members have a good fragment of an object and can be read now."""
        return sum(self.condition(disk) == "here" for disk in self.holders(row))

    def tier_of(self, group: GroupRow) -> Tier:
        """Return the settings that a group was formed with."""
        return formed_with(self.tiers[group.tier], group).tier

    def is_outdated(self, group: GroupRow) -> bool:
        return isinstance(formed_with(self.tiers[group.tier], group), EarlierTier)

    def sizes_of(self, group: GroupRow) -> Sizes:
        return sizes_of(self.tier_of(group))

    def stranded(self, group: GroupRow) -> set[DiskId]:
        """Return the disks that refused extents which their group uses already (Q3)."""
        pending = (row for row in self.all(PendingAllocationRow) if row.share.group == group.id)
        return {row.share.disk for row in pending if row.refused and row.lagging}

    def k(self, row: ObjectRow) -> int:
        return self.tier_of(self.groups[row.group]).scheme.k

    def given(self) -> Counter[DiskId]:
        """Return the bytes that each disk has been asked for and has not given back."""
        if self._given is not None:
            return self._given
        given = self._given = Counter[DiskId]()
        for group in self.groups.values():
            size = group.asked.total * self.sizes_of(group).extent
            for disk in group.disks:
                given[disk] = given.get(disk, 0) + size
        for pending in self.all(PendingAllocationRow):
            extent = self.sizes_of(self.groups[pending.share.group]).extent
            given[pending.share.disk] += max(0, -pending.change) * extent
        return given
