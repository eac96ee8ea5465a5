"""A CSV inventory with one disk, or several equal disks, in each row."""

import re
from collections import Counter
from functools import cache, partial
from itertools import pairwise
from typing import get_args

from placement._util.errors import InputError, require_name
from placement._util.text import within
from placement.topology.importers.amounts import decimal_mark, parse_amount, parse_percent
from placement.topology.importers.assembly import (
    Imported,
    ImportedDisk,
    ImportNotes,
    TierSchemes,
    assemble,
    check_limit,
    host_of,
)
from placement.topology.importers.headers import LABELS, OPTIONAL_LABELS, USAGE
from placement.topology.importers.quantities import WHOLE_NUMBER, refuse_unclear_quantities
from placement.topology.importers.sheet import NO_VALUE, Sheet, read_sheet
from placement.topology.instances import DEFAULT_TIER, Disk, DiskState

_STATES: dict[str, DiskState] = {
    **{state: state for state in get_args(DiskState)},
    **dict.fromkeys(("", "ok", "up", "online", "healthy"), "active"),
    **dict.fromkeys(("down", "offline"), "unreachable"),
}
_GOOD_HEALTH = ("good", "passed", "normal", "optimal")
_BAD_HEALTH = ("failed", "fail", "faulty", "faulted", "bad", "dead", "broken")


def import_csv(text: str, scheme: TierSchemes, *, sites: str | None = None) -> Imported:
    """Import a spreadsheet of disks. It needs the columns `host` and `size`.

    `scheme` is one for all tiers, or a mapping by tier with `"*"` for the others.
    A column `dc` or `site`, or the one that `sites` names, makes sites with a full copy each.
    """
    notes = ImportNotes()
    sheet = read_sheet(text, notes)
    _refuse_merged_cells(sheet)
    _refuse_fractions_as_percentages(sheet)
    refuse_unclear_quantities(sheet)
    reader = _RowReader(sheet, notes)
    found: list[ImportedDisk] = []
    for line, row in sheet.rows.items():
        place = f"line {line}"
        with within(place):
            quantity = reader.quantity(row, place)
            check_limit(len(found) + quantity)
            if quantity:
                disks, labels = reader.disks(row, quantity, place), reader.labels(row, place)
                found += [ImportedDisk(disk, labels, place) for disk in disks]
    return assemble(found, scheme, "dc" if sites == "site" else sites, notes)


def _refuse_merged_cells(sheet: Sheet) -> None:
    """A merged cell is saved as its value and then empty cells, which would lose the label."""
    for label in (each for each in LABELS + OPTIONAL_LABELS if each in sheet.columns):
        cells = [row[label] for row in sheet.rows.values()]
        repeated = any(above and above == below for above, below in pairwise(cells))
        if "" in cells and cells[0] and not repeated:
            raise InputError(
                f"line {list(sheet.rows)[cells.index('')]}: {sheet.columns[label].header} is "
                "empty, as under a merged cell; fill it in on every row, with - for none"
            )


def _refuse_fractions_as_percentages(sheet: Sheet) -> None:
    """A spreadsheet may save 45% as 0.45. That cannot be told from 0.45% if no cell is above 1."""
    if field := next((each for each in USAGE if each in sheet.columns and "%" in each), None):
        cells = {
            line: row[field]
            for line, row in sheet.rows.items()
            if _usage_field(row) == field and re.search("[1-9]", row[field])
        }
        fractions = [line for line in cells if re.fullmatch("0[.,][0-9]+", cells[line])]
        if fractions and all(re.fullmatch("0[.,][0-9]+|1(?:[.,]0+)?", c) for c in cells.values()):
            raise InputError(
                f"line {fractions[0]}: {sheet.columns[field].header}: {cells[fractions[0]]!r:.80} "
                "may be a fraction or a percentage; write it with a % sign, as in 45%"
            )


def _usage_field(row: dict[str, str]) -> str | None:
    return next((field for field in USAGE if row.get(field, "").lower() not in NO_VALUE), None)


