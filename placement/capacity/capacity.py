"""How much fits, and where the rest of the raw space goes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property

from attrs import evolve, field, frozen

from placement._util.errors import require_kind
from placement.capacity._simulation.bound import CapacityBound
from placement.capacity._simulation.damage import assess, conditions_in
from placement.capacity._simulation.domains import Names, listed
from placement.capacity._simulation.fill import FillSimulation
from placement.capacity._simulation.groups import (
    LEAVING,
    PlacedGroups,
    placed_groups,
    require_share,
    returned,
    stored_groups,
    with_limits,
)
from placement.capacity._simulation.packing import (
    WHOLE_STRIPES,
    Mix,
    ObjectSize,
    Packing,
    object_bytes,
    packing,
    parse_mix,
)
from placement.capacity._simulation.progress import Progress, part
from placement.capacity._simulation.rebuild import RepairSimulation
from placement.capacity._simulation.reserve import (
    Domains,
    every_loss,
    failed,
    reserved_domains,
    ruled_out_from,
    suspects,
)
from placement.capacity._simulation.stranding import Stranding, strandings
from placement.groups.planning.pool import DiskSlot, Pool, pools
from placement.groups.values import Layout, Member, Refusal
from placement.topology.tiers import Scheme
from placement.topology.values import Topology


@frozen
class Space:
    """Bytes of objects in one tier on one site: those stored, and those that still fit."""

    total_bytes: int = field(init=False)
    used_bytes: int
    remaining_bytes: int

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "total_bytes", self.used_bytes + self.remaining_bytes)


@frozen
class DiskSpace:
    """One disk when nothing more fits. `written_bytes` comes on top of the topology's `used`."""

    disk: Member
    size: int
    used_bytes: int
    written_bytes: int
    stranded_bytes: int
    idle_bytes: int


@frozen
class LimitCost:
    """A limit of `most` members under one value of a label, and the bytes that lifting it adds."""

    label: str
    most: int
    cost_bytes: int


@frozen
class TierCapacity:
    """One tier on one site, filled until no group can be formed.

    `usable_bytes` is `space.remaining_bytes`. `raw_bytes` is the sum of that and of `parity_bytes`,
    `overhead_bytes` (block headers, the tails of extents, each disk's last extents, and the
    margin), `stranded_bytes`, `idle_bytes` (free on disks that are out of service or in reserve),
    `repair_reserve_bytes`, `headroom_bytes` (above the fill limit), `rebuilt_bytes` (for the data
    of disks that are failed, draining or in reserve) and `used_bytes` (the disks' `used`).

    The simulation stored `margin_bytes` more, which another order of writes may not manage.
    No placement under the same domain rules and overheads adds more than `bound_bytes`. If any
    groups are `stuck`, the data that must be rebuilt does not fit under the fill limit.
    """

    site: str
    tier: str
    scheme: Scheme
    layout: Layout
    space: Space
    groups: int
    raw_bytes: int
    usable_bytes: int
    margin_bytes: int
    bound_bytes: int
    parity_bytes: int
    overhead_bytes: int
    stranded_bytes: int
    idle_bytes: int
    repair_reserve_bytes: int
    headroom_bytes: int
    rebuilt_bytes: int
    used_bytes: int
    stuck: int
    reserved: tuple[str, ...]
    limits: tuple[LimitCost, ...]
    strandings: tuple[Stranding, ...]
    disks: tuple[DiskSpace, ...]


@frozen
class Capacity:
    """Every tier on every site, and the refusals of owners that get no group at all.

    `object_sizes` has each size's share of the objects. It is empty for objects of whole stripes.
    """

    tiers: tuple[TierCapacity, ...]
    refusals: tuple[Refusal, ...]
    max_fill: float = 1.0
    object_sizes: Mix = ()


def capacity(
    topology: Topology,
    reserve: Names = (),
    *,
    max_fill: float = 1.0,
    object_size: ObjectSize = None,
    progress: Progress | None = None,
) -> Capacity:
    """Run every chain until there is no room, and account for all the raw space.

    `reserve` names domains whose loss must leave room for everything, such as `rack=r1`. A bare
    kind, such as `host`, takes in each tier and site the one whose loss leaves least; name it
    twice to reserve two. No disk is filled past `max_fill`. `object_size` is one size, or sizes
    with their shares of the objects, as in `{"64KiB": 0.9, "16MiB": 0.1}`.
    """
    require_kind("the topology", topology, Topology)
    require_share("max_fill", max_fill)
    mix, names, all_pools = parse_mix(object_size), listed(reserve), pools(topology)
    filled = [
        filled_pool(topology, pool, names, max_fill, mix, part(progress, index, len(all_pools)))
        for index, pool in enumerate(all_pools)
    ]
    refusals = tuple(refusal for each in filled for refusal in each.refusals)
    return Capacity(tuple(map(tier_capacity, filled)), refusals, float(max_fill), mix)


