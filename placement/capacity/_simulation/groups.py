"""The groups that a partly filled cluster holds, as arrays that failures can be applied to."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cache, cached_property

import numpy as np
from attrs import define, evolve, frozen
from numpy.typing import NDArray

from placement._util.errors import InputError
from placement.capacity._simulation.bound import CapacityBound
from placement.capacity._simulation.fill import FillSimulation
from placement.capacity._simulation.packing import stripes_in, unwritable_extents
from placement.capacity._simulation.progress import Progress, part
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.limits import Limits
from placement.groups.planning.pool import Pool, pools
from placement.groups.values import Member, Refusal
from placement.topology.tiers import Tier
from placement.topology.values import Disk, Instance, Topology

DEFAULT_FILL = 0.7
# Shares of the `used` that could be in groups. Limits are taken to hold if they explain the first,
# and groups to be spread wider than the limits demand if that still explains the second.
WITHIN_LIMITS, SPREAD_WIDER = 0.98, 0.998
# With few members on a disk, full groups leave much of `used` over. A real cluster's are then part
# full, so smaller ones are formed until they hold this share of what groups could.
GROUPED, FEW_MEMBERS = 0.98, 32
# The share of a tier by which the last round of groups may pass the fill that was asked for.
MOST_OVERFILL = 0.02
AWAY = ("maintenance", "unreachable")
LEAVING = ("failed", "draining")
Indexes = NDArray[np.intp]
Numbers = NDArray[np.int64]


@frozen
class Holding:
    """The data that an answer takes one tier on one site to hold.

    Of the disks' `used`, `grouped_bytes` are members of groups, and no groups could have left the
    rest. It can lie as it does only if groups pass the limits of the `exposed` labels.
    If `fill` is set, more groups were added until the tier held that share of its total.
    """

    site: str
    tier: str
    fill: float | None
    grouped_bytes: int
    ungrouped_bytes: int
    exposed: tuple[str, ...]


class MemberTable:
    """Rows of disk numbers, and for each disk the rows that hold it."""

    def __init__(self, rows: NDArray[np.int32], disks: int) -> None:
        self.rows = rows
        self.disks = disks
        self.degrees = np.bincount(rows.ravel(), minlength=disks)

    @cached_property
    def _rows_by_disk(self) -> list[NDArray[np.int32]]:
        flat = self.rows.ravel().astype(np.min_scalar_type(self.disks))  # Short numbers sort fast.
        rows = np.asarray(np.argsort(flat, kind="stable") // self.rows.shape[1], np.int32)
        return np.split(rows, np.cumsum(self.degrees)[:-1])

    @cached_property
    def bits(self) -> NDArray[np.uint64]:
        """For each disk, one bit for each row, which is set if the row holds the disk."""
        word, bit = np.divmod(np.arange(len(self.rows), dtype=np.uint64)[:, None], np.uint64(64))
        bits = np.zeros((self.disks, len(self.rows) // 64 + 1), np.uint64)
        np.bitwise_or.at(bits, (self.rows, word), np.uint64(1) << bit)
        return bits

    def rows_of(self, disks: Indexes) -> NDArray[np.int32]:
        """Return the rows of the first disk, then those of the second, and so on."""
        return np.concatenate(
            [self.rows[:0, 0], *map(self._rows_by_disk.__getitem__, disks.tolist())]
        )


@define(eq=False, slots=False)
class PlacedGroups:
    """One pool's groups. Row `i` of `table` stands for `counts[i]` groups on the same disks."""

    pool: Pool
    holding: Holding
    used: list[int]  # The bytes in use on each disk, in groups or not.
    table: MemberTable
    counts: Numbers
    stripes: Numbers
    extents: Numbers
    refusals: list[Refusal]
    batch_size: int  # How many groups of a row are repaired in one step.
    uncounted_sets: int  # The most sets of `m + 1` disks that batches leave out of `table`.

    @property
    def tier(self) -> Tier:
        return self.pool.tier

    @cached_property
    def pool_disks(self) -> list[Member | None]:
        """The disks by slot, with `None` where an instance was expelled."""
        return [None if slot.parent.vacant else slot.member for slot in self.pool.slots]

    @property
    def groups(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def groups_and_stripes(self) -> NDArray[np.float64]:
        """Each row's totals. Floats hold them exactly, and are multiplied much faster."""
        return np.column_stack([self.counts, self.counts * self.stripes]).astype(np.float64)

    @property
    def stored_bytes(self) -> int:
        return int(self.counts @ self.stripes) * self.tier.stripe_size

    @property
    def fragment_bytes(self) -> int:
        """The payload that one stripe puts on each member."""
        return -(-self.tier.stripe_size // self.tier.scheme.k)

    def per_disk(self, per_group: Numbers) -> Numbers:
        """Sum a quantity over the groups of each disk."""
        weights = np.repeat(self.counts * per_group, self.tier.scheme.width)
        return np.bincount(self.table.rows.ravel(), weights, self.table.disks).astype(np.int64)


@frozen
class PlacedCluster:
    """A topology, the groups of each of its pools, and why owners would get no new one today."""

    topology: Topology
    max_fill: float
    pools: list[PlacedGroups]
    refusals: tuple[Refusal, ...]

    @property
    def holdings(self) -> tuple[Holding, ...]:
        return tuple(placed.holding for placed in self.pools)


def place_in_cluster(
    topology: Topology, fill: float | None, max_fill: float, progress: Progress | None
) -> tuple[PlacedCluster, list[FillSimulation]]:
    """Return the groups of every pool, and its simulation with all that is away back in service."""
    require_share("max_fill", max_fill)
    back = returned(topology)
    simulations = today = [FillSimulation(pool, None, max_fill) for pool in pools(back)]
    if back is not topology:
        today = [FillSimulation(pool, None, max_fill) for pool in pools(topology)]
    placed = [
        place_in_pool(topology, simulation, fill, part(progress, index, len(simulations)))
        for index, simulation in enumerate(simulations)
    ]
    refusals = tuple(refusal for each in today for refusal in each.refusals)
    return PlacedCluster(topology, max_fill, placed, refusals), simulations


def place_in_pool(
    topology: Topology, simulation: FillSimulation, fill: float | None, progress: Progress | None
) -> PlacedGroups:
    """Return the groups that the disks' `used` stands for, and more of `simulation` up to `fill`.

    If there are none of the former, `fill` is 70% by default.
    """
    if fill is not None:
        require_share("fill", fill)
    pool, used = simulation.pool, sum(simulation.used)
    stored, exposed = stored_groups(topology, pool, progress) if used else ([], ())
    if fill is None and not stored:
        fill = DEFAULT_FILL
    goal = simulation.run(progress=progress).written_at(fill, used) if fill else 0
    return placed_groups(simulation, stored, goal, fill if goal > 0 else None, exposed)


def require_share(name: str, share: float) -> None:
    if not (isinstance(share, int | float) and 0 < share <= 1):
        raise InputError(f"{name} must be a share above 0 and at most 1, like 0.7, not {share!r}")


def stored_groups(
    topology: Topology, pool: Pool, progress: Progress | None = None
) -> tuple[list[FillSimulation], tuple[str, ...]]:
    """Run the chains with each disk's `used` as its only room, whatever its state is now.

    Return the simulation if it formed any group, and the labels whose limits it had to pass.
    """
    tier, limits = pool.tier, Chooser(pool).limits
    extent = tier.extent_bytes
    extents = [each // extent for each in pool.used]
    raised = limits
    if pool.layout == "spread" and pool.domains:
        raised = _limits_for(pool, limits, extents)
        tier = with_limits(pool, dict(enumerate(raised)))
    tier = evolve(tier, repair_reserve=0, spare_extents=0)
    spare = unwritable_extents(tier) * extent
    others = [max(0, slot.disk.size - slot.disk.used - spare) for slot in pool.slots]
    serving = returned(topology, AWAY + LEAVING)
    while True:
        simulation = FillSimulation(Pool(serving, pool.site, tier), others).run(progress=progress)
        possible = simulation.bound.slices * extent * tier.scheme.width
        few = possible < FEW_MEMBERS * tier.member_bytes * sum(map(bool, extents))
        if not few or simulation.written >= GROUPED * possible or tier.member_bytes == extent:
            break
        tier = evolve(tier, pg_size_max=tier.pg_size_max // 2)
    if not simulation.written:
        return [], ()
    passed = (pool.levels[i][-1] for i, limit in enumerate(limits) if raised[i] > limit)
    return [simulation], tuple(passed)


def _limits_for(pool: Pool, limits: Limits, extents: Sequence[int]) -> Limits:
    """Return the tightest limits under which groups can have so many extents on each disk."""

    @cache
    def slices(limits: Limits) -> int:
        return CapacityBound(pool, limits, extents).slices

    # A domain's own limit has held in every release. Those of racks and rooms have not.
    steps = range(pool.tier.scheme.width + 1)
    raised = [(*(max(step, each) for each in limits[:-1]), limits[-1]) for step in steps]
    found = next(each for each in raised if slices(each) >= WITHIN_LIMITS * slices(raised[-1]))
    least = SPREAD_WIDER * slices(found)
    for level in range(len(found)):
        lowered = [(*found[:level], step, *found[level + 1 :]) for step in steps[1:]]
        found = next(each for each in lowered if slices(each) >= least)
    return found


def with_limits(pool: Pool, by_level: Mapping[int, int]) -> Tier:
    """Return the pool's tier with `max_members` set for the labels of some levels."""
    named = {label: most for level, most in by_level.items() for label in pool.levels[level]}
    return evolve(pool.tier, max_members=dict(pool.tier.max_members) | named)


def returned(topology: Topology, states: Sequence[str] = AWAY, *, empty: bool = False) -> Topology:
    """Make instances online and disks in those states active. With `empty`, drop `used` too."""

    def disk_returned(disk: Disk) -> Disk:
        if disk.state in states:
            disk = evolve(disk, state="active")
        return evolve(disk, used=0) if empty and disk.used else disk

    def instance_returned(instance: Instance) -> Instance:
        state = "online" if instance.state == "offline" else instance.state
        disks = tuple(map(disk_returned, instance.disks))
        same = (state, disks) == (instance.state, instance.disks)
        return instance if same else evolve(instance, state=state, disks=disks)

    instances = tuple(map(instance_returned, topology.instances))
    return topology if instances == topology.instances else evolve(topology, instances=instances)


def with_used(topology: Topology, pool: Pool, used: Sequence[int]) -> Topology:
    """Give a pool's disks the `used` of their slots, and none to those that repairs have left."""
    of_disk = {s.member: used[s.index] * (s.disk.state not in LEAVING) for s in pool.present}

    def changed(each: Instance) -> Instance:
        disks = [evolve(d, used=of_disk.get(Member(each.name, d.name), d.used)) for d in each.disks]
        return evolve(each, disks=disks)

    return evolve(topology, instances=list(map(changed, topology.instances)))


def placed_groups(
    simulation: FillSimulation,
    stored: Sequence[FillSimulation],
    goal: float,
    fill: float | None = None,
    exposed: tuple[str, ...] = (),
) -> PlacedGroups:
    """Join the `stored_groups` of a pool, and the first `goal` bytes of its simulation."""
    pool, used = simulation.pool, list(simulation.used)
    tier, width = pool.tier, pool.tier.scheme.width
    parts = [*((each, math.inf) for each in stored), (simulation, goal)]
    batches = [each.groups(until) for each, until in parts]
    grouped = sum(each.written for each in stored)
    holding = Holding(pool.site, tier.name, fill, grouped, sum(used) - grouped, exposed)
    if goal > 0:
        last = batches[-1]
        added = (
            int(last[:, width].astype(np.int64) @ last[:, width + 1]) * width * tier.extent_bytes
        )
        if added - goal > MOST_OVERFILL * simulation.written:
            # On small disks one round is much of the tier, so the groups are only part full.
            ends = np.rint(np.cumsum(last[:, width]) * (goal / added))
            last[:, width] = np.maximum(1, np.diff(ends, prepend=0))
        weights = np.repeat(last[:, width].astype(np.int64) * last[:, width + 1], width)
        more = np.bincount(last[:, :width].ravel(), weights, len(used)).tolist()
        used = [old + int(new) * tier.extent_bytes for old, new in zip(used, more, strict=True)]
    joined = np.vstack(batches)
    extents, counts = joined[:, width:].T.astype(np.int64)
    return PlacedGroups(
        pool=pool,
        holding=holding,
        used=used,
        table=MemberTable(np.ascontiguousarray(joined[:, :width]), len(pool.slots)),
        counts=counts,
        stripes=np.minimum(extents * stripes_in(tier, 1), stripes_in(tier, tier.member_bytes)),
        extents=extents,
        refusals=parts[0][0].refusals,
        batch_size=max((each.batch_size for each, until in parts if until > 0), default=1),
        uncounted_sets=sum(each.uncounted_sets(until) for each, until in parts),
    )
