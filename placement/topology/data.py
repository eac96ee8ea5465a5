"""A topology to and from plain data: the dicts, lists, text and numbers of a topology file."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, TypeVar

import attrs

from placement._util.errors import InputError
from placement._util.sizes import parse_size
from placement.topology.tiers import Tier, parse_scheme
from placement.topology.validation import MAX_DISKS, MAX_TIERS
from placement.topology.values import Disk, Instance, Topology

VERSION = 1
Value = TypeVar("Value")
Reader = Callable[[Any], Any]
_NULLS = ("null", "~")  # These come as text, since they may also be names.
_DEFAULTS: dict[type, dict[str, object]] = {
    kind: {field.name: field.default for field in attrs.fields(kind)}
    for kind in (Tier, Instance, Disk)
}


def to_data(topology: Topology) -> dict[str, Any]:
    """Return JSON-ready data in the shape of a topology file, with sizes in bytes.

    Settings at their defaults are left out. The order of the keys under `tiers` is significant.
    """
    data: dict[str, Any] = {"version": VERSION}
    if topology.replication_factor is not None:
        data["replication_factor"] = topology.replication_factor
    if topology.storage_classes:
        data["storage_classes"] = dict(topology.storage_classes)
    data["tiers"] = {tier.name: _tier_data(tier) for tier in topology.tiers}
    data["instances"] = [_instance_data(instance) for instance in topology.instances]
    return data


def from_data(data: object) -> Topology:
    """Return the topology in data of that shape. An `InputError` has the wrong part's `path`."""
    if not isinstance(data, Mapping):
        raise InputError(
            f"expected a topology, with the keys tiers and instances, not {_describe(data)}"
        )
    # The version is checked first, so that a newer file is not reported as having unknown keys.
    _at("version", _check_version, data.get("version", VERSION))
    fields = _record(_TOPOLOGY, ("tiers", "instances"), data)
    defaults = fields.pop("defaults", {})
    _at("defaults", partial(_tier, "defaults", {"scheme": "1+1"}), defaults)
    fields["tiers"] = _at("tiers", partial(_tiers, _record(_TIER, (), defaults)), fields["tiers"])
    return Topology(**fields)


def _changed(value: object, keys: Collection[str]) -> dict[str, Any]:
    defaults = _DEFAULTS[type(value)]
    return {key: item for key in keys if (item := getattr(value, key)) != defaults[key]}


def _tier_data(tier: Tier) -> dict[str, Any]:
    data = _changed(tier, _TIER) | {"scheme": str(tier.scheme)}
    return data | {"max_members": dict(tier.max_members)} if tier.max_members else data


def _instance_data(instance: Instance) -> dict[str, Any]:
    data = _changed(instance, _INSTANCE)
    if instance.replicaset == Instance(instance.name).replicaset:
        del data["replicaset"]
    if instance.failure_domain:
        data["failure_domain"] = dict(instance.failure_domain)
    data["disks"] = [_changed(disk, _DISK) for disk in instance.disks]
    return data


def _at(step: str | int, read: Callable[[Any], Value], data: object) -> Value:
    try:
        return read(data)
    except InputError as error:
        if not error.path and isinstance(step, str):
            raise InputError(f"{step!r:.80}: {error}", (step,)) from None
        raise InputError(str(error), (step, *error.path)) from None


def _describe(data: object) -> str:
    if data is None:
        return "nothing"
    if isinstance(data, Mapping | list | tuple):
        return "a mapping" if isinstance(data, Mapping) else "a list"
    return f"{data!r:.80}"


def _mapping(data: object) -> Mapping[str, Any]:
    if not isinstance(data, dict | Mapping):
        raise InputError(f"expected keys with values, as in {{key: value}}, not {_describe(data)}")
    return data


def _record(readers: dict[str, Reader], required: Collection[str], data: object) -> dict[str, Any]:
    fields = {}
    for key, item in _mapping(data).items():
        if key not in readers:
            raise InputError(f"unknown key {key!r:.80}; {_suggest(str(key), readers)}", (key,))
        if item is not None and (value := _at(key, readers[key], item)) is not None:
            fields[key] = value
    for key in required:
        if key not in fields:
            raise InputError(f"{key!r} is missing", (key,))
    return fields


