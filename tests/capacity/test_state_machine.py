"""The fast answers beside a cluster that is fed every write and failure as an event."""

import random
from collections import Counter
from itertools import count, cycle

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from placement import groups as life
from placement.capacity import capacity, what_if
from tests.capacity.small import MIB, counts_of, disks_of, real, toy, toys

STRIPE = 2 << 20


def readable(repair):
    return {share.fragment for share in repair.shares if share.serial in repair.row.held}


class Embedder:
    """Disks that do at once whatever they are asked."""

    def __init__(self, topology):
        self.cluster, self._ids = life.Cluster(), count()
        self.send(life.Form(topology))

    def send(self, *events):
        queue, actions = list(events), []
        while queue:
            for action in self.cluster.handle(queue.pop(0), 0).actions:
                actions.append(action)
                if isinstance(action, life.Allocate | life.Release):
                    queue.append(life.Done(action))
                elif isinstance(action, life.Put):
                    queue.append(life.Written(action))
        return actions

    def write(self, owner, stripes=1):
        actions = self.send(life.Write(str(next(self._ids)), stripes * STRIPE, owner))
        return any(isinstance(action, life.Stored) for action in actions)

    def fill(self, turn):
        """Let owners take turns of so many stripes until none has room. Return the bytes stored."""
        stored = -1
        # A write that had to wait is stored during a later one, so the groups do the counting.
        while stored < (stored := sum(group.size for group in self.cluster.groups())):
            for owner in self.cluster.owners():
                for _ in range(turn):
                    self.write(owner)
        return stored

    def repair(self, k):
        """Return the fragments written to each disk, one for each stripe."""
        written = Counter()
        for name in list(self.cluster.repairs()):
            for repair in self.send(life.StartRepair(name)):
                if isinstance(repair, life.Repair) and len(readable(repair)) >= k:
                    for target in repair.targets:
                        written[str(target.disk)] += repair.stripes
                    self.send(life.Repaired(repair))
        return written


@pytest.mark.parametrize("spares", [0, 1, 2])
@pytest.mark.parametrize("smallest", range(30, 34))
def test_one_owner_stores_what_capacity_says(smallest, spares):
    topology = toy("2+2", [[smallest, 60, 60, 60]], spare_extents=spares)
    (tier,) = capacity(topology).tiers
    assert Embedder(topology).fill(1) == tier.usable_bytes


@pytest.mark.parametrize("turn", [1, 12])
@pytest.mark.parametrize(
    ("scheme", "hosts"),
    [
        ("2+1", [[120, 120]] * 4),
        ("2+2", [[80, 200], [120, 120, 60], [150], [90, 90]]),
        ("3+2", [[300, 300], [70, 70], [70, 70], [70, 70], [70]]),
    ],
)
def test_many_owners_store_about_that_and_never_pass_the_bound(scheme, hosts, turn):
    """Groups that are open side by side share a disk's last extents in another way."""
    topology = toy(scheme, hosts)
    (tier,) = capacity(topology).tiers
    stored = Embedder(topology).fill(turn)
    assert tier.usable_bytes <= stored <= tier.bound_bytes
    assert stored == pytest.approx(tier.usable_bytes + tier.margin_bytes, rel=0.03)


@given(toys(), st.sampled_from([1, 3, 12]))
def test_what_is_promised_is_stored_with_few_groups_on_a_disk(topology, turn):
    (tier,) = capacity(topology).tiers
    assert tier.usable_bytes <= Embedder(topology).fill(turn) <= tier.bound_bytes


@pytest.mark.parametrize(
    ("hosts", "racks"),
    [
        ([[21], [50, 43], [43, 58], [29, 60], [31, 45, 47], [27, 57, 54, 18, 40]], 0),
        ([[136], [90, 22], [101, 68, 111, 97, 115], [109, 102], [88, 124, 42, 116, 68]], 3),
    ],
)
def test_what_is_promised_is_stored_without_spare_extents(hosts, racks):
    topology = toy("2+1", hosts, racks, spare_extents=0)
    (tier,) = capacity(topology).tiers
    assert tier.usable_bytes <= Embedder(topology).fill(1)


