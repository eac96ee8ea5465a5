"""The answers about failures and risk as tables and sentences, for terminal and report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from placement._util.order import grouped
from placement._util.sizes import format_size
from placement._util.wording import counted
from placement.groups.values import Refusal

if TYPE_CHECKING:
    from placement.capacity import (
        Assumptions,
        Burst,
        Damage,
        Durability,
        Effect,
        Holding,
        Risk,
        SchemeChoice,
        Schemes,
        Space,
        Sweep,
    )

MOST_LINES = 5
SPACE = ("total", "used", "remaining")
FULL_DISKS = "Space is for whole stripes on disks filled to the end."
SCHEME_KEY = (
    "* is the topology's own. It is judged as the disks' `used` says that its data lies, and the "
    f"others are planned afresh. {FULL_DISKS} "
    "Loss is that of any of the tier's groups, and repair its fullest disk's."
)
DAMAGE = ("lost", "unreadable", "unwritable", "degraded", "to rebuild")


class TextTable(NamedTuple):
    """`print_table`'s arguments. `numeric` names the columns of figures; `keys` name a row."""

    headers: tuple[str, ...]
    rows: Sequence[Sequence[str]]
    numeric: tuple[str, ...]
    keys: int = 1


class _OfTier(Protocol):
    @property
    def site(self) -> str: ...
    @property
    def tier(self) -> str: ...


OfTier = TypeVar("OfTier", bound=_OfTier)


def places(answers: Sequence[OfTier]) -> list[tuple[str, OfTier]]:
    """Name each answer by its tier, and by its site too if there are several."""
    several = len({each.site for each in answers}) > 1
    return [(f"{each.site}/{each.tier}" if several else each.tier, each) for each in answers]


def space_cells(space: Space) -> tuple[str, ...]:
    return tuple(map(format_size, (space.total_bytes, space.used_bytes, space.remaining_bytes)))


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 5400:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 72 * 3600 else f"{seconds / 86400:,.1f} days"


def chance(value: float) -> str:
    return f"{value:.3e}" if 0 < value < 1e-3 else f"{value:.4g}"


def odds(risk: Risk) -> str:
    """Return `1 in 24,000`, to two digits."""
    if risk.nines >= 15:
        return f"1 in 10^{math.floor(risk.nines)}"
    years = float(f"{10**risk.nines:.2g}")
    for size, word in (1e12, " trillion"), (1e9, " billion"), (1e6, " million"):
        if years >= size:
            return f"1 in {years / size:,g}{word}"
    return f"1 in {years:,g}"


def risk_words(risk: Risk) -> str:
    return f"{odds(risk)} a year ({chance(risk.annual_loss)}, {risk.nines:.1f} nines)"


def first_lines(lines: Sequence[str]) -> list[str]:
    rest = len(lines) - MOST_LINES
    return [*lines[:MOST_LINES], f"and {rest:,} more"] if rest > 1 else list(lines)


def refusal_lines(refusals: Sequence[Refusal]) -> list[str]:
    return first_lines(
        [f"{each.site}/{each.tier}: {each.message} [{each.reason}]" for each in refusals]
    )


def rates_words(bandwidth: int, network: int) -> str:
    return f"{bandwidth / 1e6:,g} MB/s a disk and {network * 8 / 1e9:,g} Gbit/s a host"


def model_line(assumptions: Assumptions, holdings: Sequence[Holding] = ()) -> str:
    if assumptions.repair_days:
        repair = f"and {assumptions.repair_days:g} days to repair"
    else:
        repair = (
            f"{assumptions.detect_hours:g} h to detect a failure, and the fullest disk rebuilt at "
            + rates_words(assumptions.bandwidth, assumptions.network)
        )
    held = f", {holding_words(holdings)}" if holdings else ""
    return (
        f"Assumes the {assumptions.model} model, disks failing independently at "
        f"{assumptions.afr * 100:.6g}% a year{held}, {repair}."
    )


def holding_words(holdings: Sequence[Holding]) -> str:
    """Say how much data an answer assumes."""
    words = {
        name: f"{each.fill * 100:.4g}% full" if each.fill else "as full as the disks' `used`"
        for name, each in places(holdings)
    }
    if len(set(words.values())) == 1:
        return f"tiers {next(iter(words.values()))}"
    return ", ".join(f"{name} {how}" for name, how in words.items())


def fill_limit_line(max_fill: float) -> str:
    return f"Neither writes nor repairs take a disk over {max_fill * 100:.4g}% full."


def holding_warnings(holdings: Sequence[Holding]) -> list[str]:
    lines = []
    for name, each in places(holdings):
        if each.exposed:
            lines.append(
                f"{name}: the disks' `used` is so uneven that some groups must pass the limit for "
                f"one {' and '.join(each.exposed)}."
            )
        if each.fill and each.ungrouped_bytes and not each.grouped_bytes:
            lines.append(
                f"{name}: the disks' `used`, {format_size(each.ungrouped_bytes)}, forms no group, "
                f"so the tier is taken to be {each.fill * 100:.4g}% full. --fill sets that."
            )
        elif each.ungrouped_bytes > each.grouped_bytes / 50:
            lines.append(
                f"{name}: {format_size(each.ungrouped_bytes)} of the disks' `used` cannot be in "
                "groups. It stays in use, and is neither lost nor rebuilt."
            )
    return lines


