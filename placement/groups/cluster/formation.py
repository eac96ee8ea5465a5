"""Opening groups: the initial ones (S1, C6), those of late tiers (T2), and the next (S2, C5)."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext

from attrs import evolve

from placement._util.wording import some_of
from placement.groups.actions import Log
from placement.groups.cluster.allocations import ask
from placement.groups.cluster.limits import advise_limits, record_limits
from placement.groups.cluster.pools import PoolView
from placement.groups.cluster.state import ClusterState
from placement.groups.events import OpenGroup
from placement.groups.planning.chains import PlannedMembers, planned_members
from placement.groups.planning.pool import InstanceSlot
from placement.groups.planning.tier_checks import missed_checks
from placement.groups.rows import GroupRow, InstanceRow, StoppedRow, TierRow
from placement.groups.shares import Extents
from placement.groups.values import MissedCheck, Refusal


def open_next(state: ClusterState, request: OpenGroup) -> Refusal | None:
    """Open an owner's next group unless it is forming already, or log why there can be none."""
    name, tier, owner = request.owner, request.tier, state.live[request.owner]
    site = owner.instance.site
    width = state.tiers[tier].tier.scheme.width
    if site in state.settings.sites and state.tiers[tier].subdomains is None:
        return _log_missed_checks(state, site, tier)
    if message := _ineligible(state, owner, tier):
        refusal = Refusal(site, tier, "not_enough_domains", message, name, 0, width, undeclared=())
        return _log_once(state, refusal, message)
    if away := _awaited_disks(state, owner, tier):
        message = f"Initial formation waits for {some_of(away)}: bring back or fail what is away."
        have = width - len(away)
        refusal = Refusal(site, tier, "not_enough_domains", message, name, have, width, None, ())
        return _log_once(state, refusal, message)
    if not state.forming_group(owner, tier):
        if shortage := _open(state, request):
            return _log_once(state, shortage, shortage.reason)
        for key in (site, tier, None), (site, tier, name):
            if key in state.stops:
                state.drop(state.stops[key])
    return None


def lift_stops(state: ClusterState, site: str | None, tier: str | None, cause: str = "") -> None:
    """Let owners that were refused ask for a group again. A new refusal is logged anew."""
    for stop in list(state.stops.values()) if state.settings.formed else ():
        matches = (
            site in (None, stop.site) and tier in (None, stop.tier) and cause in ("", stop.cause)
        )
        if matches and state.tiers[stop.tier].subdomains is not None:
            state.drop(stop)


def _log_once(state: ClusterState, refusal: Refusal, cause: str) -> Refusal:
    """Log a refusal unless its cause is the one that was logged last."""
    key = refusal.site, refusal.tier, refusal.owner
    old = state.stops.get(key)
    if not old or old.cause != cause:
        state.put(old, StoppedRow(*key, cause))
        who = refusal.owner or f"site {refusal.site}"
        stopped = f"{who} gets no new group in tier {refusal.tier} ({refusal.reason})"
        state.out.actions.append(Log(f"{stopped}: {refusal.message}"))
    return refusal


def _log_missed_checks(state: ClusterState, site: str, tier: str) -> Refusal:
    checks, width = tier_checks(state, tier), state.tiers[tier].tier.scheme.width
    missed = " ".join(check.message for check in checks)
    message = f"Tier {tier} makes no group until it passes its checks. {missed}"
    refusal = Refusal(site, tier, "not_enough_domains", message, None, 0, width, undeclared=())
    return _log_once(state, refusal, " ".join(check.check for check in checks))


def _ineligible(state: ClusterState, owner: InstanceRow, tier: str) -> str | None:
    name, site = owner.instance.name, owner.instance.site
    if site not in state.settings.sites:
        return f"Site {site} was not there at formation, so no group uses its disks."
    if name not in state.pool(site, tier).pool.owners:
        return f"{name} has no disk in tier {tier}: add one, or write through another instance."
    return None


def _awaited_disks(state: ClusterState, owner: InstanceRow, tier: str) -> list[str]:
    """C6: initial formation waits for the disks that are away, since only those come back."""
    if state.settings.formed:
        return []
    if group := state.forming_group(owner, tier):
        return [str(disk) for disk in group.members if state.health(disk) == "away"]
    view = state.pool(owner.instance.site, tier)
    chooser, home = view.chooser, view.pool.owners[owner.instance.name]
    n = state.chain_length(owner, tier)
    planned = () if chooser.layout_refusal(home) else chooser.chains.planned(home, n)[0]
    away = (slot for slot in planned if view.why_unavailable(slot) == "held_back")
    return [str(view.disks[slot.index]) for slot in away]


