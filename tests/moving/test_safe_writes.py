"""A write that `safe_seqno` has reached outlives any minority of its chain (M14)."""

import json
from itertools import combinations, count
from random import Random

import attrs
import pytest

from placement.testing import ReferenceNode, random_scenario, simulate_rebalance
from placement.testing.migration.oracle import MigrationOracle, RuleBrokenError
from placement.testing.migration.scenario import random_map
from placement.vbuckets.moving import Item, Read, Refusal, Save, Send, Status
from placement.vbuckets.moving.messages import Batch, CopyStatus, Report, SetQuorum
from tests.moving.test_formats import golden
from tests.moving.test_simulator import SEEDS
from tests.moving.wiring import Wiring, chains, is_a


def safe(wiring, name="a"):
    return wiring.movers[name].safe_seqno(0)


@pytest.mark.parametrize(
    ("chain", "needed"), [("a", 0), ("a--", 0), ("ab", 1), ("abc", 1), ("abcd", 2), ("abcde", 2)]
)
def test_a_write_is_safe_when_a_majority_has_acknowledged_it(chain, needed):
    wiring = Wiring(chains(chain), "abcde")
    wiring.write("a", "k")
    batches, wiring.wire = wiring.wire, []
    for batch in batches[:needed]:
        wiring.deliver(*batch)
        assert safe(wiring) == 0
        wiring.run()
    assert safe(wiring) == wiring.movers["a"].seqno(0) == 1


def test_a_write_that_is_only_queued_is_not_safe():
    wiring = Wiring(chains("a"))
    wiring.write("a", "k", durable=False)
    assert safe(wiring) == 0
    wiring.write("a", "k")
    assert safe(wiring) == 2


def test_a_replica_that_has_skipped_a_write_does_not_count_for_it():
    wiring = Wiring(chains("ab"), batch_items=1)
    for key in "wxyx":
        wiring.write("a", key)
    seen = []
    while wiring.wire:
        wiring.deliver(*wiring.run(until=is_a("Ack")))
        seen.append((safe(wiring), "".join(wiring.contents("b"))))
    assert seen == [(1, "w"), (1, "wy"), (4, "wyx")]


def test_writes_become_safe_though_every_read_is_overtaken_by_a_write():
    wiring = Wiring(chains("ab"))
    mover = wiring.movers["a"]
    [read] = (a for a in mover.write(0, b"k", b"0", wiring.now) if isinstance(a, Read))
    mover.write(0, b"k", b"1", wiring.now)
    wiring.perform("a", mover.items_read(read, [Item(1, b"k", b"0")], wiring.now))
    wiring.run()
    assert (safe(wiring), wiring.contents("b")) == (2, {"k": "1"})


def test_a_silent_half_holds_writes_up_until_it_is_fenced():
    wiring = Wiring(chains("ab"))
    wiring.kill("b")
    wiring.write("a", "k")
    wiring.pass_time(30)
    assert safe(wiring) == 0
    wiring.fence("b")
    wiring.run()
    assert safe(wiring) == 1


def test_a_restarted_active_finds_its_writes_safe_without_waiting_for_a_poll():
    wiring = Wiring(chains("abc"))
    wiring.fill("a", 3)
    wiring.restart("a")
    wiring.run()
    assert safe(wiring) == 3


def test_an_active_that_the_first_release_stored_is_told_its_chain():
    wiring = Wiring(chains("abc"))
    record = json.loads(golden("replicas")[0]) | {"node": "a", "state": "active", "peer": ""}
    wiring.install("a", [Save("copy/0", json.dumps(record))])
    wiring.fill("a", 2)
    assert safe(wiring) == 0
    wiring.pass_time(6)
    assert safe(wiring) == 2


