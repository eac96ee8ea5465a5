"""A cluster's rows, arranged for the checkers. It shares no logic with the cluster itself."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar

from placement.groups.life.rows import (
    DiskRow,
    ErrandRow,
    GroupRow,
    InstanceRow,
    ObjectRow,
    Row,
    SettingsRow,
    SpaceRow,
    TierRow,
)
from placement.groups.life.values import DiskId
from placement.topology.positions import Position
from placement.topology.values import Pairs

Kind = TypeVar("Kind")


class _Place(NamedTuple):
    host: InstanceRow
    site: str
    disk_domain: tuple[Pairs, str]
    position: Position
    condition: Literal["gone", "away", "here"]


@lru_cache(maxsize=1 << 12)
def _place(host: InstanceRow, row: DiskRow) -> _Place:
    instance, states = host.instance, {row.disk.state, host.instance.state}
    position = Position(host.position.replicaset, host.position.number, row.disk.bay)
    place = _Place(host, instance.site, (instance.domain, row.disk.bay), position, "here")
    if row.removed or states & {"failed", "expelled"}:
        return place._replace(condition="gone")
    away = states & {"offline", "maintenance", "unreachable"}
    return place._replace(condition="away") if away else place


class Snapshot:
    """A cluster's rows, sorted by type.

    While the settings, tiers, instances and disks stay as they were in an `earlier` snapshot, so do
    the disks' places, and the verdict on each group whose own row is the same.
    """

    def __init__(self, rows: Iterable[Row], earlier: Snapshot | None = None) -> None:
        self._rows: defaultdict[type, list[Any]] = defaultdict(list)
        for row in rows:
            self._rows[type(row)].append(row)
        self._frame = [self._rows[kind] for kind in (SettingsRow, TierRow, InstanceRow, DiskRow)]
        if earlier and earlier._frame == self._frame:
            vars(self).update(vars(earlier), _rows=self._rows)
        else:
            self._read_frame()
        self.groups = {row.id: row for row in self.all(GroupRow)}
        self.spaces = {row.group: row for row in self.all(SpaceRow)}
        self.objects = {row.id: row for row in self.all(ObjectRow)}
        self.stored = [r for r in self.objects.values() if r.state != "writing" and not r.deleted]

    def _read_frame(self) -> None:
        self.settings = next(iter(self.all(SettingsRow)), SettingsRow((), 0, ()))
        self.tiers = {row.tier.name: row for row in self.all(TierRow)}
        self.instances = {(r.instance.name, r.incarnation): r for r in self.all(InstanceRow)}
        self.live = {n: r for (n, _), r in self.instances.items() if r.instance.state != "expelled"}
        self.disks = {row.id: row for row in self.all(DiskRow)}
        self.places = {
            disk: _place(self.instances[disk.instance, row.holder], row)
            for disk, row in self.disks.items()
        }
        self.sound_groups: dict[int, GroupRow] = {}

    def all(self, kind: type[Kind]) -> list[Kind]:
        return self._rows[kind]

    def host(self, disk: DiskId) -> InstanceRow:
        return self.places[disk].host

    def disk_domain(self, disk: DiskId) -> tuple[Pairs, str]:
        return self.places[disk].disk_domain

    def condition(self, disk: DiskId) -> Literal["gone", "away", "here"]:
        return self.places[disk].condition

    def leaving(self, disk: DiskId) -> bool:
        return self.condition(disk) == "gone" or self.disks[disk].disk.state == "draining"

    def holders(self, row: ObjectRow) -> list[DiskId]:
        """Return the members that have a good fragment of an object and are not gone."""
        group = self.groups[row.group]
        shares = zip(group.members, group.serials, strict=True)
        return [d for d, s in shares if s in row.held and self.places[d].condition != "gone"]

    def k(self, row: ObjectRow) -> int:
        return self.tiers[self.groups[row.group].tier].tier.scheme.k

    def given(self) -> Counter[DiskId]:
        """Return the bytes that each disk has been asked for and has not given back."""
        given: Counter[DiskId] = Counter()
        for group in self.groups.values():
            size = group.asked.total * self.tiers[group.tier].tier.extent_bytes
            for disk in (*group.members, *[move.share.disk for move in group.moves]):
                given[disk] = given.get(disk, 0) + size
        for errand in self.all(ErrandRow):
            extent = self.tiers[errand.tier].tier.extent_bytes
            given[errand.share.disk] += max(0, -errand.change) * extent
        return given
