"""The life of placement groups, as state machines without I/O. `Cluster` is the way in."""

from placement.groups.life.actions import (
    Action,
    Adopt,
    Allocate,
    Inline,
    Location,
    Log,
    NoRoom,
    Put,
    Release,
    Repair,
    Stored,
    TooLarge,
)
from placement.groups.life.cluster import Cluster, Outcome
from placement.groups.life.events import (
    Adopted,
    ClusterEvent,
    Damaged,
    Delete,
    DiskAdded,
    DiskChanged,
    DiskRemoved,
    Done,
    Event,
    Form,
    InstanceChanged,
    Joined,
    OwnerEvent,
    Refused,
    Repaired,
    Restarted,
    RestorePlacement,
    StartRepair,
    Tick,
    TierAdded,
    Write,
    Written,
)
from placement.groups.life.reports import DiskStatus, GroupStatus
from placement.groups.life.rows import ClusterRow, OwnerRow, Row
from placement.groups.life.saving import from_json, to_json
from placement.groups.life.values import DiskId, EventError, Extents, Share, Span

__all__ = [
    "Action", "Adopt", "Adopted", "Allocate", "Cluster", "ClusterEvent", "ClusterRow", "Damaged",
    "Delete", "DiskAdded", "DiskChanged", "DiskId", "DiskRemoved", "DiskStatus", "Done", "Event",
    "EventError", "Extents", "Form", "GroupStatus", "Inline", "InstanceChanged", "Joined",
    "Location", "Log", "NoRoom", "Outcome", "OwnerEvent", "OwnerRow", "Put", "Refused", "Release",
    "Repair", "Repaired", "Restarted", "RestorePlacement", "Row", "Share", "Span", "StartRepair",
    "Stored", "Tick", "TierAdded", "TooLarge", "Write", "Written", "from_json", "to_json",
]  # fmt: skip
