"""What an owner may read of the cluster. Nothing here changes a row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Literal, Protocol

from attrs import define

from placement.groups.actions import Allocate, Release
from placement.groups.blocks import Geometry
from placement.groups.rows import GroupRow, InstanceRow
from placement.groups.shares import DiskId, Extents, Share

# A draining disk still serves its groups. One that is away will be back with its data.
Health = Literal["up", "draining", "away", "lost"]
WITHIN_REACH = "up", "draining"


@define
class Availability:
    """The `shares` of a group that can be written now, and those that are `readable`.

    That many `members` would count towards a write (Q1). `away` says that the group cannot grow
    until a disk returns.
    """

    group: GroupRow
    shares: tuple[Share, ...]
    readable: tuple[Share, ...]
    members: int
    quorum: bool
    away: bool


def counted_shares(group: GroupRow, serials: set[int]) -> tuple[tuple[int, ...], int]:
    """Return which of the shares that took a write count, and how many members that is (Q1).

    A member counts only along with the share that is replacing it, or the switch could take an
    acknowledged fragment away.
    """
    behind = (m.share for m in group.moves if m.ready and m.share.serial not in serials)
    counted = serials.difference(group.serials[share.fragment] for share in behind)
    members = len(counted.intersection(group.serials))
    whole = members == len(counted) == len(group.serials)
    return group.serials if whole else tuple(sorted(counted)), members


class ClusterView(Protocol):
    """The cluster's state, read-only. `ClusterState` documents each member."""

    @property
    def geometry(self) -> Mapping[str, Geometry]: ...
    @property
    def sites(self) -> Sequence[str]: ...
    @property
    def next_group(self) -> int: ...
    @property
    def instances(self) -> Mapping[tuple[str, int], InstanceRow]: ...
    @property
    def live(self) -> Mapping[str, InstanceRow]: ...
    @property
    def online(self) -> Set[str]: ...
    @property
    def groups(self) -> Mapping[int, GroupRow]: ...
    @property
    def health(self) -> Callable[[DiskId], Health]: ...
    def groups_of(self, owner: str | None) -> Set[int]: ...
    def sizes(self, group: GroupRow) -> Geometry: ...
    def availability(self, group: GroupRow) -> Availability: ...
    def storage_class(self, name: str) -> Geometry: ...
    def recorded_tiers(self, owner: InstanceRow) -> Set[str]: ...
    def chain_length(self, owner: InstanceRow, tier: str) -> int: ...
    def forming_group(self, owner: InstanceRow, tier: str) -> GroupRow | None: ...
    def was_refused(self, group: GroupRow) -> bool: ...
    def can_give(self, group: GroupRow, extents: Extents, from_reserve: bool = False) -> bool: ...
    def is_stopped(self, owner: InstanceRow, tier: str) -> bool: ...
    def refusing_disks(self, owner: InstanceRow) -> Sequence[DiskId]: ...
    def owners_by_room(self, site: str, tier: str) -> Sequence[str]: ...
    def has_disks_for(self, owner: InstanceRow, tier: str) -> bool: ...
    def has_room_for_group(self, owner: InstanceRow, tier: str, extents: Extents) -> bool: ...
    def opened_for(self, owner: str, tier: str) -> bool: ...
    def is_ahead(self, owner: InstanceRow, tier: str) -> bool: ...
    def unanswered(self, owner: InstanceRow) -> Iterable[Allocate | Release]: ...
