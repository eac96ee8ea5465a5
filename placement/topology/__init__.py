"""What a cluster consists of: tiers, instances and disks."""

from placement.topology.errors import InputError
from placement.topology.positions import Position
from placement.topology.tiers import Scheme, Tier
from placement.topology.values import Disk, Instance, Topology

__all__ = ["Disk", "InputError", "Instance", "Position", "Scheme", "Tier", "Topology"]
