"""Refusing an argument of the wrong type before it is stored or gives a wrong answer."""

from collections.abc import Iterable, Mapping
from operator import index
from typing import TypeVar

from placement.topology.errors import InputError

T = TypeVar("T")


def require_kind(what: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{what} must be a {kind.__name__}, not {type(value).__name__}")


def whole(what: str, value: int) -> int:
    """Return a plain `int`, also for one of numpy's, which JSON cannot hold."""
    try:
        return index(value)
    except TypeError:
        raise InputError(f"{what} must be a whole number, not {value!r:.80}") from None


def several(what: str, values: Iterable[T]) -> Iterable[T]:
    """Refuse one text, which would pass for its letters, and a dict, which would for its keys."""
    if isinstance(values, (str, bytes)):
        raise InputError(f"expected a list of {what}, not the text {values!r:.80}")
    if isinstance(values, Mapping) or not isinstance(values, Iterable):
        raise InputError(f"expected a list of {what}, not {type(values).__name__}")
    return values