def _open(state: ClusterState, request: OpenGroup) -> Refusal | None:
    name, tier, owner = request.owner, request.tier, state.live[request.owner]
    site, sizes, formed = owner.instance.site, state.geometry[tier], state.settings.formed
    view = state.pool(site, tier)
    if refusal := view.chooser.layout_refusal(view.pool.owners[name]):
        return refusal
    record_limits(state)
    advise_limits(state)
    view, n = state.pool(site, tier), request.n
    chooser, home = view.chooser, view.pool.owners[name]
    extents = request.extents.raised_to(sizes.with_spares(0, 0))
    wanted = _planned(state, view, home, n) if formed else chooser.chains.planned(home, n)
    absent = len(wanted[0]) - sizes.quorum if formed else 0
    leaves_reserve = formed and not request.from_reserve
    with chooser.leaving_reserve() if leaves_reserve else nullcontext():
        slots = chooser.choose(home, wanted[0], extents.total * sizes.extent_bytes, absent)
        if isinstance(slots, Refusal):
            kept = slots.reason == "no_room" and leaves_reserve and any(chooser.reserved)
            note = " What is still free is the repair_reserve, or too little for a group."
            return evolve(slots, message=slots.message + note) if kept else slots
        planned = chooser.group(home, n, wanted, slots)
    group = GroupRow(
        id=state.settings.next_group,
        site=planned.site,
        tier=tier,
        chain=owner.position,
        n=n,
        layout=planned.layout,
        owner=planned.owner,
        members=tuple([view.disks[slot.index] for slot in slots]),
        serials=tuple(range(len(slots))),
        next_serial=len(slots),
        intended=planned.intended,
        off_position=planned.off_position,
        asked=extents,
        without_absent=not chooser.takes_all(slots),
        opened_for=request.opened_for,
    )
    state.put(state.settings, evolve(state.settings, next_group=group.id + 1))
    state.put(None, group)
    for share in group.shares:
        ask(state, group, share, Extents(), extents)
    if notice := planned.birth_notice:
        state.out.actions.append(Log(notice))
    return None


def _planned(state: ClusterState, view: PoolView, owner: InstanceSlot, n: int) -> PlannedMembers:
    """Return the chain's members, corrected for drift. Stale weights are recorded anew (C8)."""

    def planned() -> PlannedMembers:  # Not before it is needed, as new weights deal a new lap.
        return view.chooser.chains.planned(owner, n)

    if view.is_on_course:
        return planned()
    # A lost disk's stand-ins go to the racks with the fewest members, which may be the fullest.
    if view.drift.is_stale(owner.slots) or view.weighs_lost(planned()[0]):
        state.put(view.weights, view.weights_now())
        view.reweigh()
    return planned_members(view.drift.corrected(planned()[0]))


def _pools(state: ClusterState, tier: str) -> list[PoolView]:
    pools = (state.pool(site, tier) for site in state.settings.sites)
    return [view for view in pools if view.pool.owners]


def _without_group(state: ClusterState) -> Iterator[tuple[InstanceRow, str]]:
    """Yield each owner and tier that has no initial group yet."""
    for tier in sorted(state.tiers):
        for view in _pools(state, tier) if state.tiers[tier].subdomains is not None else ():
            owners = (state.live[name] for name in view.pool.owners)
            yield from ((owner, tier) for owner in owners if not state.chain_length(owner, tier))


def awaited_owners(state: ClusterState) -> Iterator[tuple[str, str]]:
    """Yield the owners and tiers that formation waits for. One that is refused holds nothing up."""
    for owner, tier in _without_group(state):
        if state.forming_group(owner, tier) or _awaited_disks(state, owner, tier):
            yield owner.instance.name, tier


def continue_formation(state: ClusterState) -> bool:
    """Open each initial group that can be opened. Return whether formation ended."""
    for owner, tier in list(_without_group(state)):
        open_next(state, OpenGroup(owner.instance.name, tier, 0, Extents()))
    if not any(awaited_owners(state)):
        state.put(state.settings, evolve(state.settings, formed=True))
    return state.settings.formed


def tier_checks(state: ClusterState, tier: str) -> list[MissedCheck]:
    """Return which of the four checks a tier misses (T2)."""
    pools = _pools(state, tier)
    if not pools:
        return [MissedCheck(tier, "first_groups", f"No instance has a disk in tier {tier}.")]
    firsts = (
        each.chooser.refusal_of(owner) for each in pools for owner in each.pool.owners.values()
    )
    refusals = [first for first in firsts if first]
    return missed_checks(state.topology(), tier, [each.pool for each in pools], refusals)


def record_tiers(state: ClusterState, *, checked: bool = True) -> None:
    """Record the tiers that are ready. Those with disks at formation need not be `checked`."""
    pending = [name for name in sorted(state.tiers) if state.tiers[name].subdomains is None]
    stocked = [name for name in pending if _pools(state, name)]
    ready = [name for name in stocked if not (checked and tier_checks(state, name))]
    for name in stocked:
        if name not in ready:
            _log_missed_checks(state, _pools(state, name)[0].pool.site, name)
    by_tier = {name: [view.pool for view in _pools(state, name)] for name in ready}
    for name in ready:
        bays = sorted({slot.position.subdomain for pool in by_tier[name] for slot in pool.slots})
        state.put(state.tiers[name], TierRow(state.tiers[name].tier, tuple(bays)))
        lift_stops(state, None, name)
    if checked and ready:
        state.out.actions.append(Log(f"tiers [{', '.join(ready)}] are recorded"))
        for owner in state.live:
            state.out.review(owner)