# Real proportions in fewer bytes: a disk holds some 70 groups of 8 extents, each of 8 stripes.
SCALED = {"stripe_size": "2MiB", "extent_size": 8 * 516 << 10, "pg_size_max": "140MiB"}
UNEQUAL = [[size * MIB] * 2 for size in (2000, 2000, 3000, 2400, 2000, 3000, 2000, 2600)]


def stored_until_full(topology, order, sizes):
    """Write through owners in that order, until the site has refused many writes in a row."""
    embedder, draw, refused = Embedder(topology), random.Random(1), 0
    owners = embedder.cluster.owners()
    weights = {
        "even": [1] * len(owners),
        "skewed": range(len(owners)),
        "one": [1, *[0] * (len(owners) - 1)],
    }[order]
    while refused < 20:
        (owner,), size = draw.choices(owners, weights), draw.choice(sizes)
        actions = embedder.send(life.Write(str(next(embedder._ids)), size, owner))
        refused = refused + 1 if any(isinstance(each, life.NoRoom) for each in actions) else 0
    return sum(group.size for group in embedder.cluster.groups())


@pytest.mark.parametrize(("order", "racks"), [("even", 0), ("skewed", 4), ("one", 0)])
def test_a_cluster_written_in_any_order_stores_the_promise_and_at_most_2_percent_more(order, racks):
    topology = real("4+2", UNEQUAL, racks, **SCALED)
    (tier,) = capacity(topology).tiers
    assert tier.repair_reserve_bytes > 0
    assert 1 <= stored_until_full(topology, order, [8 * STRIPE]) / tier.usable_bytes <= 1.02


@pytest.mark.parametrize(
    "topology",
    [
        real("4+2", [[7000 * MIB] * 2] * 8, used=[0.7] * 6 + [0] * 2, **SCALED),
        real("4+2", [[2000 * MIB] * 2] * 6 + [[40_000 * MIB]], **SCALED),
    ],
    ids=["grown", "one large disk"],
)
def test_an_uneven_cluster_stores_the_promise_and_at_most_2_percent_more(topology):
    (tier,) = capacity(topology).tiers
    assert 1 <= stored_until_full(topology, "skewed", [8 * STRIPE]) / tier.usable_bytes <= 1.02


@pytest.mark.parametrize("sizes", [[13 * MIB], [1800 << 10], [3 * MIB, 3 * MIB, 17 * MIB]])
def test_objects_of_a_given_size_fill_what_is_promised_for_them(sizes):
    topology = real("4+2", [[2000 * MIB]] * 7, **SCALED)
    (tier,) = capacity(topology, object_size=Counter(sizes)).tiers
    assert tier.margin_bytes < 0.05 * tier.usable_bytes  # On disks this small, an object counts.
    stored = stored_until_full(topology, "even", sizes)
    assert tier.usable_bytes <= stored <= 1.01 * (tier.usable_bytes + tier.margin_bytes)


@pytest.mark.parametrize("seed", range(40))
def test_large_objects_on_small_disks_get_no_refusal_before_the_promise_is_stored(seed):
    draw = random.Random(seed)
    scheme, k = draw.choice([("2+1", 2), ("4+2", 4), ("6+3", 6)])
    disks = [int(2048 * MIB / k * draw.uniform(4, 14))] * draw.choice([1, 2])
    settings = {"extent_size": draw.choice([16, 32]) * MIB, "spare_extents": draw.choice([1, 2])}
    topology = real(scheme, [disks] * 12, draw.choice([0, 4]), pg_size_max="2GiB", **settings)
    stripes, embedder, stored = draw.randint(100, 700), Embedder(topology), 0
    (tier,) = capacity(topology, object_size=stripes * STRIPE).tiers
    for owner in cycle(embedder.cluster.owners()[: draw.choice([1, 12])]):
        if not embedder.write(owner, stripes):
            break
        stored += stripes * STRIPE
    assert tier.usable_bytes <= stored


