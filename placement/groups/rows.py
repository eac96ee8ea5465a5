"""The whole state, as rows. Everything else is an index or a cache derived from them.

A row's `key` is unique among all rows. `ClusterRow` types have one writer for the whole cluster.
`OwnerRow` types are written by the instance that owns their group.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, repeat
from typing import Literal, NamedTuple, get_args

from attrs import field, frozen

from placement._util.added import ADDED
from placement.groups.shares import BlockClass, DiskId, Extents, Runs, Share
from placement.groups.values import Layout
from placement.topology.positions import Position
from placement.topology.tiers import Tier
from placement.topology.values import Disk, Instance, Pairs

GroupState = Literal["new", "active", "sealed", "draining"]
ObjectState = Literal["writing", "stored", "repairing"]
Shortage = Literal["not_enough_domains", "no_room"]
Serials = tuple[int, ...]
MOST_OWNERS_TRIED = 4
PAGE_BLOCKS = 1024


@frozen
class SettingsRow:
    """What formation fixed (T1), whether it is over, and how many groups were ever opened."""

    sites: tuple[str, ...]
    replication_factor: int
    storage_classes: Pairs
    formed: bool = False
    next_group: int = 0

    @property
    def key(self) -> str:
        return "settings"


@frozen
class EarlierTier:
    """The settings of the groups whose ids are below `until_group`, and not in an earlier entry."""

    tier: Tier
    held_to_m: tuple[str, ...]
    until_group: int


@frozen
class TierRow:
    """A tier's settings. It has no `subdomains`, and no groups, until it is recorded (T2).

    `held_to_m` has the labels that are limited to `m` members, from its first spread group on (L6).
    The log has said that those in `advised` could be limited too.
    """

    tier: Tier
    subdomains: tuple[str, ...] | None = None
    held_to_m: tuple[str, ...] | None = field(default=None, metadata=ADDED)
    advised: tuple[str, ...] = field(default=(), metadata=ADDED)
    earlier: tuple[EarlierTier, ...] = field(default=(), metadata=ADDED)

    @property
    def key(self) -> str:
        return f"tier/{self.tier.name}"


@frozen
class InstanceRow:
    """An instance, without its disks, and the position that it took when it joined.

    It is `retired` from when that position is given up until another instance takes it.
    """

    instance: Instance
    incarnation: int
    position: Position
    retired: bool = field(default=False, metadata=ADDED)

    @property
    def key(self) -> str:
        return f"instance/{self.incarnation}/{self.instance.name}"


@frozen
class DiskRow:
    """A disk of incarnation `holder` of its instance.

    `limit` is the bytes that it had given to groups when it last refused an extent.
    """

    id: DiskId
    holder: int
    disk: Disk
    removed: bool = False
    limit: int | None = None

    @property
    def key(self) -> str:
        return (
            f"disk/{self.id.incarnation}/{len(self.id.instance)}/{self.id.instance}/{self.id.name}"
        )


@frozen
class ChainRow:
    """How many groups a position's chain has had in a tier, which is its next number (C1)."""

    site: str
    tier: str
    position: Position
    length: int

    @property
    def key(self) -> str:
        names = self.site, self.tier, self.position.replicaset
        return f"chain/{len(self.site)}/{len(self.tier)}/{self.position.number}/{'/'.join(names)}"


@frozen
class StoppedRow:
    """Why an owner, or with none its whole site, gets no new group. The `cause` is logged once."""

    site: str
    tier: str
    owner: str | None
    cause: str

    @property
    def key(self) -> str:
        names = self.site, self.tier, self.owner or ""
        return f"stopped/{len(self.site)}/{len(self.tier)}/{'/'.join(names)}"


@frozen
class WeightsRow:
    """The free bytes of a pool's disks, as last recorded. The chains follow them (C8)."""

    site: str
    tier: str
    weights: tuple[tuple[DiskId, int], ...]

    @property
    def key(self) -> str:
        return f"weights/{len(self.site)}/{self.site}/{self.tier}"


@frozen
class BalanceRow:
    """A pool is being balanced (F9)."""

    site: str
    tier: str

    @property
    def key(self) -> str:
        return f"balance/{len(self.site)}/{self.site}/{self.tier}"


