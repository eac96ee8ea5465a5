"""The answers about space as tables and sentences, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from placement._util.sizes import format_size
from placement._util.wording import counted, some_of
from placement.cli.formatting import (
    SPACE,
    TextTable,
    duration,
    first_lines,
    percent,
    places,
    space_cells,
)

if TYPE_CHECKING:
    from placement.capacity import (
        Capacity,
        DiskSpace,
        Forecast,
        Growth,
        Space,
        TierCapacity,
        TierForecast,
        UsableChange,
    )

MUCH_EMPTIER = 0.1  # Of a disk, below the mean fill.
SHARES = {
    "in use now": "used_bytes",
    "rebuilt data": "rebuilt_bytes",
    "remaining objects": "usable_bytes",
    "their parity": "parity_bytes",
    "overhead": "overhead_bytes",
    "repair reserve": "repair_reserve_bytes",
    "above the fill limit": "headroom_bytes",
    "stranded": "stranded_bytes",
    "idle": "idle_bytes",
}


def _terms(max_fill: float, sizes: Sequence[tuple[int, float]]) -> str:
    objects = " and ".join(
        format_size(size) + (f" ({share * 100:.3g}%)" if sizes[1:] else "") for size, share in sizes
    )
    return (
        f"objects of {objects or 'whole stripes'}, no disk over {max_fill * 100:.4g}% full, "
        "the repair reserve left free"
    )


def capacity_assumptions(capacity: Capacity) -> str:
    return (
        f"Assumes {_terms(capacity.max_fill, capacity.object_sizes)}, and data left where it lies."
    )


def capacity_table(capacity: Capacity) -> TextTable:
    numeric = ("raw", *SPACE, "of bound")
    rows = [
        (
            *(name, str(each.scheme), format_size(each.raw_bytes), *space_cells(each.space)),
            percent(each.usable_bytes, each.bound_bytes),
        )
        for name, each in places(capacity.tiers)
    ]
    return TextTable(("tier", "scheme", *numeric), rows, numeric)


def share_table(capacity: Capacity) -> TextTable:
    names = tuple(name for name, _ in places(capacity.tiers))
    rows = [
        (share, *(format_size(getattr(tier, field)) for tier in capacity.tiers))
        for share, field in SHARES.items()
        if any(getattr(tier, field) for tier in capacity.tiers)
    ]
    return TextTable(("raw space", *names), rows, names)


def extremes_table(capacity: Capacity) -> TextTable:
    """List each tier's emptiest and fullest disk, of those that are in service."""

    def cells(disks: Sequence[DiskSpace], written: bool) -> Iterator[str]:
        fills = {d.disk: (d.used_bytes + d.written_bytes * written) / d.size for d in disks}
        for disk in min(fills, key=fills.__getitem__), max(fills, key=fills.__getitem__):
            yield f"{fills[disk]:6.1%} {disk}"

    rows = [
        (name, when, *cells(serving, when != "now"))
        for name, tier in places(capacity.tiers)
        if (serving := [disk for disk in tier.disks if not disk.idle_bytes])
        for when in ("now", "at limit")[not tier.used_bytes :]
    ]
    return TextTable(("tier", "when", "emptiest disk", "fullest disk"), rows, (), keys=2)


def limit_lines(tier: TierCapacity) -> list[str]:
    return [
        f"At most {counted(each.most, 'member')} in one {each.label}: "
        + (
            f"lifting it would add {format_size(each.cost_bytes)}."
            if each.cost_bytes
            else "costs nothing."
        )
        for each in tier.limits
    ]


def reserve_lines(tier: TierCapacity, max_fill: float) -> list[str]:
    """Say what is kept in reserve, and what follows from it, if that is much."""
    lines = [f"In reserve: {', '.join(tier.reserved)}."] if tier.reserved else []
    if tier.stuck:
        where = "under the fill limit" if max_fill < 1 else "elsewhere"
        lines.append(
            f"The data on disks that are failed, draining or in reserve does not fit {where}: "
            f"{counted(tier.stuck, 'group')} would find no disk."
        )
    if tier.margin_bytes > max(tier.usable_bytes / 50, tier.raw_bytes / 100):
        lines.append(
            f"Another {format_size(tier.margin_bytes)} of objects may fit, depending on the order "
            "of writes. This margin counts as overhead."
        )
    return lines


