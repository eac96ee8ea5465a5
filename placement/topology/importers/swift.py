"""The listing that `swift-ring-builder object.builder` prints."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from placement.topology.errors import InputError
from placement.topology.importers.assembly import (
    Found,
    Imported,
    Notes,
    Schemes,
    assemble,
    require_few,
)
from placement.topology.sizes import parse_size
from placement.topology.text import require_small, within
from placement.topology.validation import MAX_DISKS
from placement.topology.values import Disk

# Swift's guide suggests a weight of 100 for each TB.
USUAL_WEIGHT_UNIT = "10GB"
_HOW = "save the whole output of `swift-ring-builder object.builder`"
_TOTAL = re.compile(r"\bzones, ([0-9]{1,9}) devices\b", re.IGNORECASE)
# Older releases put a space before each port, and the oldest have no replication address.
_DEVICE = re.compile(
    r"[0-9]+ (?P<region>[0-9]+) (?P<zone>[0-9]+) \[?(?P<host>[^\s\]]+)\]?[: ](?P<port>[0-9]+) "
    r"(?:\S+[: ][0-9]+ )?(?P<name>\S+) (?P<weight>[0-9]{1,20}(?:\.[0-9]{1,20})?) "
    r"[0-9]+ -?[0-9.]+(?P<removed> DEL\b)?(?: .*)?"
)
_LONGEST_ROW = 1000


def import_swift(
    text: str, scheme: Schemes, *, sites: str | None = None, weight_unit: int | str | None = None
) -> Imported:
    """Import a Swift ring as one tier, with the labels `region`, `zone` and `host`.

    A disk's size is its weight times `weight_unit`, by default 10GB.
    `sites="region"` makes each region a site with a full copy of the data.
    """
    notes = Notes()
    if weight_unit is None:
        notes.add(f"a ring has no sizes, so the weight unit is taken as {USUAL_WEIGHT_UNIT}")
    with within("weight unit"):
        unit = parse_size(USUAL_WEIGHT_UNIT if weight_unit is None else weight_unit)
        if unit < 1:
            raise InputError("it must be at least one byte")
    devices = dict(_devices(text, notes))
    spellings = Counter((device["host"], device["name"]) for device in devices.values())
    found = []
    for place, device in devices.items():
        host, name, region = device["host"], device["name"], f"r{device['region']}"
        if spellings[host, name] > 1:
            name += f":{device['port']}"
        size = int(Fraction(device["weight"]) * unit)
        if not size:
            notes.add("left out, being of weight 0 and unknown size", f"{host}/{name}")
            continue
        if device["removed"]:
            notes.add("draining, being marked DEL", f"{host}/{name}")
        with within(place):
            disk = Disk(name, size, state="draining" if device["removed"] else "active")
        labels = {"region": region, "zone": f"{region}z{device['zone']}", "host": host}
        found.append(Found(disk, labels, place))
    for label in ("region", "zone"):
        _drop_if_hosts_straddle(label, found, notes)
    return assemble(found, scheme, sites, notes)


def _devices(text: str, notes: Notes) -> Iterator[tuple[str, re.Match[str]]]:
    require_small(len(text))
    stated, listed, in_table = None, 0, False
    for number, line in enumerate(io.StringIO(text.removeprefix("\ufeff"), newline=None), 1):
        require_few(number, "lines", 10 * MAX_DISKS)
        row = " ".join(line[:_LONGEST_ROW].split())
        is_header = row.lower().startswith("devices:")
        if not in_table:
            in_table = is_header
            stated = int(total[1]) if (total := _TOTAL.search(row)) else stated
        elif device := _DEVICE.fullmatch(row):
            listed += 1
            require_few(listed)
            yield f"line {number}", device
        elif is_header or _TOTAL.search(row):
            raise InputError(f"line {number}: a second ring starts; import one at a time")
        elif row[:1].isdigit():
            raise InputError(
                f"line {number}: expected a device's id, region, zone, address, name, weight, "
                f"partitions and balance, not {row!r:.120}"
            )
        elif row:
            notes.add("skipped, being no device", f"line {number}")
    if not in_table:
        raise InputError(f"no line starts with 'Devices:'; {_HOW}")
    if stated not in (None, listed):
        raise InputError(f"the ring has {stated:,} devices, but {listed:,} are listed; {_HOW}")


def _drop_if_hosts_straddle(label: str, found: list[Found], notes: Notes) -> None:
    """Swift lets one machine's disks lie in several zones; they still fail together."""
    homes = dict.fromkeys((each.labels["host"], each.labels[label]) for each in found)
    counts = Counter(host for host, _ in homes)
    if straddling := [host for host, count in counts.items() if count > 1]:
        notes.add(f"left out the label {label}, as some hosts are in several", *straddling)
        for each in found:
            del each.labels[label]
