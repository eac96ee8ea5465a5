"""A long life catches nodes and balancers that break a promise, also slowly."""

import attrs
import pytest

from placement import vbuckets
from placement.testing import ReferenceNode, simulate_vbucket_years
from placement.testing.years import maps
from placement.vbuckets.moving import Apply, Drop, Purge


class NeverPurges(ReferenceNode):
    def perform(self, actions, now):
        super().perform([a for a in actions if not isinstance(a, Purge)], now)


class NeverDrops(ReferenceNode):
    def perform(self, actions, now):
        super().perform([a for a in actions if not isinstance(a, Drop)], now)


class CallsAllSafe(ReferenceNode):
    def safe_seqno(self, vbucket):
        return self.mover.seqno(vbucket) if self.is_active(vbucket) else 0


class FindsOldValues(ReferenceNode):
    """It keeps old values where a purge does not reach them, and reads them when it has no item."""

    def perform(self, actions, now):
        old = vars(self.machine.disk).setdefault("old", {})
        for action in (a for a in actions if isinstance(a, Apply)):
            old.update(((action.vbucket, key), value) for _, key, value in action.items if value)
        super().perform(actions, now)

    def get(self, vbucket, key):
        if self.is_active(vbucket) and key not in self.machine.disk.latest(vbucket):
            return vars(self.machine.disk).get("old", {}).get((vbucket, key))
        return super().get(vbucket, key)


class KeepsEveryMessage(ReferenceNode):
    def receive(self, message, now):
        vars(self.mover).setdefault("kept", []).append((message, bytes(10_000 * int(now))))
        super().receive(message, now)


class PadsItsRecords(ReferenceNode):
    def purge(self, vbucket, now):
        self.machine.disk.records[f"copy/{vbucket}"] += " " * 2000 * int(now)
        super().purge(vbucket, now)

    def perform(self, actions, now):
        records = self.machine.disk.records
        before = dict(records)
        super().perform(actions, now)
        records.update((key, records[key].ljust(len(text))) for key, text in before.items())


class SlowsDown(ReferenceNode):
    def tick(self, now):
        for _ in range(int(now) ** 2):
            self.mover.seqno(0)
        super().tick(now)


@pytest.mark.parametrize(
    ("node_class", "found"),
    [
        (NeverPurges, "keeps the purged delete"),
        (NeverDrops, "never dropped its old copy"),
        (CallsAllSafe, "safe, and it is not on"),
        (FindsOldValues, "a deleted key is back"),
        (KeepsEveryMessage, "the movers' memory grew"),
        (PadsItsRecords, "the records grew"),
        (SlowsDown, "the cost of events grew"),
    ],
)
def test_a_broken_node_is_caught(node_class, found):
    [violation] = simulate_vbucket_years(2, node_class=node_class).violations
    assert found in violation.message


@pytest.mark.parametrize("seed", [67, 12], ids=["one replica fewer", "one more"])
def test_a_slow_leak_is_caught_whatever_the_first_year_did_to_the_map(monkeypatch, seed):
    """Each year the movers keep another fifth of what they needed in the first."""

    def leak_and_judge(life):
        movers = [node.mover for _, node in life.cluster.oracle.nodes()]
        first = vars(life).setdefault("needed", maps.bytes_of(movers))
        movers[0].kept = bytes(first * life.year // 5)
        judge(life)

    judge = maps._VBucketYears._judge_creep
    monkeypatch.setattr(maps._VBucketYears, "_judge_creep", leak_and_judge)
    [violation] = simulate_vbucket_years(seed, years=6).violations
    assert "the movers' memory grew" in violation.message


@pytest.mark.parametrize(("ignored", "rule"), [({"zone": None}, "B1"), ({"weight": 1}, "B2")])
def test_a_balancer_that_ignores_zones_or_weights_is_caught(monkeypatch, ignored, rule):
    def rebalance(current, nodes, **options):
        return vbuckets.rebalance(current, [attrs.evolve(n, **ignored) for n in nodes], **options)

    monkeypatch.setattr(maps, "rebalance", rebalance)
    assert rule in {each.rule for each in simulate_vbucket_years(2).violations}


def test_a_seed_gives_one_life_in_which_clients_are_served():
    life = simulate_vbucket_years(2, years=1)
    assert life == simulate_vbucket_years(2, years=1)
    assert life.violations == []
    assert life.counts["safe writes"] > 50
