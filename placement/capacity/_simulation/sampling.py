"""Smaller topologies that stand for a pool when many schemes are tried."""

from __future__ import annotations

from attrs import evolve

from placement.groups.planning.pool import Domain, Pool
from placement.topology.positions import replication_factor
from placement.topology.values import Topology

# A sample has at least so many of each. A rebuild is then as fast as on the whole pool, since the
# network of the failed disk's own host limits it.
SAMPLED_DISKS, SAMPLED_DOMAINS = 1000, 48


def pool_alone(topology: Topology, pool: Pool) -> Topology:
    """Return a topology that has this pool unchanged, and no other disks."""
    # An instance's position depends on its replicaset and on the replication factor (P1).
    replicasets, tier = {each.position.replicaset for each in pool.instances}, pool.tier
    instances = [
        evolve(each, disks=[disk for disk in each.disks if disk.tier == tier.name])
        for each in topology.instances
        if each.replicaset in replicasets and each.site == pool.site
    ]
    labels = {label for each in instances for label, _ in each.domain}
    limits = {label: most for label, most in tier.max_members if label in labels}
    if len(topology.sites) > 1:  # A second site decides the layout (L1).
        elsewhere = next(each for each in topology.live_instances if each.site != pool.site)
        instances.append(evolve(elsewhere, disks=()))
    return Topology([evolve(tier, max_members=limits)], instances, replication_factor(topology))


def sample_of(topology: Topology, pool: Pool) -> Topology | None:
    """Return domains of a spread pool at even steps through its racks and sizes, if it is large."""
    step = min(len(pool.slots) // SAMPLED_DISKS, len(pool.domains) // SAMPLED_DOMAINS)
    racks = {rack: n for n, rack in enumerate(dict.fromkeys(d.parent for d in pool.domains))}
    if pool.layout != "spread" or step < 2 or any(not i.domain.labels for i in pool.instances):
        return None

    def order(domain: Domain) -> tuple[int, int]:
        return racks[domain.parent], sum(slot.disk.size for slot in domain.slots)

    kept = sorted(pool.domains, key=order)[step // 2 :: step]
    instances = [each.instance for domain in kept for each in domain.instances if not each.vacant]
    return evolve(
        topology,
        instances=instances,
        tiers=[evolve(tier, repair_reserve=0) for tier in topology.tiers],
    )
