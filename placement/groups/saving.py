"""Rows, events and actions as JSON. Each carries the tag of its type and the format's version."""

from __future__ import annotations

import marshal
import math
from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, get_args, get_type_hints

from msgspec import json

from placement._util.converter import Format, Reader, exactly, list_reader
from placement._util.errors import InputError, require_kind
from placement._util.sizes import GIB, format_size
from placement._util.text import require_small
from placement.groups import actions, events, rows
from placement.groups.shares import DiskId, Extents
from placement.topology.positions import Position
from placement.topology.tiers import BLOCK_HEADROOM, Tier

if TYPE_CHECKING:
    from cattrs import Converter

MAX_STATE_BYTES = 8 * GIB  # About 35 million objects, which take twice that in memory.
LIST_TYPES = DiskId, Position, Extents  # These are written as lists of their fields.
TYPES: dict[str, type] = {
    "SettingsRow": rows.SettingsRow, "TierRow": rows.TierRow, "InstanceRow": rows.InstanceRow,
    "DiskRow": rows.DiskRow, "ChainRow": rows.ChainRow, "StoppedRow": rows.StoppedRow,
    "GroupRow": rows.GroupRow, "SpaceRow": rows.SpaceRow, "WaitingRow": rows.WaitingRow,
    "PassedRow": rows.PassedRow, "ObjectRow": rows.ObjectRow, "RestartRow": rows.RestartRow,
    "ErrandRow": rows.PendingAllocationRow, "RestingRow": rows.QuarantinedBlocksRow,
    "Form": events.Form, "Joined": events.Joined, "InstanceChanged": events.InstanceChanged,
    "DiskAdded": events.DiskAdded, "DiskChanged": events.DiskChanged,
    "DiskRemoved": events.DiskRemoved, "TierAdded": events.TierAdded,
    "RestorePlacement": events.RestorePlacement, "Done": events.Done, "Refused": events.Refused,
    "OpenGroup": events.OpenGroup, "Grow": events.Grow, "Seal": events.Seal, "Drain": events.Drain,
    "InUse": events.InUse, "Switch": events.Switch, "DropMove": events.DropMove,
    "Write": events.Write, "Written": events.Written, "Delete": events.Delete,
    "Damaged": events.Damaged, "StartRepair": events.StartRepair, "Repaired": events.Repaired,
    "Tick": events.Tick, "Restarted": events.Restarted, "Adopted": events.Adopted,
    "Review": events.Review, "NoGroup": events.NoGroup, "PassOn": events.PassOn,
    "Allocate": actions.Allocate, "Release": actions.Release, "Put": actions.Put,
    "Repair": actions.Repair, "Stored": actions.Stored, "Inline": actions.Inline,
    "NoRoom": actions.NoRoom, "TooLarge": actions.TooLarge, "Adopt": actions.Adopt,
    "Log": actions.Log, "WeightsRow": rows.WeightsRow, "BalanceRow": rows.BalanceRow,
    "DiskResized": events.DiskResized, "Relabelled": events.Relabelled, "Retired": events.Retired,
    "TierChanged": events.TierChanged, "Balance": events.Balance, "HandOver": events.HandOver,
    "RetryDisk": events.RetryDisk, "Relocate": events.Relocate, "MakeCopy": events.MakeCopy,
    "Copied": events.Copied, "FreeBlocksRow": rows.FreeBlocksRow, "PauseRow": rows.PauseRow,
}  # fmt: skip


def to_json(value: rows.Row | events.Event | actions.Action) -> str:
    """Return a row, an event or an action as one line of JSON."""
    return _loadable(FORMAT.dump(value))


def from_json(text: str) -> Any:
    """Return the row, event or action that `to_json` wrote, or raise `InputError`."""
    return FORMAT.untagged(_parsed(text))


def dump_rows(state: Iterable[rows.Row]) -> str:
    lines = ",\n".join(map(_encode, map(FORMAT.tagged, state)))
    return _loadable(f'{{"version":{FORMAT.version},"rows":[\n{lines}\n]}}\n')


def _encode(data: object) -> str:
    """Every write stores two rows, and this takes a fifth of the standard library's time."""
    try:
        return json.encode(data).decode()
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object!r:.80} is not Unicode text") from None