def test_a_source_holds_new_writes_and_finds_the_earlier_ones_safe_as_it_hands_over():
    wiring = Wiring(chains("ac"))
    wiring.start(chains("bc"))
    wiring.deliver(*wiring.run(until=is_a("StartTakeover")))
    wiring.write("a", "last")
    slow = wiring.wire.pop()
    wiring.run()
    assert (slow[0], wiring.write("a", "k"), safe(wiring)) == ("c", Refusal.HELD, 0)
    wiring.deliver(*slow)
    verdict = wiring.run(until=is_a("Verdict"))
    assert safe(wiring) == 0
    wiring.deliver(*verdict)
    assert (wiring.states()["a"], safe(wiring)) == ("retired", 1)


def test_a_chain_changes_only_when_a_majority_of_the_new_one_has_the_earlier_safe_writes():
    wiring = Wiring(chains("a--"))
    wiring.start(chains("abc"))
    order = wiring.run(until=is_a("SetQuorum"))
    wiring.cut_off = {"b", "c"}
    wiring.write("a", "k")
    assert safe(wiring) == 1
    wiring.deliver(*order)
    wiring.pass_time(3)
    assert wiring.boss.current_map().chains[0] == ("a", None, None)
    wiring.cut_off = {"c"}
    wiring.pass_time(20)
    assert (wiring.maps[-1].chains[0], wiring.contents("b")) == (("a", "b", "c"), {"k": "v"})


def test_a_replica_of_another_history_does_not_count_for_a_write():
    wiring = Wiring(chains("ab"))
    wiring.write("a", "k")
    to, ack = wiring.run(until=is_a("Ack"))
    wiring.deliver(to, attrs.evolve(ack, branch=(-1, -2)))
    assert safe(wiring) == 0
    wiring.deliver(to, ack)
    assert safe(wiring) == 1


def run_until_a_failure(old, new, messages, slow):
    """Write before each message. Batches to the `slow` nodes arrive only when nothing else does."""
    wiring, written, promised = Wiring(chains(old), "abcde"), {}, set()
    wiring.start(chains(new))
    for n in range(messages):
        if wiring.boss.status is Status.COMPLETE:
            return None, None
        for name, mover in wiring.movers.items():
            if n % 3 == 0 and wiring.write(name, f"k{n}") is None:
                written[f"k{n}"] = mover.seqno(0)
        wiring.wire.sort(key=lambda sent: sent[0] in slow and isinstance(sent[1], Batch))
        if n % 8 == 7:
            wiring.wire.insert(0, wiring.wire.pop()) if wiring.wire else wiring.wait(1)
        wiring.step(2)
        upto = max(mover.safe_seqno(0) for mover in wiring.movers.values())
        promised |= {key for key, seqno in written.items() if seqno <= upto}
    return wiring, promised


@pytest.mark.parametrize(
    ("old", "new"), [("a--", "abc"), ("ab-", "cde"), ("abc", "bca"), ("abc", "ade")]
)
def test_any_one_node_may_fail_at_any_moment_of_a_move(old, new):
    checked = 0
    for messages, victim in ((n, name) for n in count(1) for name in dict.fromkeys(new + old[0])):
        wiring, promised = run_until_a_failure(old, new, messages, slow=new[1:])
        if wiring is None:
            break
        chain = wiring.boss.current_map().chains[0]
        if victim not in chain or None in chain:
            continue
        wiring.wire = [sent for sent in wiring.wire if sent[1].sender != victim]
        wiring.fence(victim)
        wiring.pass_time(3)
        assert promised <= wiring.contents(wiring.maps[-1].chains[0][0]).keys()
        checked += len(promised)
    assert checked > 10


def with_failures(seed):
    """Chains of one to five copies become chains of three or five, while nodes die."""
    random, scenario = Random(seed), random_scenario(seed)
    old = random_map(random, 1, random.choice((1, 3, 3, 5)), "abcdefg")
    new = random_map(random, 1, random.choice((3, 3, 5)), "abcdefg")
    load = {"clients": 1, "client_pause": 0.008, "lost": min(scenario.lost, 0.05)}
    return attrs.evolve(scenario, old=old, new=new, failovers=3, partitions=6, **load)


