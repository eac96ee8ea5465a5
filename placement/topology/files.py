"""Reading and writing topology files."""

import json
import os
import re
from functools import lru_cache
from typing import Any

from placement._util.errors import InputError, require_kind
from placement._util.text import read_stream, require_small, within
from placement.topology.data import SIZE_KEYS, from_data, to_data
from placement.topology.values import Topology

_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_./-]*")
# These words are quoted, because other YAML tools read them as booleans or null.
_KEYWORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_UNITS = [
    (base**power, prefix + suffix)
    for power, prefix in enumerate("KMGTPE", 1)
    for base, suffix in ((1024, "iB"), (1000, "B"))
]


def load(path: str | os.PathLike[str]) -> Topology:
    """Read a YAML or JSON topology file.

    Raises `InputError`, naming the file and the line, or `OSError` if the file cannot be read.
    """
    with open(path, "rb") as stream, within(path):
        return loads(read_stream(stream))


def loads(text: str) -> Topology:
    """Read a topology from YAML or JSON text. An `InputError` names the line."""
    from placement.topology.yaml_tree import YamlDocument  # PyYAML is slow to import.

    require_kind("a topology's text", text, str)
    require_small(len(text))
    document = YamlDocument(text)
    try:
        return from_data(document.tree)
    except InputError as error:
        raise InputError(f"line {document.line_of(error.path)}: {error}", error.path) from None


def dumps(topology: Topology) -> str:
    """Return the topology as YAML, one disk a line. `loads` reads it back equal."""
    # PyYAML's C emitter cannot indent the lists, and its Python emitter is many times slower.
    data = to_data(topology)
    tiers, instances = data.pop("tiers"), data.pop("instances")
    lines = [_entry(key, value) for key, value in data.items()]
    lines += ["tiers:", *(f"  {_quoted(name)}: {_flow(tier)}" for name, tier in tiers.items())]
    lines.append("instances:")
    for instance in instances:
        disks = instance.pop("disks")
        lines.append("  - " + "\n    ".join(_entry(*entry) for entry in instance.items()))
        lines.append("    disks:" if disks else "    disks: []")
        lines += [f"      - {_flow(disk)}" for disk in disks]
    return "\n".join(lines) + "\n"


def _flow(record: dict[str, Any]) -> str:
    return "{" + ", ".join(_entry(key, value) for key, value in record.items()) + "}"


def _entry(key: str, value: Any) -> str:
    if key in SIZE_KEYS:
        value = _exact_size(value)
    elif isinstance(value, dict):
        items = ((k, _quoted(v) if isinstance(v, str) else v) for k, v in value.items())
        value = "{" + ", ".join(f"{_quoted(k)}: {v}" for k, v in items) + "}"
    elif isinstance(value, str) and key != "scheme":
        value = _quoted(value)
    return f"{key}: {value}"


def _quoted(text: str) -> str:
    plain = _WORD.fullmatch(text) and text.lower() not in _KEYWORDS
    return text if plain else json.dumps(text, ensure_ascii=False)


@lru_cache(maxsize=256)
def _exact_size(size: int) -> str:
    """Return the exact spelling with the shortest number, of at most three decimals."""
    spellings = []
    for unit, name in reversed(_UNITS):
        if size >= unit and size * 1000 % unit == 0:
            thousandths = size * 1000 // unit
            number = f"{thousandths // 1000}.{thousandths % 1000:03}".rstrip("0").rstrip(".")
            spellings.append(number + name)
    return min([*spellings, str(size)], key=lambda spelling: len(spelling.rstrip("KMGTPEiB")))
