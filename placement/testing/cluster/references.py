"""Rows as the checkers are given them: perhaps as JSON, and perhaps naming what is not there."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from placement._util.errors import InputError, several
from placement.groups import rows as kinds
from placement.groups.rows import ROW_TYPES, Row
from placement.groups.saving import from_json
from placement.testing.cluster.snapshot import formed_with
from placement.testing.violation import Broken


def read_rows(given: Iterable[Row | str]) -> list[Row]:
    """Return rows and their JSON as rows, or raise `InputError`."""
    rows = [from_json(each) if isinstance(each, str) else each for each in several("rows", given)]
    for row in rows:
        if type(row) not in ROW_TYPES:
            raise InputError(f"expected a row or its JSON, not {row!r:.80}")
    return rows


def check_references(rows: list[Row]) -> Broken:
    """Yield the rows that are repeated or dangle. The other checks assume that none does."""
    keys = Counter(row.key for row in rows)
    yield from (("rows", f"{n} rows have the key {key}") for key, n in keys.items() if n > 1)
    if rows and "settings" not in keys:
        yield "rows", "there is no SettingsRow"
    there = {_name_of(row) for row in rows}
    tiers = {row.tier.name: row for row in rows if isinstance(row, kinds.TierRow)}
    for row in rows:
        for kind, name in dict.fromkeys(_named_by(row)):
            if (kind, name) not in there:
                yield "rows", f"{row.key} names {kind} {name}, which has no row"
        if isinstance(row, kinds.GroupRow) and row.tier in tiers:
            yield from _check_width(row, formed_with(tiers[row.tier], row).tier.scheme.width)


def _check_width(group: kinds.GroupRow, width: int) -> Broken:
    for field in "members", "serials", "intended":
        if (count := len(getattr(group, field))) != width:
            yield "G2", f"group {group.id} has {count} {field}, not {width}"
    for move in group.moves:
        if move.share.group != group.id or not 0 <= move.share.fragment < width:
            yield "G2", f"a move of group {group.id} replaces none of its members"


def _name_of(row: Row) -> tuple[str, object] | None:
    match row:
        case kinds.TierRow():
            return "tier", row.tier.name
        case kinds.InstanceRow():
            return "instance", (row.instance.name, row.incarnation)
        case kinds.DiskRow():
            return "disk", row.id
        case kinds.GroupRow():
            return "group", row.id
        case kinds.SpaceRow():
            return "the space of group", row.group
    return None


def _named_by(row: Row) -> list[tuple[str, object]]:
    """A space and resting blocks may outlive their group, so they need none."""
    match row:
        case kinds.DiskRow():
            return [("instance", (row.id.instance, row.holder)), ("tier", row.disk.tier)]
        case kinds.ChainRow() | kinds.WaitingRow():
            return [("tier", row.tier)]
        case kinds.PassedRow():
            return [("tier", row.request.tier)]
        case kinds.GroupRow():
            return [("tier", row.tier), *(("disk", disk) for disk in row.disks)]
        case kinds.PendingAllocationRow():
            return [("tier", row.tier), ("group", row.share.group), ("disk", row.share.disk)]
        case kinds.FreeBlocksRow():
            return [("the space of group", row.group)]
        case kinds.ObjectRow():
            return [("group", row.group), ("the space of group", row.group)]
    return []
