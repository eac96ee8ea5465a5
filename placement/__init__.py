"""Decide where a storage system's data goes. Pure and deterministic: no I/O, clock or chance."""

from placement.groups import Group, Member, Plan, Refusal, plan, plan_group
from placement.topology import (
    Disk,
    InputError,
    Instance,
    Position,
    Scheme,
    Tier,
    Topology,
    dumps,
    load,
    loads,
)

__all__ = [
    "Disk",
    "Group",
    "InputError",
    "Instance",
    "Member",
    "Plan",
    "Position",
    "Refusal",
    "Scheme",
    "Tier",
    "Topology",
    "dumps",
    "load",
    "loads",
    "plan",
    "plan_group",
]
