"""How much fits, what a failure does, and how likely loss is, all from the real planner."""

from placement.capacity.bursts import Burst
from placement.capacity.changes import Effect, TierEffect, UsableChange, WhatIf, what_if
from placement.capacity.choices import SchemeChoice, Schemes, UnfitScheme, schemes
from placement.capacity.damage import Damage
from placement.capacity.models import Assumptions, Risk
from placement.capacity.rebuild import Rebuild
from placement.capacity.rescheme import with_scheme
from placement.capacity.results import to_data
from placement.capacity.risks import Durability, TierDurability, durability, group_risk
from placement.capacity.space import Capacity, DiskSpace, TierCapacity, capacity
from placement.capacity.stranding import Stranding
from placement.capacity.sweeps import Failure, Sweep, sweep

__all__ = [
    "Assumptions",
    "Burst",
    "Capacity",
    "Damage",
    "DiskSpace",
    "Durability",
    "Effect",
    "Failure",
    "Rebuild",
    "Risk",
    "SchemeChoice",
    "Schemes",
    "Stranding",
    "Sweep",
    "TierCapacity",
    "TierDurability",
    "TierEffect",
    "UnfitScheme",
    "UsableChange",
    "WhatIf",
    "capacity",
    "durability",
    "group_risk",
    "schemes",
    "sweep",
    "to_data",
    "what_if",
    "with_scheme",
]