@frozen
class FilledPool:
    """A simulation that has run to the end, after the repairs that were due in `topology`.

    Those left groups `stuck`, and lost `lost_bytes` of objects.
    """

    topology: Topology
    simulation: FillSimulation
    packing: Packing = WHOLE_STRIPES
    stuck: int = 0
    lost_bytes: int = 0
    reserved: tuple[str, ...] = ()

    @cached_property
    def remaining_bytes(self) -> int:
        if self.stuck and self.simulation.pool.layout == "spread":
            return 0  # Repairs come first, and they can use any of the pool's disks.
        copied_back = self.lost_bytes if len(self.topology.sites) > 1 else 0  # T4
        return max(0, self.simulation.usable_bytes(self.packing) - copied_back)

    @property
    def refusals(self) -> list[Refusal]:
        """With a reserve, an owner that has no disk in service is part of the question."""
        found = self.simulation.refusals
        of_site = [each for each in found if each.owner is None]
        return of_site if self.reserved and of_site else found

    @property
    def space(self) -> Space:
        pool = self.simulation.pool
        used = object_bytes(pool.tier, sum(pool.used) * self.packing.density)
        return Space(used, self.remaining_bytes)


def filled_pool(
    topology: Topology,
    pool: Pool,
    reserve: Names = (),
    max_fill: float = 1,
    mix: Mix = (),
    progress: Progress | None = None,
    *,
    coarse: bool = False,
) -> FilledPool:
    """Fail the costliest reserve, rebuild what lies on failed and draining disks, and fill up."""
    packed, (reserved, kinds) = packing(pool.tier, mix), reserved_domains(topology, pool, reserve)
    stored, intact = cache(lambda: stored_in(topology, pool)), cache(lambda: without(()))

    def without(lost: Domains, progress: Progress | None = None) -> FilledPool:
        after, names = failed(topology, lost), tuple(each.name for each in lost)
        rest = Pool(after, pool.site, pool.tier) if lost else pool
        used, stuck, lost_bytes = repaired(stored, after, rest, max_fill)
        simulation = FillSimulation(rest, used, max_fill, coarse=coarse).run(progress=progress)
        filled = FilledPool(after, simulation, packed, stuck, lost_bytes, names)
        if lost and simulation.chooser.limits_now != simulation.chooser.limits:
            # Limits give way once a rack is lost (L7), but the data is written while they hold.
            return min(filled, evolve(intact(), reserved=names), key=_costliest_first)
        return filled

    if losses := every_loss(pool, kinds):
        steps = (part(progress, index, len(losses)) for index in range(len(losses)))
        return min(map(without, (reserved + each for each in losses), steps), key=_costliest_first)
    for index, domains in enumerate(kinds):
        rest = Pool(failed(topology, reserved), pool.site, pool.tier) if reserved else pool
        (_, chosen), *others = suspects(rest, [d for d in domains if d not in reserved], max_fill)
        worst = without((*reserved, chosen), part(progress, index, len(kinds)))
        for least, domain in others:
            if worst.remaining_bytes and least < ruled_out_from(worst.simulation):
                tried = without((*reserved, domain))
                if tried.remaining_bytes < worst.remaining_bytes:
                    worst, chosen = tried, domain
        reserved += (chosen,)
    return worst


def _costliest_first(filled: FilledPool) -> tuple[int, int]:
    return filled.remaining_bytes, -filled.stuck


def stored_in(topology: Topology, pool: Pool) -> PlacedGroups | None:
    """Return the groups that the disks' `used` stands for, if there are any."""
    stored, _ = stored_groups(topology, pool)
    return placed_groups(FillSimulation(pool), stored, 0) if stored else None


def repaired(
    stored: Callable[[], PlacedGroups | None], after: Topology, rest: Pool, max_fill: float
) -> tuple[list[int], int, int]:
    """Repair groups into `rest`. Return its slots' bytes, the stuck groups and the lost bytes."""
    if not (placed := _has_data_to_move(rest) and stored()):
        return rest.used, 0, 0
    conditions = conditions_in(placed, after)
    repairs = RepairSimulation(placed, rest, conditions, max_fill).run()
    return repairs.used, repairs.rebuild.stuck, assess(placed, conditions).lost_bytes


