"""Whether a column such as `Drives` or `# Disk` counts disks or numbers them.

Its header suggests one reading. That is taken only if its cells agree.
"""

import re
from collections import defaultdict

from placement._util.errors import InputError
from placement.topology.importers.assembly import host_of
from placement.topology.importers.headers import bare_header
from placement.topology.importers.sheet import NO_VALUE, Sheet
from placement.topology.validation import MAX_DISKS

WHOLE_NUMBER = re.compile("([0-9]{1,9})(?:[.,]00?)?")
_UNCLEAR = {"quantity": ("disks", "drives"), "disk": ("disk", "drive", "device", "dev")}


def refuse_unclear_quantities(sheet: Sheet) -> None:
    field = "quantity" if "quantity" in sheet.columns else "disk"
    if field not in sheet.columns:
        return
    header = sheet.columns[field].header
    if bare_header(header) not in _UNCLEAR[field]:
        return
    cells = {
        line: row[field] for line, row in sheet.rows.items() if row[field].lower() not in NO_VALUE
    }
    numbers = {line: int(m[1]) for line in cells if (m := WHOLE_NUMBER.fullmatch(cells[line]))}
    if 2 * len(numbers) <= len(cells):
        return  # These are names, or quantities that are refused row by row.
    values = set(numbers.values())
    if values in ({0}, {1}):
        return  # Ones give a disk a row either way, and quantities of 0 leave nothing to import.
    of_host: dict[object, set[int]] = defaultdict(set)
    of_size: dict[object, set[int]] = defaultdict(set)
    for line, number in numbers.items():
        row = sheet.rows[line]
        of_host[host_of(row)].add(number)
        of_size[host_of(row), row["size"].casefold().replace(" ", "")].add(number)
    padded = any(re.match("0[0-9]", cell) for cell in cells.values())
    # Quantities seldom run in sequence, or take three rows for one size on one host.
    numbered = (
        any(len(each) > 2 or _has_run(each, 2) for each in of_size.values())
        or any(each >= {0, 1} or _has_run(each, 3) for each in of_host.values())
        or max(values) > MAX_DISKS
    )
    if field == "disk":
        settled = numbered or padded
    else:
        repeated_size = any(len(each) > 1 for each in of_size.values())
        settled = not (numbered or repeated_size or any(e >= {1, 2} for e in of_host.values()))
    if not settled:
        line = max(numbers, key=numbers.__getitem__)
        raise InputError(
            f"line {line}: {header}: {cells[line]!r} may be a quantity of disks or one "
            "disk's number; rename the column to Qty if it counts disks, or to Disk ID if it "
            "numbers them"
        )


def _has_run(numbers: set[int], length: int) -> bool:
    return any(numbers.issuperset(range(first, first + length)) for first in numbers)
