"""What can happen. A `ClusterEvent` changes only cluster rows, an `OwnerEvent` only owner rows.

The embedder sends most of them. Those at the end of each half are the follow-ups by which the
cluster and the owners talk to each other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from attrs import Attribute, field, frozen

from placement._util.added import ADDED
from placement._util.errors import several
from placement._util.sizes import parse_size
from placement.groups.actions import Allocate, Location, Put, Release, Repair
from placement.groups.rows import ListedRow, QuarantinedBlocksRow, SpaceRow, WaitingRow
from placement.groups.shares import DiskId, Extents, Share
from placement.groups.values import Refusal
from placement.topology.instances import Pairs, sorted_pairs
from placement.topology.tiers import Tier
from placement.topology.values import Disk, DiskState, Instance, InstanceState, Topology


def _is(*kinds: type) -> Callable[[object, Attribute[Any], object], None]:
    """Return a check of a field's type. An id of another type would silently match nothing."""

    def check(event: object, attribute: Attribute[Any], value: object) -> None:
        if not isinstance(value, kinds):
            name, wanted = type(event).__name__, " or ".join(kind.__name__ for kind in kinds)
            raise TypeError(f"{name}.{attribute.name} must be {wanted}, not {value!r:.80}")

    return check


def _shares(shares: Iterable[Share]) -> tuple[Share, ...]:
    listed = tuple(shares)
    for share in listed:
        if not isinstance(share, Share):
            raise TypeError(f"expected a Share, not {share!r:.80}")
    return listed


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(several("instances' names", names))


def _plain(location: Location) -> Location:
    """A `Put` or a `Repair` serves as a location, and is stored as one."""
    if isinstance(location, Put | Repair):
        return Location(location.row, location.tier, location.shares)
    return location


@frozen
class Form:
    """Start a cluster. This fixes its sites and its replication factor."""

    topology: Topology = field(validator=_is(Topology))


@frozen
class Joined:
    """A new instance with empty disks. Each reuse of a name is the next `incarnation`."""

    instance: Instance = field(validator=_is(Instance))
    incarnation: int = 0


@frozen
class InstanceChanged:
    """An instance went `offline`, came `online`, or was `expelled`, which is final."""

    name: str
    state: InstanceState
    incarnation: int = 0


@frozen
class DiskAdded:
    """A new, empty disk. It takes the place of a failed one with its name or its subdomain."""

    instance: str
    disk: Disk = field(validator=_is(Disk))
    incarnation: int = 0


@frozen
class DiskChanged:
    """A disk has a new state; `failed` is final. `active` also forgets that it refused extents."""

    disk: DiskId = field(validator=_is(DiskId))
    state: DiskState


@frozen
class DiskRemoved:
    """A disk was taken out, with whatever it still held."""

    disk: DiskId = field(validator=_is(DiskId))


@frozen
class DiskResized:
    """A disk has another size, in bytes or as text. It cannot shrink below what it holds."""

    disk: DiskId = field(validator=_is(DiskId))
    size: int = field(converter=parse_size)


@frozen
class Relabelled:
    """Instances are in another failure domain of their site. Name all of a host's at once."""

    instances: tuple[str, ...] = field(converter=_names)
    failure_domain: Pairs = field(converter=sorted_pairs)


@frozen
class Retired:
    """An expelled instance will have no successor, so its position is no longer planned."""

    name: str
    incarnation: int = 0


@frozen
class TierChanged:
    """A tier has new settings. Groups keep the scheme and the sizes that they were formed with."""

    tier: Tier = field(validator=_is(Tier))


@frozen
class Balance:
    """Move members from the fullest disks to the emptiest: everywhere, or in a site or a tier.

    With `stop`, call off the moves that are not finished.
    """

    site: str | None = None
    tier: str | None = None
    stop: bool = False


@frozen
class HandOver:
    """Give an owner's groups, or one of them, `to` an instance or else to those with members.

    The owner stays in the cluster. `None` stands for the groups that have no owner. Only a
    follow-up has an `epoch`: it gives a group to the owner that it was opened for.
    """

    owner: str | None
    to: str | None = None
    group: int | None = None
    epoch: int | None = field(default=None, metadata=ADDED)


@frozen
class TierAdded:
    """Declare a tier, and the storage classes that pick it, before its disks are added."""

    tier: Tier = field(validator=_is(Tier))
    storage_classes: tuple[str, ...] = field(default=(), validator=_is(tuple, list))


@frozen
class RestorePlacement:
    """Move asymmetric groups back to their intended positions: all, or those that match."""

    site: str | None = None
    tier: str | None = None
    group: int | None = None


@frozen
class Done:
    """A disk has carried out the action."""

    action: Allocate | Release = field(validator=_is(Allocate, Release))


@frozen
class Refused:
    """A disk has no room for the extents."""

    action: Allocate = field(validator=_is(Allocate))


@frozen
class RetryDisk:
    """Some time has passed since a disk refused extents, so it may be asked again."""

    disk: DiskId