def damage_cells(damage: Damage) -> tuple[str, ...]:
    counts = damage.lost, damage.unreadable, damage.unwritable, damage.degraded
    return *(f"{count:,}" for count in counts), format_size(damage.rebuild_bytes)


def repair_warnings(effect: Effect) -> list[str]:
    lines = []
    if effect.stuck:
        lines.append(
            f"{counted(effect.stuck, 'group')} cannot be repaired in full: no disk with room is in "
            "a disk domain that the group may use."
        )
    if effect.crowded:
        lines.append(
            f"{counted(effect.crowded, 'group')} would be exposed, with more members in one rack, "
            "host or other domain than its limit: losing that one too may lose data."
        )
    return lines


def sweep_table(sweep: Sweep) -> TextTable:
    """List the failures whose repairs were simulated, with the totals for their kind."""
    rows = []
    for failure in sweep.failures:
        if effect := failure.effect:
            lost = [each.damage.lost > 0 for each in sweep.failures if each.kind == failure.kind]
            fatal = f"{sum(lost):,} of {len(lost):,}"
            time = duration(effect.rebuild_seconds) if effect.limited_by else "-"
            damage = damage_cells(failure.damage)
            rows.append((failure.name, fatal, *damage, time, bottleneck(effect)))
    numeric = ("fatal", *DAMAGE, "time")
    return TextTable(("the worst", *numeric, "limited by"), rows, numeric)


def bottleneck(effect: Effect) -> str:
    if effect.limited_by == "network":
        return f"the network of {effect.busiest_host}"
    return f"disk {effect.busiest_disk}" if effect.limited_by else "-"


def sweep_warnings(sweep: Sweep) -> list[str]:
    return [
        f"{failure.name}: {line}"
        for failure in sweep.failures
        if failure.effect
        for line in (*repair_warnings(failure.effect), *refusal_lines(failure.effect.new_refusals))
    ]


def risk_table(durability: Durability) -> TextTable:
    numeric = ("repair", "loss a year", "nines", "group nines")
    rows = [
        (
            *(name, str(tier.scheme), duration(tier.repair_days * 86_400), odds(tier.any_group)),
            *(f"{tier.any_group.nines:.1f}", f"{tier.one_group.nines:.1f}"),
        )
        for name, tier in places(durability.tiers)
    ]
    return TextTable(("tier", "scheme", *numeric), rows, numeric)


def new_disk_lines(durability: Durability) -> list[str]:
    return [
        f"{name}: the other disks cannot take a failed one's data, so a repair waits 3 days for a "
        "new disk."
        for name, tier in places(durability.tiers)
        if tier.repair.needs_new_disk and not durability.assumptions.repair_days
    ]


def burst_table(durability: Durability) -> TextTable:
    def interval(burst: Burst) -> str:
        return "exact" if burst.exact else f"{chance(burst.low)} to {chance(burst.high)}"

    numeric = ("failing", "this plan", "95% interval", "at random")
    rows = [
        (
            *(name, f"{burst.failures} of {tier.disks:,}"),
            *(chance(burst.loss), interval(burst), chance(burst.random_placement)),
        )
        for name, tier in places(durability.tiers)
        for burst in tier.bursts
    ]
    return TextTable(("tier", *numeric), rows, numeric, keys=2)


def survival(choice: SchemeChoice) -> str:
    return " or ".join(counted(count, kind) for kind, count in choice.survives if count)


def scheme_tables(schemes: Schemes) -> list[tuple[str, TextTable]]:
    """Return a table for each tier and site, with its name."""
    by_place: dict[str, list[SchemeChoice]] = {}
    for name, each in places(schemes.choices):
        by_place.setdefault(name, []).append(each)
    return [(name, _scheme_table(choices)) for name, choices in by_place.items()]


def _scheme_table(choices: Sequence[SchemeChoice]) -> TextTable:
    in_use = any(each.space.used_bytes for each in choices)
    space = ("total", "remaining", "if emptied") if in_use else ("total",)
    rows = []
    for each in choices:
        sizes = each.space.total_bytes, each.space.remaining_bytes, each.usable_bytes
        rows.append(
            (
                f"{each.scheme}{' less' * (each.code == 'less')}{' *' * each.current}",
                *map(format_size, sizes[: len(space)]),
                percent(each.usable_bytes, each.raw_bytes),
                *(duration(each.repair_days * 86_400), format_size(each.rebuild_read_bytes)),
                *(survival(each), odds(each.any_group), f"{each.any_group.nines:.1f}"),
            )
        )
    before, after = (*space, "of raw", "repair", "repair reads"), ("loss a year", "nines")
    return TextTable(("scheme", *before, "survives any", *after), rows, before + after)


def unfit_lines(schemes: Schemes) -> list[str]:
    causes = grouped(schemes.unfit, attrgetter("refusal.site", "refusal.tier", "refusal.reason"))
    return [
        f"{site}/{tier}: {', '.join(str(each.scheme) for each in unfit)} [{reason}]"
        for (site, tier, reason), unfit in causes.items()
    ]