def stranding_lines(tier: TierCapacity) -> list[str]:
    """Explain stranded space, unless it is the small remainder that every cluster has."""
    if tier.stranded_bytes <= tier.raw_bytes / 500:
        return []
    lines = first_lines([each.message for each in tier.strandings])
    fill = sum(disk.used_bytes for disk in tier.disks) / tier.raw_bytes
    if any(d.stranded_bytes and d.used_bytes < (fill - MUCH_EMPTIER) * d.size for d in tier.disks):
        lines.append(
            "Some of those disks are much emptier than the rest, so Balance may free room without "
            "new disks. `stripeplan what-if FILE FILE` says how much."
        )
    return lines


def change_table(changes: Sequence[UsableChange]) -> TextTable:
    rows = []
    for name, each in places(changes):
        spaces = {"before": each.before, "after, as the data lies": each.after}
        if each.balanced:
            spaces["after Balance"] = each.balanced.space
        rows += [(name, when, *space_cells(space)) for when, space in spaces.items()]
    return TextTable(("tier", "when", *SPACE), rows, SPACE, keys=2)


def balance_lines(changes: Sequence[UsableChange]) -> list[str]:
    return [
        f"{name}: Balance would move "
        + (
            f"{format_size(moves.moved_bytes)} in {duration(moves.seconds)}."
            if moves.moved_bytes
            else "nothing."
        )
        for name, each in places(changes)
        if (moves := each.balanced)
    ]


def span(days: float | None) -> str:
    if days is None or days > 36_500:
        return "never" if days is None else "over 100 years"
    if days < 90:
        return counted(int(days), "day") if days else "now"
    return f"{days * 12 / 365:.1f} months" if days < 730 else f"{days / 365:.1f} years"


def _rate(growth: Growth) -> str:
    if growth.share_per_day:
        return f"{growth.after(1, 365) - 1:.1%} a year"
    return f"{format_size(growth.bytes_per_day * 365 / 12)} a month"


def _falls_short(tier: TierForecast) -> bool:
    """Return whether the tier is full too soon unless it is balanced."""
    return (tier.bought_space or tier.space).total_bytes < (tier.needed_bytes or 0)


def stages(answer: Forecast, tier: TierForecast) -> list[tuple[str, Space, float | None]]:
    """Return a name for each of a tier's totals, with the days until it is used up."""
    found = [("as it is", tier.space, tier.days)]
    if answer.reserve:
        found.append(("with the reserve", tier.reserved_space, tier.reserved_days))
    bought = any(each.hosts for each in answer.purchases if each.site == tier.site)
    if bought and tier.bought_space:
        found.append(("with new hosts", tier.bought_space, tier.bought_days))
    if (bought or _falls_short(tier)) and tier.balanced_space:
        found.append(("after Balance", tier.balanced_space, tier.balanced_days))
    return found


def forecast_table(answer: Forecast) -> TextTable:
    rows = [
        (name, stage, *space_cells(space), span(days))
        for name, tier in places(answer.tiers)
        for stage, space, days in stages(answer, tier)
    ]
    return TextTable(("tier", "when", *SPACE, "full in"), rows, (*SPACE, "full in"), keys=2)


def forecast_assumptions(answer: Forecast) -> str:
    rates = ", ".join(
        dict.fromkeys(f"{each.tier} grows by {_rate(each.growth)}" for each in answer.tiers)
    )
    lost = " and ".join(each if "=" in each else f"one {each}" for each in answer.reserve)
    reserve = f' Every row but "as it is" keeps room to lose {lost}.'
    terms = _terms(answer.max_fill, answer.object_sizes)
    return f"Assumes that {rates}, with {terms}.{reserve * bool(answer.reserve)}"


def purchase_lines(answer: Forecast) -> list[str]:
    lines, time = [], span(answer.last_days)
    for each in answer.purchases:
        where = f"On {each.site}, to" if answer.purchases[1:] else "To"
        racks = some_of([f"{hosts} in {rack}" for rack, hosts in each.racks], 50)
        tiers = [t for t in answer.tiers if t.site == each.site and t.tier not in each.short]
        balance = any(map(_falls_short, tiers))
        if each.hosts:
            lines.append(
                f"{where} last {time}, add {counted(each.hosts, 'host')} like {answer.like}"
                + (f": {racks}" if racks else "")
                + (", and then Balance." if balance else ".")
            )
        elif tiers:
            lines.append(
                f"{where} last {time}, add no host" + (", but Balance." if balance else ".")
            )
        lines += [
            f"{where} last {time}, tier {tier} needs more than 1,000 hosts like {answer.like}, "
            "or other ones."
            for tier in each.short
        ]
    return lines