@frozen
class MemberMove:
    """A share that is to replace a member. It is `ready` for fragments once it has its extents.

    One that is `withdrawn` is to be dropped, as soon as no object has a fragment on it alone.
    One that is `balancing` lasts as long as its pool's `BalanceRow`. One that is `blocked` waits
    for an object that is past repair, and so may never end.
    """

    share: Share
    ready: bool = False
    withdrawn: bool = field(default=False, metadata=ADDED)
    balancing: bool = field(default=False, metadata=ADDED)
    blocked: bool = field(default=False, metadata=ADDED)


@frozen
class GroupRow:
    """A group. Fragment `i` lies on `members[i]`, in the share numbered `serials[i]`.

    Every member holds `extents` and has been `asked` for at least those. `epoch` counts changes of
    owner. `shortage` says why a member that should be replaced cannot be (F2). `exposed` has the
    labels whose limit it has passed (L7). It is `in_use` once its owner has stored an object in it.
    It goes on `without_absent` members that are away (Q3). A rebuild reads its `sources` first.
    Its `past_owners` are listed once each, the latest first. An heir is known to have `adopted` it
    in that epoch, so rows of an earlier one are stale. One that is `opened_for` another owner takes
    no write until it is handed to that one.
    """

    id: int
    site: str
    tier: str
    chain: Position
    n: int
    layout: Layout
    owner: str | None
    members: tuple[DiskId, ...]
    serials: tuple[int, ...]
    next_serial: int
    intended: tuple[Position, ...]
    off_position: tuple[int, ...]
    asked: Extents
    extents: Extents = Extents()  # noqa: RUF009
    state: GroupState = "new"
    epoch: int = 0
    moves: tuple[MemberMove, ...] = ()
    shortage: Shortage | None = None
    restoring: bool = False
    exposed: tuple[str, ...] = field(default=(), metadata=ADDED)
    in_use: bool = field(default=False, metadata=ADDED)
    without_absent: bool = field(default=False, metadata=ADDED)
    sources: tuple[int, ...] = field(default=(), metadata=ADDED)
    past_owners: tuple[str, ...] = field(default=(), metadata=ADDED)
    adopted: int = field(default=0, metadata=ADDED)
    opened_for: str | None = field(default=None, metadata=ADDED)

    @property
    def key(self) -> str:
        return f"group/{self.id}"

    @property
    def name(self) -> str:
        """What the log calls it. An heir may have another group with the same number."""
        return f"placement group {self.n} of {self.owner or self.chain} (id {self.id})"

    def share(self, fragment: int) -> Share:
        """Return one member's share."""
        return Share(self.id, self.serials[fragment], fragment, self.members[fragment])

    @property
    def disks(self) -> tuple[DiskId, ...]:
        """The disks of all its `shares`."""
        return (*self.members, *[move.share.disk for move in self.moves])

    @property
    def shares(self) -> tuple[Share, ...]:
        """The members' shares in fragment order, then those that are to replace some."""
        members = map(Share, repeat(self.id), self.serials, count(), self.members)
        return (*members, *[move.share for move in self.moves])


@frozen
class PendingAllocationRow:
    """An `Allocate` or `Release` that a disk has yet to carry out.

    The share is to end up with `extents`, which is `change` more, or fewer if that is negative.
    It is `lagging` if its group already uses extents that it lacks (Q3).
    """

    share: Share
    tier: str
    extents: Extents
    change: int
    refused: bool = False
    lagging: bool = field(default=False, metadata=ADDED)

    @property
    def key(self) -> str:
        return f"errand/{self.share.group}/{self.share.serial}"


class Condition(NamedTuple):
    """The shares with a good fragment, those with a bad one, and those that a failed repair had.

    `copied` has the sites that an original was copied to, and is `None` for such a copy.
    """

    held: Serials
    damaged: Serials
    tried: Serials | None
    copied: tuple[str, ...] | None


class Contents(NamedTuple):
    """A group's object rows in sum: their number, bytes and blocks, and how many are `busy`.

    `checksum` is of their ids. `conditions` has the number of stored objects in each.
    """

    objects: int
    size: int
    large: int
    small: int
    busy: int
    checksum: int
    conditions: tuple[tuple[Condition, int], ...]


NO_CONTENTS = Contents(0, 0, 0, 0, 0, 0, ())