class _RowReader:
    def __init__(self, sheet: Sheet, notes: ImportNotes) -> None:
        self._columns = sheet.columns
        self._notes = notes
        self._disks_of_host: Counter[tuple[str, str]] = Counter()
        fields = "size", "used", "free"
        sizes = (row.get(field, "") for row in sheet.rows.values() for field in fields)
        self._parse = cache(partial(parse_amount, mark=decimal_mark(sizes, sheet.separator)))

    def labels(self, row: dict[str, str], place: str) -> dict[str, str]:
        labels = {}
        for label in ("host", *LABELS, *OPTIONAL_LABELS):
            if label in row and (row[label].lower() not in NO_VALUE or label in ("host", "dc")):
                require_name(label, self._filled(row, label))
                labels[label] = row[label]
            elif label in row:
                self._notes.add(f"no {label} is given", place)
        return labels

    def quantity(self, row: dict[str, str], place: str) -> int:
        if "quantity" not in row:
            return 1
        cell, header = self._filled(row, "quantity"), self._columns["quantity"].header
        if not (match := WHOLE_NUMBER.fullmatch(cell)):
            raise InputError(
                f"{header}: {cell!r:.80} is not a whole number of disks; if each row names one "
                "disk, rename the column to Disk ID"
            )
        if not (quantity := int(match[1])):
            self._notes.add(f"left out, as {header} is 0", place)
        elif quantity > 1:
            self._notes.add(f"sizes are taken as those of one disk, and {header} as their number")
        return quantity

    def disks(self, row: dict[str, str], quantity: int, place: str) -> list[Disk]:
        if row.get("tier") == "":
            self._notes.add(f"in tier {DEFAULT_TIER}, as none is given", place)
        tier = row.get("tier", "").lower() or DEFAULT_TIER
        size, state = self._bytes(row, "size"), self._state(row, place)
        used = self._used(row, size, place)
        before = self._disks_of_host[host_of(row)]
        self._disks_of_host[host_of(row)] += quantity
        if "disk" in row and quantity == 1:
            names = [self._filled(row, "disk")]
        else:
            stem = f"{row['disk']}-" if row.get("disk") else "disk"
            names = [f"{stem}{before + number}" for number in range(1, quantity + 1)]
        bay = row.get("subdomain", "") if quantity == 1 else ""
        return [Disk(name, size, bay, tier, used, state) for name in names]

    def _state(self, row: dict[str, str], place: str) -> DiskState:
        state, health = row.get("state", "").lower(), row.get("health", "").lower()
        if state not in _STATES:
            known = ", ".join(filter(None, _STATES))
            raise InputError(f"the state {row['state']!r:.80} is not one of {known}")
        if health in _BAD_HEALTH:
            return "failed"
        if health not in (*_STATES, *_GOOD_HEALTH, *NO_VALUE):
            self._notes.add(
                f"{self._columns['health'].header} names no state, and is ignored", place
            )
        return _STATES.get(health, "active") if _STATES[state] == "active" else _STATES[state]

    def _used(self, row: dict[str, str], size: int, place: str) -> int:
        if (field := _usage_field(row)) is None:
            if not row.keys().isdisjoint(USAGE):
                self._notes.add("taken as empty, as no used space is given", place)
            return 0
        cell, column, size_unit = row[field], self._columns[field], self._columns["size"].unit
        with within(column.header):
            if "%" in field or cell.endswith("%"):
                amount = round(size * parse_percent(cell))
            else:
                amount = self._parse(cell, column.unit)
                if amount and cell[-1].isdigit() and not column.unit and size_unit not in ("", "b"):
                    raise InputError(f"{cell!r:.80} needs a unit, in the cell or in the header")
            if amount > size:
                raise InputError(f"{cell!r:.80} is more than the disk's size")
        return size - amount if field.startswith("free") else amount

    def _filled(self, row: dict[str, str], field: str) -> str:
        if not row[field]:
            raise InputError(f"{self._columns[field].header} is empty; fill it in on every row")
        return row[field]

    def _bytes(self, row: dict[str, str], field: str) -> int:
        cell, column = self._filled(row, field), self._columns[field]
        with within(column.header):
            return self._parse(cell, column.unit)
