from itertools import combinations

import pytest
from hypothesis import given

from placement import Scheme
from placement.capacity import (
    Assumptions,
    capacity,
    durability,
    schemes,
    sweep,
    what_if,
    with_scheme,
)
from placement.capacity._simulation.sampling import pool_alone
from placement.capacity.report import ReportAnswers, report_answers
from placement.capacity.schemes import TRIALS
from placement.groups.planning.chooser import Chooser
from placement.groups.planning.pool import pools
from placement.testing import damaged_topologies, topologies
from tests.capacity.small import case, toy
from tests.groups.builders import hosts, with_disks

RACKED = toy("4+2", [[200] * 4] * 6, racks=3)


def test_each_row_is_what_the_other_calls_say_of_that_scheme():
    choices = schemes(RACKED, ["2+1", "6+2", "3+3"]).choices
    assert [(str(each.scheme), each.current) for each in choices] == [
        ("2+1", False),
        ("4+2", True),
        ("6+2", False),
        ("3+3", False),
    ]
    for choice in choices:
        changed = with_scheme(RACKED, choice.scheme)
        assert choice.usable_bytes == capacity(changed).tiers[0].usable_bytes
        assert choice.any_group == durability(changed, failures=[]).tiers[0].any_group
        worst_disk = sweep(changed).failures[0].effect.tiers[0].rebuild
        assert choice.rebuild_bytes == worst_disk.written_bytes
        assert choice.rebuild_read_bytes == worst_disk.read_bytes


@pytest.mark.parametrize("scheme", ["1+2", "3+1", "4+2", "6+3", "8+4"])
def test_what_is_survived_is_found_by_failing_every_combination(scheme):
    changed = with_scheme(RACKED, scheme)
    (choice,) = schemes(changed, []).choices
    survives = dict(choice.survives)
    assert survives["disk"] == choice.scheme.m
    for kind in ("host", "rack"):
        names = sorted({f"{kind}={each.labels[kind]}" for each in changed.instances})
        losses = [
            any(what_if(changed, fail=some).effect.damage.lost for some in combinations(names, n))
            for n in (survives[kind], survives[kind] + 1)
        ]
        assert losses == [False, True]


def test_a_scheme_that_does_not_fit_comes_with_its_refusal():
    answer = schemes(case("two-hosts"), ["2+2", "17+3"])
    assert [str(each.scheme) for each in answer.choices] == ["2+2"]
    assert [(str(each.scheme), each.current, each.refusal.reason) for each in answer.unfit] == [
        ("4+2", True, "not_enough_instances"),
        ("17+3", False, "not_enough_domains"),
    ]


@pytest.mark.parametrize(
    "topology",
    [RACKED, with_disks(RACKED, "default_1_1/d0", used=1 << 29), case("two-hosts")],
    ids=["new", "used", "refused"],
)
@pytest.mark.parametrize("max_fill", [1, 0.6])
def test_the_report_s_answers_are_what_the_calls_say_one_by_one(topology, max_fill):
    assert report_answers(topology, Assumptions(), max_fill=max_fill) == ReportAnswers(
        capacity(topology, max_fill=max_fill),
        capacity(topology, "host", max_fill=max_fill),
        sweep(topology, max_fill=max_fill),
        durability(topology, trials=TRIALS),
        schemes(topology),
    )


@given(damaged_topologies())
def test_a_pool_is_the_same_without_the_other_tiers_and_sites(topology):
    def described(pool):
        slots = [(s.position, s.member, s.disk, s.parent.instance.state) for s in pool.slots]
        return pool.site, pool.tier.name, pool.layout, pool.levels, Chooser(pool).limits, slots

    for whole, narrow in zip(pools(topology), pools(with_scheme(topology, "1+1")), strict=True):
        alone = pool_alone(topology, whole)
        assert list(map(described, pools(alone))) == [described(whole)]
        assert list(map(described, pools(with_scheme(alone, "1+1")))) == [described(narrow)]


def test_a_narrow_scheme_splits_large_instances():
    changed = with_scheme(hosts("8+2", 5, "abcdefghijk"), "2+1")
    assert [len(each.disks) for each in changed.instances] == [4, 4, 3] * 5
    assert len({each.domain for each in changed.instances}) == 5


@given(topologies())
def test_another_scheme_keeps_every_disk_where_it_is(topology):
    def places(each):
        return sorted(repr((i.failure_domain, i.state, d)) for i in each.instances for d in i.disks)

    changed = with_scheme(topology, "1+1")
    assert places(changed) == places(topology)
    assert {tier.scheme for tier in changed.tiers} == {Scheme(1, 1)}
