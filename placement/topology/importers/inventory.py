"""A CSV inventory with one disk a row."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache, partial
from typing import get_args

from placement.topology.errors import InputError, require_name
from placement.topology.importers.amounts import decimal_mark, parse_amount
from placement.topology.importers.assembly import Found, Imported, Notes, Schemes, assemble
from placement.topology.importers.sheet import LABELS, Sheet, read_sheet
from placement.topology.text import within
from placement.topology.values import DEFAULT_TIER, Disk, DiskState

_STATES: dict[str, DiskState] = {
    **{state: state for state in get_args(DiskState)},
    **dict.fromkeys(("", "ok", "up", "online", "healthy"), "active"),
    **dict.fromkeys(("down", "offline"), "unreachable"),
}
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def import_csv(text: str, scheme: Schemes, *, sites: str | None = None) -> Imported:
    """Import a spreadsheet of disks. It needs the columns `host` and `size`.

    `scheme` is one for all tiers, or a mapping by tier with `"*"` for the others.
    A column `dc` or `site`, or the one that `sites` names, makes sites with a full copy each.
    """
    notes = Notes()
    sheet = read_sheet(text, notes)
    reader = _RowReader(sheet, notes)
    found = []
    for line, row in sheet.rows.items():
        place = f"line {line}"
        if _is_total(row):
            notes.add("skipped as a total", place)
            continue
        with within(place):
            found.append(Found(reader.disk(row, place), reader.labels(row, place), place))
    return assemble(found, scheme, "dc" if sites == "site" else sites, notes)


def _is_total(row: dict[str, str]) -> bool:
    words = [cell for field, cell in row.items() if cell and field not in ("size", "used")]
    return len(words) == 1 and bool(_TOTAL.fullmatch(words[0]))


class _RowReader:
    def __init__(self, sheet: Sheet, notes: Notes) -> None:
        self._columns = sheet.columns
        self._notes = notes
        self._disks_of_host: Counter[tuple[str, str]] = Counter()
        sizes = (row.get(field, "") for row in sheet.rows.values() for field in ("size", "used"))
        self._parse = cache(partial(parse_amount, mark=decimal_mark(sizes, sheet.separator)))

    def labels(self, row: dict[str, str], place: str) -> dict[str, str]:
        labels = {}
        for label in ("host", *LABELS):
            if label in row and (row[label] or label in ("host", "dc")):
                require_name(label, self._filled(row, label))
                labels[label] = row[label]
            elif label in row:
                self._notes.add(f"no {label} is given", place)
        return labels

    def disk(self, row: dict[str, str], place: str) -> Disk:
        if row.get("quantity", "1") != "1":
            header = self._columns["quantity"].header
            raise InputError(f"{header} is {row['quantity']!r:.80}; give each disk its own row")
        if (state := row.get("state", "").lower()) not in _STATES:
            known = ", ".join(filter(None, _STATES))
            raise InputError(f"the state {row['state']!r:.80} is not one of {known}")
        if row.get("tier") == "":
            self._notes.add(f"in tier {DEFAULT_TIER}, as none is given", place)
        host = row.get("dc", "").casefold(), row["host"].casefold()
        self._disks_of_host[host] += 1
        return Disk(
            self._filled(row, "disk") if "disk" in row else f"disk{self._disks_of_host[host]}",
            self._bytes(row, "size"),
            row.get("subdomain", ""),
            row.get("tier", "").lower() or DEFAULT_TIER,
            self._bytes(row, "used") if row.get("used") else 0,
            _STATES[state],
        )

    def _filled(self, row: dict[str, str], field: str) -> str:
        if not row[field]:
            raise InputError(f"{self._columns[field].header} is empty; fill it in on every row")
        return row[field]

    def _bytes(self, row: dict[str, str], field: str) -> int:
        cell, column = self._filled(row, field), self._columns[field]
        with within(column.header):
            return self._parse(cell, column.unit)
