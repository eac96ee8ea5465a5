"""Shortcuts for large inputs, each beside the long way."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement import InputError
from placement.capacity import capacity, durability, filling, sweep, what_if
from placement.capacity.bound import Bound
from placement.capacity.filling import Filling
from placement.groups.pool import pools
from tests.capacity.small import toy, toys
from tests.groups.builders import with_disks, with_state

UNEVEN = [[9000, 4000], [6000, 6000, 2500], [12000], [5000, 7000], [3000, 3000], [8000]]


@pytest.mark.parametrize("hosts", [UNEVEN, [[6000] * 3] * 5, [[5000, 7000, 7000, 8000, 9000]]])
def test_batches_give_nearly_what_single_groups_do(hosts, monkeypatch):
    topology = toy("2+2", hosts)

    def answers():
        (tier,) = capacity(topology).tiers
        (failed,) = what_if(topology, fail="disk=default_1_1/d0", fill=0.5).effect.tiers
        return Filling(pools(topology)[0]).batch_size, tier, failed

    one, single, repaired = answers()
    monkeypatch.setattr(filling, "SINGLY_PLACED_MEMBERS", 0)
    several, batched, repaired_in_batches = answers()
    assert one == 1 < several
    assert batched.usable_bytes == pytest.approx(single.usable_bytes, rel=0.003)
    assert batched.usable_bytes <= batched.bound_bytes
    assert all(disk.written_bytes <= disk.size for disk in batched.disks)
    assert repaired_in_batches.rebuild.written_bytes == pytest.approx(
        repaired.rebuild.written_bytes, rel=0.02
    )


def test_millions_of_groups_take_few_turns_and_repairs_overfill_no_disk():
    topology = toy("2+2", [[size * 1000 for size in host] for host in UNEVEN])
    rounds = []
    (tier,) = capacity(topology, progress=lambda *step: rounds.append(step)).tiers
    assert tier.groups > 2_000_000
    assert len(rounds) < 20_000
    (failed,) = what_if(topology, fail="host=n1", fill=0.5).effect.tiers
    assert failed.rebuild.stuck == 0
    assert failed.rebuild.written_bytes == failed.damage.rebuild_bytes > 0
    (full,) = what_if(topology, fail="host=n1", fill=1).effect.tiers
    assert full.rebuild.stuck > 0
    assert full.rebuild.written_bytes <= sum(d.size - d.written_bytes for d in tier.disks)


@given(toys() | st.just(toy("2+1", [[400] * 3] * 5)), st.floats(0.01, 1))
def test_the_start_of_a_whole_filling_is_a_shorter_filling(topology, share):
    (pool,) = pools(topology)
    whole = Filling(pool).run()
    goal = share * whole.written
    assert whole.groups(goal) == Filling(pool).run(goal).groups()
    assert sum(whole.groups().values()) == whole.by_extents.total()


@given(toys() | st.just(toy("2+1", [[50, 60, 70]] * 9)), st.data())
def test_the_bound_without_disks_is_that_with_them_failed(topology, data):
    (pool,) = pools(topology)
    seats = data.draw(st.lists(st.sampled_from(pool.seats), unique=True, max_size=4))
    failed = with_disks(topology, *(str(seat.member) for seat in seats), state="failed")
    assert Bound(pool).slices_without(seats) == Bound(pools(failed)[0]).slices


def test_a_sweep_of_a_damaged_cluster_is_each_failure_by_itself():
    topology = with_state(toy("2+2", [[90, 60]] * 6, racks=3), "default_2_1", "offline")
    topology = with_disks(topology, "default_3_1/d0", state="maintenance")
    for failure in sweep(topology, worst=0).failures:
        assert failure.damage == what_if(topology, fail=failure.name).effect.damage


def test_too_many_draws_are_refused_with_the_most_that_will_do():
    with pytest.raises(InputError, match="at most 1,666,666 trials"):
        durability(toy("2+2", UNEVEN), trials=10_000_000)
