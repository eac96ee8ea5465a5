"""Finding the table in a CSV file, and what its columns mean."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from unicodedata import normalize

from attrs import frozen

from placement.topology.errors import InputError
from placement.topology.importers.assembly import Notes, require_few
from placement.topology.text import require_small
from placement.topology.validation import MAX_DISKS

LABELS = ("dc", "datacenter", "region", "zone", "room", "row", "pod", "pdu", "rack", "chassis")
# Headers without case, spaces or punctuation. Of two for one field, the earlier here is used.
_HEADERS = {
    **{label: (label, f"{label}name", f"{label}id") for label in LABELS},
    "dc": ("dc", "site"),
    "datacenter": ("datacenter", "datacentre"),
    "host": ("host", "hostname", "server", "servername", "node", "nodename", "machine"),
    "disk": (
        "disk",
        "diskname",
        "device",
        "devicename",
        "drive",
        "dev",
        "name",
        "diskid",
        "serial",
    ),
    "size": ("size", "disksize", "capacity", "diskcapacity", "rawcapacity"),
    "used": ("used", "usedspace"),
    "tier": ("tier", "class", "deviceclass", "media", "mediatype", "disktype", "type"),
    "subdomain": ("subdomain", "bay", "slot"),
    "state": ("state", "status"),
    "quantity": ("quantity", "qty", "count", "disks", "drives"),
}
_FIELDS = {
    header: (field, rank)
    for field, headers in _HEADERS.items()
    for rank, header in enumerate(headers)
}
_WITH_UNIT = re.compile(r"(.*?(?:size|capacity|used|space))(?:in)?([kmgtpe]i?b|bytes|b)")
_ROWS_ABOVE_HEADER = 50
_LONGEST_LINE = 20_000


@frozen
class Column:
    index: int
    header: str
    unit: str
    rank: int


@frozen
class Sheet:
    """The rows under the header: by line number, the cells of the known columns."""

    separator: str
    columns: dict[str, Column]
    rows: dict[int, dict[str, str]]


def read_sheet(text: str, notes: Notes) -> Sheet:
    require_small(len(text))
    text = text.removeprefix("\ufeff")
    separator, header_line, header = _find_header(text)
    columns = _columns(header, header_line)
    used = {column.index for column in columns.values()}
    if unused := [cell for index, cell in enumerate(header) if cell and index not in used]:
        notes.add("columns not used", *unused)
    rows = {}
    filled_rows = (row for row in _rows(text, separator) if any(row[1]))
    for count, (line, cells) in enumerate(filled_rows):
        require_few(count, "rows", 2 * MAX_DISKS)
        filled = len(cells) - cells.count("")
        if cells == header:
            continue
        if any(cell.count(separator) >= len(header) - 1 for cell in cells if "\n" in cell):
            raise InputError(f"line {line}: a quote is left open and takes in the rows below")
        if line < header_line or (filled == 1 and not _looks_like_data(cells, columns)):
            notes.add("skipped as a title or remark", f"line {line}")
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line}: more cells than the header has; put quotes around a value that "
                f"contains {separator!r}"
            )
        if any(cell and not title for cell, title in zip(cells, header, strict=False)):
            notes.add("columns with no header are not used")
        cells += [""] * (len(header) - len(cells))
        rows[line] = {field: cells[column.index] for field, column in columns.items()}
        require_few(len(rows))
    return Sheet(separator, columns, rows)


def _looks_like_data(cells: list[str], columns: dict[str, Column]) -> bool:
    """A lone name or size in a known column is an unfinished row; a lone phrase is a remark."""
    known = "".join(cells[each.index] for each in columns.values() if each.index < len(cells))
    return len(known.split()) == 1 or known[:1].isdigit()


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            require_few(len(cells), "columns", 1000)
            # Two spellings of one host's name must not become two failure domains.
            yield line, [normalize("NFKC", cell).strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: not valid CSV ({error}); is a quote left open?") from None


def _lines(text: str) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        require_few(number, "lines", 30 * MAX_DISKS)
        if len(line) > _LONGEST_LINE:
            raise InputError(f"line {number}: over the limit of {_LONGEST_LINE:,} characters")
        yield line


def _find_header(text: str) -> tuple[str, int, list[str]]:
    nearest = ""
    for separator in ",;\t|":
        for line, cells in islice(_rows(text, separator), _ROWS_ABOVE_HEADER):
            fields = {meaning[0] for cell in cells if (meaning := _meaning(cell))}
            missing = [field for field in ("host", "size") if field not in fields]
            if not missing:
                return separator, line, cells
            if len(missing) == 1 and not nearest:
                names = ", ".join(_HEADERS[missing[0]][:3])
                nearest = f"line {line}: the header has no {missing[0]} column; name one of {names}"
    raise InputError(nearest or "there is no header row; name the columns, as in host,disk,size")


def _meaning(header: str) -> tuple[str, int, str] | None:
    """Return the field, rank and unit of a header such as `Capacity (TB)`."""
    word, unit = re.sub(r"[^\w%]|_", "", header[:100].lower()), ""
    if match := _WITH_UNIT.fullmatch(word):
        word, unit = match[1], match[2].replace("bytes", "b")
    return (*_FIELDS[word], unit) if word in _FIELDS else None


def _columns(header: list[str], line: int) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for index, cell in enumerate(header):
        if meaning := _meaning(cell):
            field, rank, unit = meaning
            rival = columns.get(field)
            if rival and (rival.rank, rival.unit) == (rank, unit):
                raise InputError(f"line {line}: two columns are headed {cell!r:.80}; keep one")
            if not rival or rank < rival.rank:
                columns[field] = Column(index, cell, unit, rank)
    return columns
