"""A node that comes back with less than it had is noticed, whatever its clock says (M13)."""

import attrs
import pytest

from placement._util.errors import InputError
from placement.testing import ReferenceNode, random_scenario, simulate_rebalance
from placement.testing.migration.oracle import ORCHESTRATOR
from placement.vbuckets import VBucketMap
from placement.vbuckets.moving import Flush, Mover, Save
from tests.moving.wiring import Wiring, chains, is_a


class StoppedClocks(Wiring):
    """Every node reads 0.0 at each start and at each message."""

    def restart(self, name):
        super().restart(name)
        if name in self.movers:
            disk = self.disks[name]
            mover = self.movers[name] = Mover(name, disk.records.values(), disk.seqnos(), 0.0)
            mover.receive = lambda message, now: Mover.receive(mover, message, 0.0)


def filled(chain):
    wiring = StoppedClocks(VBucketMap.empty(1, len(chain) - 1))
    wiring.start(chains(chain))
    wiring.run()
    wiring.fill("a", 10)
    wiring.pass_time(12)
    return wiring


@pytest.mark.parametrize("lost", [0, 1, 2])
def test_an_empty_replica_is_refilled_each_time_though_its_clock_repeats(lost):
    wiring = filled("ab")
    for _ in range(3):
        wiring.install("b", [])
        for _ in range(lost):
            wiring.wait(5)
            wiring.run(until=lambda to, m: is_a("Inventory")(to, m) and m.sender == "b")
        wiring.pass_time(12)
        assert len(wiring.contents("b")) == 10
    wiring.fence("a")
    wiring.run()
    assert wiring.states()["b"] == "active"


def test_a_late_order_makes_no_second_active_though_the_clock_repeats():
    wiring = StoppedClocks(VBucketMap.empty(1))
    for target in ("ab", "ba"):
        wiring.start(chains(target))
        wiring.run()
    late = [m for m in wiring.sent_to("a") if is_a("Activate")("a", m)][-1]
    wiring.install("a", [])
    for _ in range(2):
        wiring.deliver("a", late)
    assert wiring.states()["a"] == "absent"


def roll_back(wiring, name, seqno):
    wiring.disks[name].roll_back(0, seqno)
    wiring.restart(name)


@pytest.mark.parametrize("kept", [0, 1, 5, 9])
def test_an_active_with_older_items_serves_nothing_and_is_failed_over(kept):
    wiring = Wiring(chains("abc"))
    wiring.fill("a", 10)
    written = wiring.contents("a")
    roll_back(wiring, "a", kept)
    assert not wiring.movers["a"].is_active(0)
    assert all(wiring.write("a", f"other{n}") for n in range(20))
    wiring.pass_time(12)
    assert [wiring.contents(name) for name in "abc"] == [written] * 3
    assert wiring.maps[-1].chains == (("b", "c", "a"),)


@pytest.mark.parametrize("name", "abc")
@pytest.mark.parametrize("messages", range(0, 30, 3))
def test_older_items_on_any_node_in_a_move_lose_no_safe_write(name, messages):
    wiring = Wiring(chains("abc"), "abcd")
    wiring.fill("a", 10)
    written = wiring.contents("a")
    wiring.start(chains("bcd"))
    wiring.step(messages)
    roll_back(wiring, name, 5)
    wiring.pass_time(20)
    [chain] = wiring.maps[-1].chains
    assert [wiring.contents(node) for node in chain] == [written] * 3
    assert wiring.movers[chain[0]].is_active(0)


def test_a_replica_with_older_items_catches_up_though_its_clock_repeats():
    wiring = filled("ab")
    for seqno in (10, 5):
        roll_back(wiring, "b", seqno)
        wiring.pass_time(2)
        assert len(wiring.contents("b")) == 10


def test_an_active_saves_once_for_a_batch_and_not_for_each_write_or_replica():
    wiring = Wiring(chains("abc"))
    wiring.fill("a", 1)
    for n in range(100):
        wiring.write("a", f"k{n}")
    wiring.run()
    assert (len(wiring.done("a", Save)), wiring.done("b", Save)) == (2, [])


def test_an_active_with_older_records_too_is_reported_even_after_new_writes():
    wiring = Wiring(chains("ab"))
    wiring.fill("a", 5)
    backup = dict(wiring.disks["a"].records)
    wiring.fill("a", 5)
    wiring.disks["a"].records = backup
    roll_back(wiring, "a", 5)
    for n in range(20):
        wiring.write("a", f"other{n}")
    with pytest.raises(InputError, match="fence 'a'"):
        wiring.run()
    assert wiring.movers["a"].safe_seqno(0) == 0


class KeepsItsRunName(ReferenceNode):
    def receive(self, message, now):
        self.mover._host.orchestrator, self.mover._has_had_heartbeat = ORCHESTRATOR, True
        super().receive(message, now)


class TrustsItsItems(ReferenceNode):
    def __init__(self, machine, now):
        machine.disk.records.update(
            (key, text.replace('"stored":', '"stored":-'))
            for key, text in machine.disk.records.items()
            if '"stored":-' not in text and machine.disk.seqnos().get(int(key.split("/")[-1]))
        )
        super().__init__(machine, now)


def with_bad_restarts(seed, **faults):
    faults = {"failovers": 0, "emptied_disks": 0, "rollbacks": 0, "time_limit": 60.0, **faults}
    return attrs.evolve(random_scenario(seed), clocks_restart=True, **faults)


@pytest.mark.parametrize(
    ("node_class", "fault"), [(KeepsItsRunName, "emptied_disks"), (TrustsItsItems, "rollbacks")]
)
def test_the_simulator_produces_both_faults(node_class, fault):
    scenarios = {seed: with_bad_restarts(seed, **{fault: 3}) for seed in range(30)}
    seed = next(
        seed
        for seed, scenario in scenarios.items()
        if simulate_rebalance(seed, node_class, scenario, shrink=False).violation
    )
    assert simulate_rebalance(seed, scenario=scenarios[seed]).violation is None


@pytest.mark.parametrize("recorded", [False, True])
def test_a_batch_that_a_power_cut_tears_is_not_counted_as_stored(recorded):
    """The batch skips the first write of "hot", and its last write never reaches the disk."""
    wiring = Wiring(chains("abc"))
    wiring.fill("a", 1)
    wiring.cut_off = {"c"}
    for key in ("first", "hot", "cold", "hot"):
        wiring.write("a", key)
    batch = wiring.run(until=lambda to, m: to == "b" and len(getattr(m, "items", ())) == 2)
    actions = wiring.movers["b"].receive(batch[1], wiring.now)
    cut = len(actions) if recorded else [type(a) for a in actions].index(Flush) + 1
    wiring.perform("b", actions[:cut])
    wiring.wire.clear()
    roll_back(wiring, "b", 4)
    wiring.step(1)
    assert wiring.movers["a"].safe_seqno(0) == 2


def test_an_empty_node_is_noticed_though_no_map_of_the_plan_lists_it():
    wiring = Wiring(chains("a"), batch_items=1)
    wiring.fill("a", 3)
    wiring.start(chains("b"))
    wiring.run(until=is_a("Ack"))
    wiring.cut_off = {"b"}
    roll_back(wiring, "a", 2)
    wiring.pass_time(6)
    wiring.cut_off = set()
    wiring.pass_time(6)
    wiring.start(chains("b"), accept_loss=True)
    wiring.run(until=is_a("Open"))
    assert wiring.boss.current_map().chains == (("a",),)
    wiring.install("a", [])
    wiring.pass_time(12)
    assert wiring.maps[-1].lost == (0,)
