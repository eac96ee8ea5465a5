"""Finding the table in a CSV file, and its columns and rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from unicodedata import normalize

from attrs import frozen

from placement._util.errors import InputError
from placement.topology.importers.assembly import ImportNotes, check_limit, host_of, plain_text
from placement.topology.importers.headers import HEADERS, OPTIONAL_LABELS, USAGE, parse_header
from placement.topology.validation import MAX_DISKS

NO_VALUE = ("", "-", "n/a")
_TOTAL = re.compile(r"(?:.* )?(?:sub-?)?totals?:?|(?:sub-?)?totals? .*|sum:?", re.IGNORECASE)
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
    """A table. `rows` maps each line number to the cells of the known columns."""

    separator: str
    columns: dict[str, Column]
    rows: dict[int, dict[str, str]]


def read_sheet(text: str, notes: ImportNotes) -> Sheet:
    text = plain_text(text)
    separator, header_line, header = _find_header(text)
    columns = _columns(header, header_line)
    rows = {}
    filled_rows = (row for row in _rows(text, separator) if any(row[1]))
    for count, (line, cells) in enumerate(filled_rows):
        check_limit(count, "rows", 2 * MAX_DISKS)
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
        row = {field: cells[column.index] for field, column in columns.items()}
        if _is_total(row):
            notes.add("skipped as a total", f"line {line}")
            continue
        rows[line] = row
        check_limit(len(rows))
    for field in [field for field in columns if not _holds_its_field(field, rows.values())]:
        del columns[field]
        for row in rows.values():
            del row[field]
    used = {column.index for column in columns.values()}
    if unused := [cell for index, cell in enumerate(header) if cell and index not in used]:
        notes.add("columns not used", *unused)
    return Sheet(separator, columns, rows)


def _holds_its_field(field: str, rows: Iterable[dict[str, str]]) -> bool:
    """Tell from its cells whether a column is what its header suggests.

    `Available` may hold yes or no, and `Location` may hold each disk's bay.
    """
    if field in USAGE:
        return any(re.search("[0-9]", row[field]) for row in rows)
    if field in OPTIONAL_LABELS:
        places = {(host_of(row), row[field].casefold()) for row in rows}
        return len(places) == len({host for host, _ in places})
    return True


def _is_total(row: dict[str, str]) -> bool:
    """A total has the word in place of its most specific name, as in `Total` or `n1 Total`."""
    name = row.get("disk") or row["host"]
    return any(map(_TOTAL.fullmatch, [name] if name else row.values()))


def _looks_like_data(cells: list[str], columns: dict[str, Column]) -> bool:
    """Whether a row's only cell is one word or a number in a known column, and so no remark."""
    known = "".join(cells[each.index] for each in columns.values() if each.index < len(cells))
    return len(known.split()) == 1 or known[:1].isdigit()


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            check_limit(len(cells), "columns", 1000)
            # Two spellings of one host's name must not become two failure domains.
            yield line, [normalize("NFKC", cell).strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: not valid CSV ({error}); is a quote left open?") from None


def _lines(text: str) -> Iterator[str]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        check_limit(number, "lines", 30 * MAX_DISKS)
        if len(line) > _LONGEST_LINE:
            raise InputError(f"line {number}: over the limit of {_LONGEST_LINE:,} characters")
        yield line


def _find_header(text: str) -> tuple[str, int, list[str]]:
    nearest = ""
    for separator in ",;\t|":
        for line, cells in islice(_rows(text, separator), _ROWS_ABOVE_HEADER):
            fields = {meaning[0] for cell in cells if (meaning := parse_header(cell))}
            missing = [field for field in ("host", "size") if field not in fields]
            if not missing:
                return separator, line, cells
            if len(missing) == 1 and not nearest:
                names = ", ".join(HEADERS[missing[0]][:3])
                nearest = f"line {line}: the header has no {missing[0]} column; name one of {names}"
    raise InputError(nearest or "there is no header row; name the columns, as in host,disk,size")


def _columns(header: list[str], line: int) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for index, cell in enumerate(header):
        if meaning := parse_header(cell):
            field, rank, unit = meaning
            earlier = columns.get(field)
            if earlier and (earlier.rank, earlier.unit) == (rank, unit):
                raise InputError(f"line {line}: two columns are headed {cell!r:.80}; keep one")
            if not earlier or rank < earlier.rank:
                columns[field] = Column(index, cell, unit, rank)
    return columns