def with_one_of_three_failing(seed):
    three = chains("abc")
    return attrs.evolve(with_failures(seed), old=three, new=three, failovers=1, emptied_disks=0)


@pytest.mark.parametrize("scenario", [with_failures, with_one_of_three_failing])
def test_no_safe_write_is_lost_or_read_stale_in_the_simulator(scenario):
    outcomes = [simulate_rebalance(s, scenario=scenario(s)) for s in SEEDS[::20]]
    assert [str(outcome) for outcome in outcomes if outcome.violation] == []
    assert sum(outcome.failovers for outcome in outcomes) >= len(outcomes)
    assert sum(outcome.safe_writes for outcome in outcomes) > 20 * len(outcomes)


class CallsItsOwnDiskSafe(ReferenceNode):
    def safe_seqno(self, vbucket):
        return self.mover.seqno(vbucket) if self.is_active(vbucket) else 0


class CountsOnlyTheOldChain(ReferenceNode):
    def receive(self, message, now):
        if isinstance(message, SetQuorum):
            message = attrs.evolve(message, quorum=message.quorum[:1])
        super().receive(message, now)


class AnswersBeforeTheNewChainHasCaughtUp(ReferenceNode):
    def receive(self, message, now):
        super().receive(message, now)
        if isinstance(message, SetQuorum):
            report = Report(self.machine.name, message.vbucket, message.epoch, True)
            self.machine.send(message.sender, report)


class CountsSkippedWrites(ReferenceNode):
    def receive(self, message, now):
        if hasattr(message, "catching_up"):
            message = attrs.evolve(message, whole=message.seqno)
        super().receive(message, now)


class HidesItsWritesFromAFailover(ReferenceNode):
    def perform(self, actions, now):
        def hidden(action):
            if isinstance(action, Send) and isinstance(action.message, CopyStatus):
                return Send(action.to, attrs.evolve(action.message, seqno=0, whole=0))
            return action

        super().perform(map(hidden, actions), now)


class CallsNothingSafe(ReferenceNode):
    def safe_seqno(self, vbucket):
        return 0


@pytest.mark.parametrize(
    ("node_class", "fault"),
    [
        (CallsItsOwnDiskSafe, "safe, and it is not on"),
        (CountsOnlyTheOldChain, "M14"),
        (AnswersBeforeTheNewChainHasCaughtUp, "has a new chain, and a safe write"),
        (CountsSkippedWrites, "safe, and it is not on"),
        (HidesItsWritesFromAFailover, "M14: a s"),
        (CallsNothingSafe, "does not call the writes"),
    ],
)
def test_the_simulator_catches_a_broken_promise(node_class, fault):
    moves = node_class in (CountsOnlyTheOldChain, AnswersBeforeTheNewChainHasCaughtUp)
    scenario = with_failures if moves else with_one_of_three_failing
    scenarios = ((s, attrs.evolve(scenario(s), time_limit=5.0)) for s in range(400))
    outcomes = (simulate_rebalance(s, node_class, each, shrink=False) for s, each in scenarios)
    assert any(fault in str(outcome.violation) for outcome in outcomes)


@pytest.mark.parametrize(
    "failed", [*combinations("abcde", 2), *combinations("abcde", 3)], ids="".join
)
def test_the_oracle_excuses_the_loss_of_a_safe_write_only_when_a_majority_has_failed(failed):
    oracle = MigrationOracle(chains("abcde"))
    oracle.history[0].attempted(b"k", b"v")
    oracle.history[0].safe.of_term(0).safe[b"k"] = 1
    for gone in range(len(failed)):
        oracle.disk_lost(failed[gone])
        left = sorted(set("abcde") - set(failed[: gone + 1]))
        oracle.move_stored(json.dumps({"vbucket": 0, "step": "settle", "chain": left}))
    if len(failed) == 3:
        oracle.check_read("a", 0, b"k", None)
    else:
        with pytest.raises(RuleBrokenError):
            oracle.check_read("a", 0, b"k", None)
