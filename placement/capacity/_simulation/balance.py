"""What the administrator's `Balance` would move (F9)."""

from __future__ import annotations

from collections.abc import Sequence

from placement.capacity._simulation.packing import object_bytes
from placement.capacity._simulation.traffic import Traffic, hosts_of
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.drift import FairShares
from placement.groups.planning.pool import Pool


def balance_traffic(pool: Pool, used: Sequence[int]) -> Traffic:
    """Return what brings each disk to its fair share. Disks that are all near theirs stay so."""
    chooser, traffic, hosts = Chooser(pool, used), Traffic(), hosts_of(pool)
    serving = list(map(chooser.in_service, pool.slots))
    if chooser.refusal or not any(serving):
        return traffic
    fair = FairShares(chooser, [slot.disk.size * serving[slot.index] for slot in pool.slots])
    for cell in pool.cells:
        loads = {s: used[s.index] for s in cell if serving[s.index] and s in fair.paths}
        surplus = fair.surplus(loads)
        if all(abs(size) <= fair.tolerances[s.index] for s, size in surplus.items()):
            continue
        for slot, size in surplus.items():
            # Only fragments are copied, without the headroom in their blocks.
            moved = (
                object_bytes(pool.tier, abs(size) * pool.tier.scheme.width) // pool.tier.scheme.k
            )
            traffic.disks[slot.member] = moved
            if pool.layout == "spread":
                (traffic.sent if size > 0 else traffic.received)[hosts[slot.index]] += moved
    return traffic
