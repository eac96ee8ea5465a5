"""The versioned JSON form that records and messages share."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import TypeVar

import cattrs

from placement.topology.errors import InputError
from placement.vbuckets.maps import VBucketMap

T = TypeVar("T")

FORMAT = 1

_converter = cattrs.Converter()
_converter.register_unstructure_hook(bytes, lambda data: b64encode(data).decode())
_converter.register_structure_hook(bytes, lambda text, _: b64decode(text, validate=True))
_converter.register_unstructure_hook(VBucketMap, VBucketMap.to_json)
_converter.register_structure_hook(VBucketMap, lambda text, _: VBucketMap.from_json(text))
_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def dump(value: object) -> str:
    """Write a record or a message on one line. Its class's name is part of the format."""
    fields = _converter.unstructure(value)
    return _compact({"format": FORMAT, "kind": type(value).__name__, **fields})


def load(text: str | bytes, kinds: Mapping[str, type[T]], what: str) -> T:
    """Read what `dump` wrote, if it is one of `kinds`."""
    try:
        fields = json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{what} is not JSON: {error}") from None
    if not isinstance(fields, dict) or "format" not in fields:
        raise InputError(f"{what} has no format number, so stripeplan did not write it")
    if fields["format"] != FORMAT:
        raise InputError(
            f"{what} has format {fields['format']!r:.40}, but this release reads format {FORMAT}"
        )
    kind = kinds.get(str(fields.get("kind")))
    if kind is None:
        raise InputError(
            f"{what} is of kind {fields.get('kind')!r:.40}; expected {', '.join(kinds)}"
        )
    try:
        return _converter.structure(fields, kind)
    except cattrs.BaseValidationError as error:
        raise InputError(f"{what} is damaged: {cattrs.transform_error(error)[0]:.200}") from None