def _suggest(key: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    if ":" in key:
        return "put a space after the colon"
    if key[:1].isdigit():
        return "a comma ends a value, so write numbers like 1920GB or 1.92TB"
    close = get_close_matches(key.lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(known)}"


def _list_of(read: Reader, data: object) -> list[Any]:
    if data in _NULLS:
        return []
    if not isinstance(data, list | tuple):
        raise InputError(f"expected a list, each item after a dash, not {_describe(data)}")
    if len(data) > MAX_DISKS:
        raise InputError(f"the list has {len(data):,} items; the limit is {MAX_DISKS:,}")
    return [_at(index, read, item) for index, item in enumerate(data)]


def _text(data: object) -> str:
    if not isinstance(data, str):
        raise InputError(f"expected text, not {_describe(data)}")
    return data


def _state(data: object) -> str:
    return _text(data).lower()


def _by_name(read: Reader, data: object) -> dict[str, Any]:
    if data in _NULLS:
        return {}
    for key, item in _mapping(data).items():
        if item is None and ":" in _text(key):
            raise InputError(f"{key!r:.80} has no value; put a space after the colon", (key,))
    return {_text(key): _at(key, read, item) for key, item in _mapping(data).items()}


def _number(data: object) -> float | None:
    if isinstance(data, int | float):
        return data
    if data in _NULLS:
        return None
    if isinstance(data, str) and re.fullmatch(r"[-+]?[0-9]{1,400}", data):
        return int(data)
    if isinstance(data, str) and re.fullmatch(
        r"[-+]?([0-9]+\.?|[0-9]*\.[0-9]+)([eE][-+]?[0-9]+)?", data
    ):
        return int(number) if (number := float(data)).is_integer() else number
    raise InputError(f"expected a number, not {_describe(data)}")


def _size(data: object) -> int:
    if type(data) is int:
        return data
    if not isinstance(data, str):
        raise InputError(f"expected a size like 8TiB or 4096, not {_describe(data)}")
    return parse_size(data)


def _check_version(data: object) -> None:
    if data not in (VERSION, f"{VERSION}", f"{VERSION}.0"):
        raise InputError(f"this release reads version {VERSION}, not {_describe(data)}")


def _tiers(defaults: dict[str, Any], data: Mapping[str, Any]) -> list[Tier]:
    if len(data) > MAX_TIERS:
        raise InputError(f"the topology has {len(data):,} tiers; the limit is {MAX_TIERS}")
    return [_at(name, partial(_tier, name, defaults), item) for name, item in data.items()]


def _tier(name: str, defaults: dict[str, Any], data: object) -> Tier:
    settings = defaults | _record(_TIER, (), {} if data in (None, *_NULLS) else data)
    if "scheme" not in settings:
        raise InputError("the tier needs a scheme, as in {scheme: 4+2}, here or under defaults")
    return Tier(name, **settings)


def _disk(data: object) -> Disk:
    return Disk(**_record(_DISK, ("name", "size"), data))


def _instance(data: object) -> Instance:
    return Instance(**_record(_INSTANCE, ("name",), data))


_TIER: dict[str, Reader] = {
    "scheme": lambda data: parse_scheme(_text(data)),
    "inline_max": _size,
    "stripe_size": _size,
    "pg_size_max": _size,
    "extent_size": _size,
    "spare_extents": _number,
    "refill_after_s": _number,
    "write_tolerance": _number,
    "max_members": partial(_by_name, _number),
    "scatter": _state,
    "code": _state,
    "small_block": _size,
    "repair_reserve": lambda data: None if data in _NULLS else _size(data),
}
_DISK: dict[str, Reader] = {
    "name": _text,
    "subdomain": _text,
    "size": _size,
    "tier": _text,
    "used": _size,
    "state": _state,
}
_INSTANCE: dict[str, Reader] = {
    "name": _text,
    "replicaset": _text,
    "failure_domain": partial(_by_name, _text),
    "state": _state,
    "disks": partial(_list_of, _disk),
}
_TOPOLOGY: dict[str, Reader] = {
    "version": _check_version,
    "defaults": _mapping,
    "replication_factor": _number,
    "storage_classes": partial(_by_name, _text),
    "tiers": _mapping,
    "instances": partial(_list_of, _instance),
}
SIZE_KEYS = {"repair_reserve", *(key for key, read in (_TIER | _DISK).items() if read is _size)}