def _loadable(text: str) -> str:
    if len(text) > MAX_STATE_BYTES:
        limit = format_size(MAX_STATE_BYTES)
        raise InputError(f"this would pass the limit of {limit} for one text; save it row by row")
    return text


def load_rows(text: str) -> list[Any]:
    data = _parsed(text)
    if list(data) != ["rows"] or not isinstance(state := data["rows"], list):
        raise InputError("a saved cluster has a version and a list of rows, and nothing else")
    try:
        for index, row in enumerate(state):
            state[index] = FORMAT.untagged(row)
    except InputError as error:
        raise InputError(f"row {index + 1}: {error}") from None
    return state


def _parsed(text: str) -> dict[str, Any]:
    require_kind("saved state", text, str)
    require_small(len(text), MAX_STATE_BYTES)
    return FORMAT.parse(text)


def _scalar(data: Any, kind: type) -> Any:
    if type(data) is int and not -(2**63) <= data < 2**63:
        raise InputError("the number is too large")
    return _one_copy(data) if type(data) is kind else exactly(data, kind)


def _word(data: Any, kind: Any) -> Any:
    if data not in kind.__args__:
        raise InputError(f"expected one of {', '.join(get_args(kind))}, not {data!r:.40}")
    return _one_copy(data)


def _seconds(data: Any, _: type) -> float:
    if data == "never":
        return math.inf
    if type(data) is float and math.isfinite(data):
        return data
    return float(_scalar(data, int))


def _caching_reader(kind: Any, made: Converter) -> Reader:
    """Return a reader that gives one copy for equal lists, and checks each only once.

    The key is marshalled because that, unlike equality, tells 1 from 1.0 and from true.
    """
    read = list_reader(kind, made)
    most = 1 << 17 if kind in LIST_TYPES else 1 << 13
    cached = lru_cache(most)(lambda key: read(marshal.loads(key), kind))
    return lambda data, _: cached(marshal.dumps(data, 2))


@lru_cache(maxsize=1 << 14, typed=True)
def _one_copy(value: Any) -> Any:
    """Return one copy of equal values: most of a large state is the same few over and over."""
    return value


def _member_of(data: Any, union: Any) -> Any:
    value = FORMAT.untagged(data)
    if not isinstance(value, union):
        raise InputError(f"{type(value).__name__} does not belong here")
    return value


def _tier_reader(made: Converter) -> Reader:
    """Version 1 had no `small_block`: it followed from `inline_max`, and its groups keep it."""
    from cattrs.gen import make_dict_structure_fn

    read = make_dict_structure_fn(Tier, made)

    def migrated(data: Any, _: Any) -> Tier:
        small_block = 2 * exactly(data, dict).get("inline_max", BLOCK_HEADROOM) or BLOCK_HEADROOM
        return read({"small_block": small_block, **data}, Tier)

    return migrated


def _configure(made: Converter) -> None:
    for kind in int, str:
        made.register_structure_hook(kind, _scalar)
    made.register_structure_hook_func(lambda kind: getattr(kind, "__origin__", 0) is Literal, _word)
    made.register_structure_hook(float, _seconds)
    made.register_unstructure_hook(float, lambda s: "never" if s == math.inf else float(s))
    for listed in LIST_TYPES:
        made.register_unstructure_hook(listed, attrgetter(*get_type_hints(listed)))
        made.register_structure_hook(listed, _caching_reader(listed, made))
    made.register_structure_hook_factory(lambda kind: ... in get_args(kind), _caching_reader)
    adopted = rows.SpaceRow | rows.ListedRow | rows.QuarantinedBlocksRow
    for union in actions.Allocate | actions.Release, adopted:
        made.register_unstructure_hook(union, FORMAT.tagged)
        made.register_structure_hook(union, _member_of)
    made.register_structure_hook(Tier, _tier_reader(made))
    made.register_unstructure_hook(rows.Contents, tuple)


_UNKNOWN = "expected a row, an event or an action, not type {tag!r:.80}"
FORMAT = Format(
    "version", "type", TYPES, _configure, unknown_tag=_UNKNOWN, version=2, encode=_encode
)
