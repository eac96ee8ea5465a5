"""The legal changes of state. Asking for any other is an error, or a late event to ignore."""

from __future__ import annotations

from typing import Literal

from placement.groups.life.rows import GroupState, ObjectState

GroupCause = Literal["allocated", "cancelled", "sealed", "emptied"]
ObjectCause = Literal["quorum", "repair", "repair_over"]

# S4. A draining group's row is deleted when its last extent is back.
GROUP: dict[tuple[GroupState, GroupCause], GroupState] = {
    ("new", "allocated"): "active",
    ("new", "cancelled"): "draining",
    ("active", "sealed"): "sealed",
    ("sealed", "emptied"): "draining",
}

# A stored object's row is deleted at once. In the other states its blocks may still be written.
OBJECT: dict[tuple[ObjectState, ObjectCause], ObjectState] = {
    ("writing", "quorum"): "stored",
    ("stored", "repair"): "repairing",
    ("repairing", "repair_over"): "stored",
}