def filled_as_it_lies(topology: Topology, simulation: FillSimulation) -> FilledPool:
    """Return `filled_pool`, from a simulation of `place_in_cluster` if that will do."""
    pool = simulation.pool
    if returned(topology) is topology and not _has_data_to_move(pool):
        return FilledPool(topology, simulation.run())
    return filled_pool(topology, Pool(topology, pool.site, pool.tier), (), simulation.max_fill)


def _has_data_to_move(pool: Pool) -> bool:
    return any(slot.disk.used and slot.disk.state in LEAVING for slot in pool.slots)


def tier_capacity(filled: FilledPool) -> TierCapacity:
    simulation, space = filled.simulation, filled.space
    pool, tier, usable = simulation.pool, simulation.pool.tier, space.remaining_bytes
    disks = [_disk_space(simulation, slot) for slot in pool.present]
    reserve = headroom = rebuilt = 0
    for slot, disk in zip(pool.present, disks, strict=True):
        index = slot.index
        rebuilt += max(0, simulation.used[index] - disk.used_bytes)
        if not disk.idle_bytes:
            withheld = disk.size - max(simulation.used[index], disk.used_bytes)
            withheld -= simulation.room[index]
            reserve += min(withheld, simulation.reserved[index])
            headroom += max(0, withheld - simulation.reserved[index])
    raw, used = sum(disk.size for disk in disks), sum(disk.used_bytes for disk in disks)
    stranded, idle = sum(d.stranded_bytes for d in disks), sum(d.idle_bytes for d in disks)
    parity, stranding = usable * tier.scheme.m // tier.scheme.k, tuple(strandings(simulation))
    named = usable + parity + stranded + idle + reserve + headroom + rebuilt + used
    return TierCapacity(
        site=pool.site,
        tier=tier.name,
        scheme=tier.scheme,
        layout=pool.layout,
        space=space,
        groups=simulation.by_extents.total(),
        raw_bytes=raw,
        usable_bytes=usable,
        margin_bytes=simulation.margin_bytes(filled.packing),
        bound_bytes=int(simulation.bound.stripes * tier.stripe_size * filled.packing.density),
        parity_bytes=parity,
        overhead_bytes=raw - named,
        stranded_bytes=stranded,
        idle_bytes=idle,
        repair_reserve_bytes=reserve,
        headroom_bytes=headroom,
        rebuilt_bytes=rebuilt,
        used_bytes=used,
        stuck=filled.stuck,
        reserved=filled.reserved,
        limits=tuple(_limit_costs(filled, usable, stranding)),
        strandings=stranding,
        disks=tuple(disks),
    )


def _disk_space(simulation: FillSimulation, slot: DiskSlot) -> DiskSpace:
    chooser, disk = simulation.chooser, slot.disk
    why, rebuilt = chooser.why_unavailable(slot), max(0, simulation.used[slot.index] - disk.used)
    return DiskSpace(
        disk=slot.member,
        size=disk.size,
        used_bytes=disk.used,
        written_bytes=rebuilt + simulation.written_on(slot),
        stranded_bytes=chooser.free(slot) if why is None else 0,
        idle_bytes=0 if why in (None, "position_full") else disk.size - disk.used,
    )


def _limit_costs(
    filled: FilledPool, usable: int, stranding: Sequence[Stranding]
) -> Iterator[LimitCost]:
    """Fill the pool again with each limit lifted in turn, unless the bound shows no gain."""
    simulation, bound = filled.simulation, filled.simulation.bound
    pool, limits = simulation.pool, simulation.chooser.limits_now
    width, innermost = pool.tier.scheme.width, len(limits) - 1
    if pool.layout != "spread" or simulation.chooser.refusal:
        return
    capped = bound.slices < sum(bound.extents) // width
    for level, most in enumerate(limits):
        if most == width:
            continue
        lifted, cost = (*limits[:level], width, *limits[level + 1 :]), 0
        by_rounds = level == innermost and any(each.by_rounds for each in stranding)
        if by_rounds or (
            capped and CapacityBound(pool, lifted, bound.extents).slices > bound.slices
        ):
            tier = with_limits(pool, dict(enumerate(lifted[:-1])) | {level: width})
            freer = Pool(filled.topology, pool.site, tier)
            again = FillSimulation(freer, simulation.used, simulation.max_fill).run()
            cost = max(0, evolve(filled, simulation=again).remaining_bytes - usable)
        yield LimitCost(pool.levels[level][-1], most, cost)