@frozen
class SpaceRow:
    """How far an owner has written into a group: blocks of each class, and bytes of objects.

    It is `closed` from the moment the owner asks for the seal. Its unwritten blocks are
    quarantined until `tails_at`. `contents` and the free blocks sum up the group's `ListedRow`s, so
    that those need not be in memory; version 1 lacks them. Compaction has `refilled` it to that
    many bytes of objects.
    """

    group: int
    epoch: int
    large: int = 0
    small: int = 0
    size: int = 0
    closed: bool = False
    tails_at: float | None = None
    contents: Contents | None = field(default=None, metadata=ADDED)
    free_large: int = field(default=0, metadata=ADDED)
    free_small: int = field(default=0, metadata=ADDED)
    refilled: int = field(default=0, metadata=ADDED)

    @property
    def key(self) -> str:
        return f"space/{self.group}"

    @property
    def live(self) -> Contents:
        """Its `contents`, or none if they are not known."""
        return self.contents or NO_CONTENTS

    @property
    def conditions(self) -> list[Condition]:
        """The conditions that its stored objects are in."""
        return [condition for condition, _ in self.live.conditions]

    @property
    def usage(self) -> object:
        """What its room and waste follow from. An open group that lost no object has neither."""
        live = self.live
        if live.size == self.size and not self.closed:
            return None
        written = self.epoch, self.large, self.small, self.closed
        return written, self.free_large, self.free_small, self.refilled, live[:4]

    def holding(self, contents: Contents) -> SpaceRow:
        """Return it with other contents. Every write does this, and `evolve` is slow."""
        written = self.large, self.small, self.size, self.closed, self.tails_at
        free = self.free_large, self.free_small
        return SpaceRow(self.group, self.epoch, *written, contents, *free, self.refilled)


@frozen
class WaitingRow:
    """A write that has no blocks yet. Groups may have `failed` it, and owners `passed` it on.

    One with a `source` takes its data from there. It makes the `copy_on` another site, for the
    owner that it was `asked_by`, or else it `relocates` the source.
    """

    id: str
    owner: str
    tier: str
    size: int
    deadline: float = math.inf
    attempts: int = 0
    failed: tuple[int, ...] = ()
    passed: tuple[str, ...] = ()
    source: ObjectRow | None = field(default=None, metadata=ADDED)
    copy_on: str | None = field(default=None, metadata=ADDED)
    asked_by: str = field(default="", metadata=ADDED)

    @property
    def key(self) -> str:
        if self.source is None:
            return f"waiting/{self.id}"
        return f"waiting-{object_key(self.id, self.copy_on)}"

    @property
    def relocates(self) -> bool:
        """Whether its blocks are to take the place of its source's."""
        return self.source is not None and self.source.copy_on == self.copy_on


@frozen
class PassedRow:
    """A write as an owner passed it on. That owner keeps this `until` the deadline is past.

    An owner with a store of objects, which may never hear of the delete, sets a time to `drop_at`.
    """

    request: WaitingRow
    drop_at: float = field(default=math.inf, metadata=ADDED)

    @property
    def key(self) -> str:
        return passed_key(self.request.id, len(self.request.passed))

    @property
    def until(self) -> float:
        return min(self.drop_at, math.nextafter(self.request.deadline, math.inf))


def passed_key(id_: str, hops: int) -> str:
    return f"passed/{hops}/{id_}"


@frozen
class FailedRepair:
    """A repair is not tried again before `until`, unless a share that it lacked is within reach."""

    serials: tuple[int, ...]
    until: float


