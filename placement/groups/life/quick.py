"""Faster constructors for the values that every write makes.

A frozen class sets each field through a call, which is too slow for routing a write.
Its twin is a subclass with plain assignments, whose values take the frozen class once filled.
"""

from __future__ import annotations

from typing import Any, TypeVar, cast

import attrs

from placement.groups.life.actions import Put
from placement.groups.life.rows import ObjectRow, SpaceRow, WaitingRow

Kind = TypeVar("Kind", bound=type)


def _twin(kind: Kind) -> Kind:
    def freeze(value: Any) -> None:
        value.__class__ = kind

    fields = {each.name: attrs.field(default=each.default) for each in attrs.fields(kind)}
    body = {"__attrs_post_init__": freeze}
    plain = attrs.make_class(kind.__name__, fields, class_body=body, eq=False, repr=False)
    thawed = {"__setattr__": object.__setattr__, "__delattr__": object.__delattr__, "__slots__": ()}
    twin = type(kind.__name__, (kind,), {**body, **thawed, "__init__": vars(plain)["__init__"]})
    return cast("Kind", twin)


new_put = _twin(Put)
new_object = _twin(ObjectRow)
new_space = _twin(SpaceRow)
new_request = _twin(WaitingRow)