def test_balance_moves_and_gains_what_what_if_says():
    before = toy("2+2", [[400] * 2] * 5)
    after = toy("2+2", [[400] * 2] * 6)
    (change,) = what_if(before, becomes=after, fill=0.9).usable
    embedder = Embedder(before)
    while sum(group.size for group in embedder.cluster.groups()) < change.before.used_bytes:
        assert all(embedder.write(owner, 12) for owner in embedder.cluster.owners())
    embedder.send(*map(life.Joined, after.instances[5:]))
    lying = Embedder(before)
    lying.cluster, lying._ids = life.Cluster(embedder.cluster.rows()), count(10**6)
    embedder.send(life.Balance())
    moved = 0
    while list(embedder.cluster.repairs()):
        moved += embedder.repair(2).total() * STRIPE // 2
    assert moved == pytest.approx(change.balanced.moved_bytes, rel=0.05)
    assert 1 <= embedder.fill(3) / change.balanced.space.total_bytes <= 1.02
    assert 1 <= lying.fill(3) / change.after.total_bytes <= 1.02
    assert change.after.total_bytes < 0.95 * change.balanced.space.total_bytes


def test_a_disk_too_small_for_its_first_groups_does_not_stall_a_new_cluster():
    """Three first groups of 4 extents each are planned on every disk."""
    topology = toy("2+1", [[3], *[[60]] * 4])
    assert Embedder(topology).fill(1) >= capacity(topology).tiers[0].usable_bytes > 0


