"""Who must be refused, and with which reason and figures (R1 to R5)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from placement.groups.values import Group, Refusal
from placement.testing.survey import Stock
from placement.testing.violation import Broken


@frozen
class _Due:
    """A refusal that the rules call for. `owner` is None if it concerns the whole site."""

    rule: str
    reason: str
    have: int | None = None
    want: int | None = None
    owner: str | None = None
    instances: frozenset[str] = frozenset()
    undeclared: frozenset[str] = frozenset()


def wrong_refusals(
    stock: Stock, chains: Mapping[str, Sequence[Group]], refusals: Sequence[Refusal]
) -> Broken:
    """Judge one site and tier's refusals, and that just the other owners have groups."""
    due: dict[str | None, _Due] = {}
    of_site = next(_unfit_site(stock), None)
    offered = {
        "not_enough_domains": stock.room_among(spot for spot in stock.spots if spot.in_service),
        "no_room": stock.room_now,
    }
    site_has = {reason: sum(room.values()) for reason, room in offered.items()}
    for owner, chain in chains.items():
        if found := of_site or next(_shortages(stock, owner, site_has), None):
            due[found.owner] = found
            if chain:
                yield found.rule, f"{owner} gets a group where {found.reason} applies"
        elif not chain:
            yield "R5", f"{owner} gets no group though one exists"
    for refusal in refusals:
        whom = refusal.owner or "the site"
        if found := due.pop(refusal.owner, None):
            for mistake in _mistakes(refusal, found):
                yield found.rule, f"the refusal of {whom} {mistake}"
        else:
            yield "R5", f"{whom} has a refusal, {refusal.reason}, that no rule calls for"
    for found in due.values():
        yield found.rule, f"{found.owner or 'the site'} is not refused with {found.reason}"


def _unfit_site(stock: Stock) -> Iterator[_Due]:
    if blank := {spot.instance for spot in stock.spots if not spot.domain and not spot.subdomain}:
        yield _Due("R1", "no_failure_domain", instances=frozenset(blank))
    if stock.layout != "spread":
        return
    undeclared = frozenset(stock.by_domain.get(frozenset(), ()))
    have = len({spot.disk_domain for spot in stock.spots if spot.domain})
    if undeclared or have < stock.width:
        yield _Due("R2", "not_enough_domains", have, stock.width, undeclared=undeclared)
    if len(stock.room) * stock.m < stock.width:
        want = (stock.width + stock.m - 1) // stock.m
        yield _Due("R3", "not_enough_instances", len(stock.room), want)
    if (have := sum(stock.room.values())) < stock.width:
        yield _Due("R4", "not_enough_domains", have, stock.width)


def _shortages(stock: Stock, owner: str, site_has: Mapping[str, int]) -> Iterator[_Due]:
    own, spread = stock.by_instance[owner], stock.layout == "spread"
    if not spread and len(own) < stock.width:
        yield _Due("R2", "not_enough_domains", len(own), stock.width, owner)
    for reason, have in (
        ("not_enough_domains", sum(spot.in_service for spot in own)),
        ("no_room", sum(spot.available for spot in own)),
    ):
        if spread and site_has[reason] < stock.width:
            yield _Due("R5", reason, site_has[reason], stock.width)
        if have < (1 if spread else stock.width):
            yield _Due("R5", reason, have, stock.width, owner)


def _mistakes(refusal: Refusal, due: _Due) -> Iterator[str]:
    if refusal.reason != due.reason:
        yield f"has the reason {refusal.reason}, not {due.reason}"
        return
    if refusal.have != due.have:
        yield f"says have={refusal.have}, not {due.have}"
    if refusal.want != due.want:
        yield f"says want={refusal.want}, not {due.want}"
    for field, given, names in (
        ("instances", refusal.instances, due.instances),
        ("undeclared", refusal.undeclared, due.undeclared),
    ):
        if sorted(given or ()) != sorted(names):
            yield f"says {field}={given}, not {tuple(sorted(names))}"
    if not (refusal.message or "").strip():
        yield "has no message"
