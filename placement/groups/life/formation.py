"""Opening groups: the initial ones (S1, C6), those of late tiers (T2), and the next (S2, C5)."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter

from attrs import evolve

from placement.groups.life.actions import Log
from placement.groups.life.errands import ask
from placement.groups.life.events import NoGroup, OpenGroup
from placement.groups.life.rows import GroupRow, InstanceRow, TierRow
from placement.groups.life.seating import Bench, bench_of, seating
from placement.groups.life.state import State
from placement.groups.life.values import Extents
from placement.groups.pool import Holder, Seat
from placement.groups.tier_checks import missed_checks
from placement.groups.values import Group, MissedCheck, Refusal


def chain_length(state: State, owner: InstanceRow, tier: str) -> int:
    chain = state.chains.get((owner.instance.site, tier, owner.position))
    return chain.length if chain else 0


def is_forming(state: State, owner: InstanceRow, tier: str) -> bool:
    return (owner.instance.site, tier, owner.position) in state.forming


def open_group(state: State, event: OpenGroup) -> None:
    owner, tier = state.live.get(event.owner), event.tier
    if not owner or tier not in state.tiers or is_forming(state, owner, tier):
        return
    if chain_length(state, owner, tier) != event.n:
        state.review(event.owner)
        return
    refusal = _ineligible(state, owner, tier) or _open(state, owner, tier, event.extents)
    if refusal:
        state.follow_ups.append(NoGroup(event.owner, tier, event.extents, refusal))


def _ineligible(state: State, owner: InstanceRow, tier: str) -> Refusal | None:
    name, site = owner.instance.name, owner.instance.site
    if site not in state.settings.sites:
        message = f"Site {site} was not there at formation, so no group uses its disks."
    elif state.tiers[tier].subdomains is None:
        missed = " ".join(check.message for check in tier_checks(state, tier))
        message = f"Tier {tier} makes no group until it passes its checks. {missed}"
    elif name not in bench_of(state, site, tier).pool.owners:
        message = f"{name} has no disk in tier {tier}: add one, or write through another instance."
    else:
        return None
    want = state.tiers[tier].tier.scheme.width
    return Refusal(site, tier, "not_enough_domains", message, name, 0, want, undeclared=())


def _open(state: State, owner: InstanceRow, tier: str, least: Extents) -> Refusal | None:
    """Open the owner's next group, say why there can be none, or wait as C6 demands."""
    bench, sizes = bench_of(state, owner.instance.site, tier), state.geometry[tier]
    chooser, holder = bench.chooser, bench.pool.owners[owner.instance.name]
    n, extents = chain_length(state, owner, tier), least.raised_to(sizes.with_spares(0, 0))

    def choose() -> tuple[Sequence[Seat], Group | Refusal | None]:
        if not state.settings.formed and holder in chooser.chains:
            seats = chooser.as_planned(holder, n)
            return (seats, chooser.group(holder, n, seats)) if seats else ((), None)
        chosen = chooser.choose(holder, n)
        return (
            ((), chosen)
            if isinstance(chosen, Refusal)
            else (chosen, chooser.group(holder, n, chosen))
        )

    seats, planned = bench.choose_fit(choose, itemgetter(0), extents.total * sizes.extent_bytes)
    if not isinstance(planned, Group):
        return planned
    group = GroupRow(
        id=state.settings.next_group,
        site=planned.site,
        tier=tier,
        chain=owner.position,
        n=n,
        layout=planned.layout,
        owner=planned.owner,
        members=tuple([bench.disks[seat.index] for seat in seats]),
        serials=tuple(range(len(seats))),
        next_serial=len(seats),
        intended=planned.intended,
        off_position=planned.off_position,
        asked=extents,
    )
    state.put(state.settings, evolve(state.settings, next_group=group.id + 1))
    state.put(None, group)
    for share in group.shares:
        ask(state, group, share, Extents(), extents)
    if notice := planned.birth_notice:
        state.actions.append(Log(notice))
    return None


def _benches(state: State, tier: str) -> list[Bench]:
    benches = (bench_of(state, site, tier) for site in state.settings.sites)
    return [bench for bench in benches if bench.pool.owners]


def awaited_owners(state: State) -> list[tuple[Bench, Holder]]:
    """Return the owners that still lack their initial group. A refused layout holds nothing up."""
    return [
        (bench, holder)
        for tier in sorted(state.tiers)
        if state.tiers[tier].subdomains is not None
        for bench in _benches(state, tier)
        for name, holder in bench.pool.owners.items()
        if holder in bench.chooser.chains and not chain_length(state, state.live[name], tier)
    ]


def continue_formation(state: State) -> bool:
    """Open each initial group whose positions are available. Return whether formation ended."""
    awaited = awaited_owners(state)
    for bench, holder in awaited:
        owner, tier = state.live[holder.instance.name], bench.pool.tier.name
        if not is_forming(state, owner, tier):
            _open(state, owner, tier, Extents())
    if not awaited:
        state.put(state.settings, evolve(state.settings, formed=True))
    return not awaited


def tier_checks(state: State, tier: str) -> list[MissedCheck]:
    """Return which of the four checks a tier misses (T2)."""
    benches = _benches(state, tier)
    if not benches:
        return [MissedCheck(tier, "first_groups", f"No instance has a disk in tier {tier}.")]
    firsts = (b.chooser.choose(owner, 0) for b in benches for owner in b.pool.owners.values())
    refusals = [first for first in firsts if isinstance(first, Refusal)]
    return missed_checks(seating(state).topology, tier, [b.pool for b in benches], refusals)


def record_tiers(state: State, *, checked: bool = True) -> None:
    """Record the tiers that are ready. Those with disks at formation need not be `checked`."""
    pending = [name for name in sorted(state.tiers) if state.tiers[name].subdomains is None]
    ready = [name for name in pending if _benches(state, name)]
    ready = [name for name in ready if not (checked and tier_checks(state, name))]
    pools = {name: [bench.pool for bench in _benches(state, name)] for name in ready}
    for name in ready:
        bays = sorted({seat.position.subdomain for pool in pools[name] for seat in pool.seats})
        state.put(state.tiers[name], TierRow(state.tiers[name].tier, tuple(bays)))
    if checked and ready:
        state.actions.append(Log(f"tiers [{', '.join(ready)}] are recorded"))
        for owner in state.live:
            state.review(owner)