@pytest.mark.parametrize(
    ("hosts", "changes"),
    [
        (6, {"failed": [(1, 0)]}),
        (6, {"failed": [(2, 0), (2, 1), (2, 2)]}),
        (6, {"failed": [(1, 0), (2, 1)], "unreachable": [(3, 0), (3, 1), (3, 2)]}),
        (6, {"failed": [(h, d) for h in (1, 2, 3) for d in range(3)]}),
        (6, {"draining": [(4, 0), (4, 1), (4, 2)], "failed": [(5, 1)]}),
        (2, {"failed": [(1, 0), (1, 1), (1, 2)]}),
    ],
)
def test_failures_and_repairs_are_those_of_the_state_machine(hosts, changes):
    topology = toy("2+2", [[400] * 3] * hosts)
    names = {state: [f"default_{h}_1/d{d}" for h, d in disks] for state, disks in changes.items()}
    fail, offline, drain = (
        [f"disk={name}" for name in names.get(state, ())]
        for state in ("failed", "unreachable", "draining")
    )
    effect = what_if(topology, fail=fail, offline=offline, drain=drain, fill=0.2).effect
    (tier,) = effect.tiers

    embedder = Embedder(topology)
    cluster = embedder.cluster
    for _ in range(tier.groups // hosts):
        assert all(embedder.write(owner, 12) for owner in cluster.owners())
    allocations = []
    for state, disks in names.items():
        for each in disks:
            outcome = cluster.handle(life.DiskChanged(life.DiskId(*each.split("/")), state), 0)
            allocations += (a for a in outcome.actions if not isinstance(a, life.Log))
    holding = [group for group in cluster.groups() if group.size]
    assert sum(group.size for group in holding) == tier.stored_bytes
    missing = {*names.get("failed", ()), *names.get("unreachable", ())}
    left = [sum(str(disk) not in missing for disk in group.row.members) for group in holding]
    counts = counts_of(effect.damage)
    failed = [sum(str(d) in names.get("failed", ()) for d in g.row.members) for g in holding]
    assert counts["lost"] == sum(count > 2 for count in failed)
    assert counts["unreadable"] == sum(count < 2 for count in left)
    assert counts["degraded"] == sum(2 <= count < 4 for count in left)
    assert counts["unwritable"] == sum(not group.quorum for group in holding)

    alive = [group for group, count in zip(holding, left, strict=True) if count >= 2]
    assert effect.stuck == sum(group.degraded is not None for group in alive)
    embedder.send(*map(life.Done, allocations))
    assert tier.rebuild.written_bytes == embedder.repair(2).total() * STRIPE // 2


@pytest.mark.parametrize(
    ("racks", "settings", "label", "name", "exposes"),
    [
        (3, {}, "rack", "r1", True),
        (3, {}, "host", "n1", False),
        (6, {}, "rack", "r1", False),
        (4, {"max_members": {"rack": 1}}, "rack", "r1", True),
        (2, {}, "rack", "r1", True),
        (2, {"max_members": {"rack": 4}}, "rack", "r1", False),
    ],
)
def test_crowded_groups_are_those_that_a_cluster_reports_as_exposed(
    racks, settings, label, name, exposes
):
    scheme = "2+1" if racks == 3 else "2+2"
    topology = toy(scheme, [[200] * 2] * 12, racks, **settings)
    effect = what_if(topology, fail=f"{label}={name}", fill=0.2).effect
    embedder = Embedder(topology)
    for _ in range(effect.tiers[0].groups // 12):
        assert all(embedder.write(owner, 12) for owner in embedder.cluster.owners())
    disks = sorted(disks_of(topology, **{label: name}))
    embedder.send(*(life.DiskChanged(life.DiskId(*each.split("/")), "failed") for each in disks))
    while embedder.repair(2):
        pass
    exposed = sum(bool(group.exposed) for group in embedder.cluster.groups() if group.size)
    assert (effect.crowded, bool(exposed)) == (exposed, exposes)


@pytest.mark.parametrize("fail", [(), "host=n4"])
@pytest.mark.parametrize("change", ["relabelled", "limited"])
def test_crowded_groups_include_those_that_a_second_topology_exposes(change, fail):
    before = toy("2+2", [[200] * 2] * 12, 3)
    (tier,), (first, *others) = before.tiers, before.instances
    if change == "relabelled":
        moved = evolve(first, failure_domain={"host": "n1", "rack": "r2"})
        after = evolve(before, instances=[moved, *others])
        event = life.Relabelled([moved.name], moved.failure_domain)
    else:
        after = evolve(before, tiers=[evolve(tier, max_members={"rack": 1})])
        event = life.TierChanged(after.tiers[0])
    effect = what_if(before, becomes=after, fail=fail, fill=0.2).effect
    embedder = Embedder(before)
    for _ in range(effect.tiers[0].groups // 12):
        assert all(embedder.write(owner, 12) for owner in embedder.cluster.owners())
    disks = sorted(disks_of(before, host="n4")) if fail else ()
    embedder.send(event, *(life.DiskChanged(life.DiskId(*d.split("/")), "failed") for d in disks))
    while change == "limited" and embedder.repair(2):  # No repair can mend these.
        pass
    exposed = sum(bool(group.exposed) for group in embedder.cluster.groups() if group.size)
    assert effect.crowded == exposed > 0


@pytest.mark.parametrize("turn", [1, 5, 200])
@pytest.mark.parametrize(
    ("scheme", "hosts"),
    [("2+1", [[100]] * 3), ("2+1", [[100], [70], [130]]), ("2+2", [[90, 100]] * 2)],
)
def test_the_margin_is_small_if_there_is_little_to_choose(scheme, hosts, turn):
    topology = toy(scheme, hosts, pg_size_max=512 * MIB)  # A member is most of a disk.
    (tier,) = capacity(topology).tiers
    assert 1 <= Embedder(topology).fill(turn) / tier.usable_bytes <= 1.05


@pytest.mark.parametrize("turn", [1, 5, 200])
def test_a_fourth_small_disk_does_not_lower_the_promise(turn):
    three, four = (toy("2+1", [[100]] * hosts, pg_size_max=512 * MIB) for hosts in (3, 4))
    fewer, more = (capacity(each).tiers[0].usable_bytes for each in (three, four))
    assert fewer <= more <= Embedder(four).fill(turn)