@frozen
class OpenGroup:
    """An owner asks for group `n` of its chain, with at least these extents.

    One that lacks the disks for a group has it `opened_for` itself in the chain of another `owner`.
    """

    owner: str
    tier: str
    n: int
    extents: Extents
    from_reserve: bool = field(default=False, metadata=ADDED)
    opened_for: str | None = field(default=None, metadata=ADDED)


@frozen
class Grow:
    """An owner asks for more extents."""

    group: int
    epoch: int
    extents: Extents
    from_reserve: bool = field(default=False, metadata=ADDED)


@frozen
class Seal:
    """An owner will never write beyond these extents."""

    group: int
    epoch: int
    extents: Extents


@frozen
class Drain:
    """An owner has no object left in a sealed group."""

    group: int
    epoch: int


@frozen
class InUse:
    """An owner has a group's first object, or its adopted rows. None older will do from now on."""

    group: int
    epoch: int


@frozen
class Switch:
    """An owner has every object's fragment on the share that is to replace a member.

    If the switch is `blocked`, it has all but those of objects that are past repair (F8).
    """

    group: int
    epoch: int
    serial: int
    blocked: bool = field(default=False, metadata=ADDED)


@frozen
class DropMove:
    """An owner has no fragment that lies only on the share of a withdrawn move."""

    group: int
    epoch: int
    serial: int


@frozen
class Write:
    """Find room for an object. `id` must never name another object; a UUID will do."""

    id: str
    size: int
    owner: str
    deadline: float = math.inf
    storage_class: str = "standard"


@frozen
class Written:
    """A `Put` is over, and nothing more will be sent. The `missed` shares lack some of it."""

    put: Put = field(validator=_is(Put))
    missed: tuple[Share, ...] = field(default=(), converter=_shares)


@frozen
class Delete:
    """Free an object's blocks, or give up its write. Only a follow-up names an `owner`."""

    id: str = field(validator=_is(str))
    owner: str | None = field(default=None, metadata=ADDED)


@frozen
class Relocate:
    """Move an object to other blocks, or to a storage class. Only a follow-up names an `owner`.

    The answer is a `Put` with a `source`. The object gets its tier's present scheme.
    """

    id: str = field(validator=_is(str))
    storage_class: str | None = None
    owner: str | None = None


@frozen
class Damaged:
    """These shares of a location gave a bad fragment, or none."""

    location: Location = field(converter=_plain, validator=_is(Location))
    shares: tuple[Share, ...] = field(converter=_shares)


@frozen
class StartRepair:
    """Ask for the `Repair` of an object, and for a `Put` on each site that lacks its copy.

    Its blocks stay its own until `Repaired`. Say `fetched` if you have its data from elsewhere,
    such as a backup, and need no fragment.
    """

    id: str = field(validator=_is(str))
    fetched: bool = False


@frozen
class Repaired:
    """A `Repair` is over, and nothing more will be sent. The `missed` targets lack some of it."""

    repair: Repair = field(validator=_is(Repair))
    missed: tuple[Share, ...] = field(default=(), converter=_shares)


@frozen
class Tick:
    """Time has passed for one owner, or for all. Send it about once a second."""

    owner: str | None = None


@frozen
class Restarted:
    """One instance's process has started again, or all have. What was in flight is lost."""

    owner: str | None = None


@frozen
class Adopted:
    """The rows that an inherited group's last owner kept for it, but for those in a store."""

    owner: str
    group: int
    rows: tuple[SpaceRow | ListedRow | QuarantinedBlocksRow, ...] = ()


@frozen
class Review:
    """The cluster has changed an owner's groups, or what it could form."""

    owner: str
    groups: tuple[int, ...] = ()


@frozen
class NoGroup:
    """The cluster cannot form a group with these extents."""

    owner: str
    tier: str
    extents: Extents
    refusal: Refusal
    from_reserve: bool = field(default=False, metadata=ADDED)


@frozen
class PassOn:
    """A write goes to `owner`, as its last one has no group with a quorum. Send the data along."""

    request: WaitingRow

    @property
    def owner(self) -> str:
        """The instance that is to take the write."""
        return self.request.owner


@frozen
class MakeCopy:
    """An object's owner asks `owner` for the copy on its site (T4)."""

    request: WaitingRow

    @property
    def owner(self) -> str:
        """The instance that is to make the copy."""
        return self.request.owner


@frozen
class Copied:
    """`holder` tells an object's owner whether it `stored` its site's copy, or is `full`."""

    owner: str
    id: str
    site: str
    holder: str
    stored: bool
    full: bool = False


ClusterEvent = (
    Form | Joined | InstanceChanged | DiskAdded | DiskChanged | DiskRemoved | TierAdded
    | RestorePlacement | Done | Refused | OpenGroup | Grow | Seal | Drain | InUse | Switch
    | DropMove | DiskResized | Relabelled | Retired | TierChanged | Balance | HandOver | RetryDisk
)  # fmt: skip
OwnerEvent = (
    Write | Written | Delete | Damaged | StartRepair | Repaired | Tick | Restarted | Adopted
    | Review | NoGroup | PassOn | Relocate | MakeCopy | Copied
)  # fmt: skip
Event = ClusterEvent | OwnerEvent