@frozen
class ObjectRow:
    """An object's blocks, the same on every member, and the serials of the shares that have it.

    `held` shares have a good fragment and `damaged` ones a bad one. `revision` tells the answer to
    the last action from a late one. A `deleted` object keeps its blocks while they may be written.

    `rewritten` pairs a share that was damaged with the revision of the repair that rewrote it.
    `undecodable` says that the last repair failed for lack of good fragments, and `abandoned` that
    a process died in a repair, whose fragments may still arrive.

    Another site's copy has that site as `copy_on`. The original lists the sites that it was
    `copied` to, and the owner that it has `asked` on each of the others (T4). While an object is
    relocated, its new blocks are a second row.
    """

    id: str
    group: int
    size: int
    large: Runs
    small: Runs
    request: WaitingRow | None
    state: ObjectState = "writing"
    revision: int = 0
    held: tuple[int, ...] = ()
    damaged: tuple[int, ...] = ()
    deleted: bool = False
    rewritten: tuple[tuple[int, int], ...] = field(default=(), metadata=ADDED)
    undecodable: FailedRepair | None = field(default=None, metadata=ADDED)
    abandoned: bool = field(default=False, metadata=ADDED)
    copy_on: str | None = field(default=None, metadata=ADDED)
    copied: tuple[str, ...] = field(default=(), metadata=ADDED)
    asked: Pairs = field(default=(), metadata=ADDED)

    @property
    def key(self) -> str:
        key = object_key(self.id, self.copy_on)
        return relocation_key(key) if self.request and self.request.relocates else key

    @property
    def condition(self) -> Condition | None:
        """What a repair must know of it, unless it is still being written or already deleted."""
        if self.state == "writing" or self.deleted:
            return None
        tried = self.undecodable.serials if self.undecodable else None
        return Condition(self.held, self.damaged, tried, None if self.copy_on else self.copied)

    @property
    def listing(self) -> str:
        """What a store indexes it by: its group, and its condition or that it is busy."""
        return listing_of(self.group, self.condition if self.state == "stored" else None)


def object_key(id_: str, copy_on: str | None) -> str:
    return f"object/{id_}" if copy_on is None else f"copy/{len(copy_on)}/{copy_on}/{id_}"


def relocation_key(key: str) -> str:
    return f"relocation/{key}"


@lru_cache(maxsize=1 << 12)
def listing_of(group: int, condition: Condition | None) -> str:
    if condition is None:
        return f"{group}/busy"
    parts = ("-" if part is None else ",".join(map(str, part)) for part in condition)
    return "/".join([str(group), *parts])


def free_listing(group: int, block_class: str) -> str:
    return f"{group}/{block_class}"


@frozen
class FreeBlocksRow:
    """Blocks that were freed and have rested. `bits` is hexadecimal, with a page's first lowest."""

    group: int
    block_class: BlockClass
    page: int
    bits: str

    @property
    def key(self) -> str:
        return f"free/{self.listing}/{self.page:09}"

    @property
    def listing(self) -> str:
        """What a store indexes it by."""
        return free_listing(self.group, self.block_class)

    def runs(self) -> Iterator[tuple[int, int]]:
        """Yield the free blocks in order, as (start, stop)."""
        bits, first = int(self.bits, 16), self.page * PAGE_BLOCKS
        while bits:
            lowest = bits & -bits
            after = (bits + lowest) & ~bits  # The carry ends at the first bit above the run.
            yield first + lowest.bit_length() - 1, first + after.bit_length() - 1
            bits &= -after


@frozen
class QuarantinedBlocksRow:
    """Freed blocks that may not be written again before `until`, which may be never (S6)."""

    group: int
    large: Runs
    small: Runs
    until: float

    @property
    def key(self) -> str:
        first = f"large/{self.large[0][0]}" if self.large else f"small/{self.small[0][0]}"
        return f"resting/{self.group}/{first}"


@frozen
class RestartRow:
    """When an owner last restarted, which quarantines its unwritten blocks (S6)."""

    owner: str
    at: float

    @property
    def key(self) -> str:
        return f"restart/{self.owner}"


@frozen
class PauseRow:
    """An owner waits `until` then to try again what had no room.

    That is a `disk`, a `peer` with objects of `size` up, or the compaction of a `tier`.
    """

    owner: str
    until: float
    disk: DiskId | None = None
    peer: str | None = None
    size: int = 0
    tier: str | None = None

    @property
    def key(self) -> str:
        what = f"peer/{self.peer}" if self.peer else f"tier/{self.tier}"
        what = f"disk/{self.disk.incarnation}/{self.disk.name}" if self.disk else what
        return f"pause/{len(self.owner)}/{self.owner}/{what}"


ClusterRow = (
    SettingsRow
    | TierRow
    | InstanceRow
    | DiskRow
    | ChainRow
    | StoppedRow
    | WeightsRow
    | BalanceRow
    | GroupRow
    | PendingAllocationRow
)
ListedRow = ObjectRow | FreeBlocksRow  # These grow with the objects, so an `ObjectStore` has them.
OwnerRow = (
    SpaceRow | WaitingRow | PassedRow | ListedRow | QuarantinedBlocksRow | RestartRow | PauseRow
)
Row = ClusterRow | OwnerRow
ROW_TYPES: tuple[type[Row], ...] = get_args(Row)
