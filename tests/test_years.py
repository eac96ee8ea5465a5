"""Ten years of a cluster. STRIPEPLAN_LIVES sets the seeds: a count, or a range such as 50:90."""

import os

import pytest
from attrs import evolve

from placement import InputError
from placement.capacity import capacity
from placement.groups import Cluster, GroupStatus, actions, events
from placement.groups.cluster import handlers
from placement.groups.owner.handlers import HANDLERS as OWNER_HANDLERS
from placement.groups.planning import balancing
from placement.groups.planning.replacement import FormedGroup
from placement.groups.rows import PassedRow, WaitingRow
from placement.testing import simulate_group_years, simulate_vbucket_years
from placement.testing.years import groups, promises
from placement.testing.years.server import Server
from tests.cluster.lived import Lived, host, site

SEEDS = range(*map(int, os.environ.get("STRIPEPLAN_LIVES", "2").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("simulate", [simulate_group_years, simulate_vbucket_years])
def test_a_long_life_keeps_every_promise(simulate, seed):
    life = simulate(seed)
    assert life.violations == []
    assert life.counts["restart"] == life.counts["fill_or_empty"] == 2
    if simulate is simulate_group_years and seed < 2:  # By chance, another life may lack one.
        assert all(life.counts[n] for n in ("outages", "fragments damaged", "disks lost half way"))


def members_in(lived, rack):
    """Return the set of the numbers of members that groups have in a rack."""
    hosts = {it.name for it in lived.cluster.topology.instances if it.labels["rack"] == rack}
    groups = lived.cluster.groups()
    return {sum(disk.instance in hosts for disk in group.row.members) for group in groups}


@pytest.mark.parametrize(("small", "large"), [(3, 5), (4, 7)])
def test_a_rack_that_is_too_large_to_fill_gets_its_limit_of_every_group(small, large):
    hosts = [[small, small, small + 1], [small, small + 1, small], [large, large, large + 1]]
    lived = Lived(site("3+2", hosts * 3, racks=3))
    assert members_in(lived.fill(0.3, lived.skewed_writers()), "r2") == {2}


def test_balance_takes_all_it_can_from_the_fullest_rack_though_the_emptiest_can_take_no_more():
    """Only groups of the first scheme can move, and each must keep a member in the small rack."""
    lived = Lived(site("3+2", [[2] * 3, [4] * 3, [3] * 3] * 2, racks=3)).fill(0.3)
    lived.send(events.TierChanged(evolve(lived.tier, scheme="6+3")))
    lived.fill(0.6).send(events.Joined(*host(30, [2], rack="r1")))
    lived.send(events.Balance())
    lived.heal()
    assert members_in(lived, "r0") == {1, 3}


def test_a_seed_gives_one_life():
    assert simulate_group_years(5, years=1) == simulate_group_years(5, years=1)
    with pytest.raises(InputError, match="years"):
        simulate_vbucket_years(5, years=0)


Life = groups._GroupYears


def broken(*acts):
    life = Life(2)
    for act in acts:
        act(life)
    return life.found


def rules_broken(*acts):
    return {each.rule for each in broken(*acts)}


def lose_a_rack(life):
    lost = [host for host in life.hosts if host.rack == "r0"]
    life.hosts = [host for host in life.hosts if host not in lost]
    life.lose(lost)


def grow(life):
    life._add(life.racks)


def empty(life):
    life._delete(life._some(0.7))
    life._compact()


def test_repairs_that_write_nothing_are_found(monkeypatch):
    write = Server._write
    monkeypatch.setattr(Server, "_write", lambda *given: [] if given[-1] else write(*given))
    assert rules_broken(lose_a_rack, Life._judge) == {"Q2"}


@pytest.mark.parametrize("blocks", ["large", "small"])
def test_blocks_that_are_given_out_twice_or_released_too_soon_are_found(blocks):
    server = Life(2).server
    places = {at.row.group: at for at in map(server.cluster.locate, server.sizes)}
    first, second, *_ = (at for at in places.values() if getattr(at.row, blocks))
    last = getattr(first.row, blocks)[-1][1]
    other = {"id": "other", "large": (), "small": (), blocks: ((last - 1, last),)}
    server._write(evolve(first, row=evolve(first.row, **other)), first.shares[:1], None)
    keep = evolve(server.cluster.group(second.row.group).row.extents, **{blocks: 0})
    server._do(actions.Release(second.shares[0], keep))
    for at in first, second:
        assert [rule for rule, _ in promises.lost_fragments(server, [at.row.id])] == ["Q2"]


def test_a_report_of_damage_that_is_ignored_is_found(monkeypatch):
    monkeypatch.setitem(OWNER_HANDLERS, events.Damaged, lambda state, event: None)
    assert rules_broken(Life._damage) == {"Q2"}


def test_fragments_that_a_disk_missed_while_away_and_never_gets_are_found(monkeypatch):
    def claim_all(state, event):
        """Record a fragment on every member, also on those that were not written."""
        written(state, event)
        row = state.object(event.put.row.key)
        state.put_object(
            row, evolve(row, held=tuple(sorted(state.cluster.groups[row.group].serials)))
        )

    written = OWNER_HANDLERS[events.Written]
    monkeypatch.setitem(OWNER_HANDLERS, events.Written, claim_all)
    assert broken(Life._judge) == []
    assert rules_broken(*[Life._be_away] * 5, Life._judge) == {"Q2"}


@pytest.mark.parametrize(("chance", "rules"), [(0, set()), (1, {"Q2"})])
def test_a_repair_that_is_credited_to_a_later_move_is_found(monkeypatch, chance, rules):
    def claim_all(state, event):
        group = state.cluster.groups[event.repair.row.group]
        repair = evolve(event.repair, targets=tuple(move.share for move in group.moves))
        repaired(state, events.Repaired(repair))

    def lose_a_disk(life):
        life.server.wipe(disk := life._ids(life.hosts)[0])
        life.server.send(events.DiskChanged(disk, "failed"))
        life._repair(chance)

    repaired = OWNER_HANDLERS[events.Repaired]
    monkeypatch.setitem(OWNER_HANDLERS, events.Repaired, claim_all)
    assert rules_broken(lose_a_disk, Life._judge) == rules


def test_a_balance_that_a_failure_ends_is_found(monkeypatch):
    def give_up(state, event):
        change(state, event)
        handlers.HANDLERS[events.Balance](state, events.Balance(stop=True))

    change = handlers.HANDLERS[events.DiskChanged]
    monkeypatch.setitem(handlers.HANDLERS, events.DiskChanged, give_up)
    monkeypatch.setattr(groups, "FAILURE_IN_BALANCE", 1)
    assert rules_broken(grow, Life.balance) == {"F9"}


def test_a_delete_hides_no_loss():
    def forget(life):
        life.server._written.clear()

    assert rules_broken(forget, lambda life: life._delete(life._some(1))) == {"Q2"}


def test_an_exposed_group_may_be_lost_and_the_cluster_lives_on():
    def lose_another(life):
        life.lose([host for host in life.hosts if host.rack == "r1"])
        assert life.counts["objects lost after a warning"] > 0

    assert broken(lose_a_rack, lose_another, Life._judge) == []


def test_a_group_that_is_merely_degraded_excuses_no_loss_of_more_than_m():
    server = Life(2).server
    group = evolve(server.cluster.group(0), degraded="no room")
    members, m = group.row.members, server.cluster.tier().scheme.m
    assert not promises.was_warned_of(server, group, members[: m + 1])
    server.wipe(members[-1])
    assert promises.was_warned_of(server, group, members[:m])
    assert not promises.was_warned_of(server, group, members[: m - 1])
    assert not promises.was_warned_of(server, evolve(group, degraded=None), members[:m])


def test_a_passed_limit_that_is_not_reported_is_found(monkeypatch):
    monkeypatch.setattr(GroupStatus, "exposed", ())
    assert "does not say so" in broken(lose_a_rack)[0].message


def test_a_passed_limit_that_is_never_mended_is_found(monkeypatch):
    monkeypatch.setattr(FormedGroup, "mend", lambda group: None)
    assert "is not mended" in broken(lose_a_rack, lambda life: life._add(["r0"] * 6))[0].message


def test_a_host_that_stays_though_there_is_room_is_found(monkeypatch):
    monkeypatch.setattr(FormedGroup, "replace", lambda group, leaving: list(leaving))
    assert rules_broken(Life._retire) == {"F1"}


def test_a_balance_that_moves_nothing_is_found(monkeypatch):
    monkeypatch.setitem(handlers.HANDLERS, events.Balance, lambda state, event: None)
    found = broken(grow, Life.balance)
    assert {each.rule for each in found} == {"F9"}
    assert "after Balance" in found[0].message
    assert "could move" in found[-1].message


def test_a_balance_that_stops_short_is_found(monkeypatch):
    tolerances = balancing.tolerances
    monkeypatch.setattr(balancing, "tolerances", lambda pool: [3 * t for t in tolerances(pool)])
    assert "after Balance" in broken(grow, Life.balance)[0].message


def test_space_that_never_comes_back_is_found(monkeypatch):
    monkeypatch.setattr(Cluster, "compactions", lambda self: ())
    assert rules_broken(empty) == {"S9"}


@pytest.mark.parametrize("error", [-0.03, 0.03])
def test_a_capacity_that_is_a_little_off_is_found(monkeypatch, error):
    def off(*given, **options):
        answer = capacity(*given, **options)
        [tier] = answer.tiers
        remaining = tier.space.remaining_bytes + int(error * tier.space.total_bytes)
        space = evolve(tier.space, remaining_bytes=remaining)
        return evolve(answer, tiers=(evolve(tier, space=space),))

    monkeypatch.setattr(promises, "capacity", off)
    assert rules_broken(Life.fill_or_empty) == {"capacity"}


def test_a_refused_write_is_excused_only_until_a_full_cluster_grows():
    life = Life(2)
    life.fill_or_empty()
    life.server.write = lambda size, owner: None
    life._write()
    assert life.found == []
    grow(life)
    life._write()
    assert {each.rule for each in life.found} == {"S8"}


def test_rows_that_are_never_dropped_are_found():
    life = Life(2)
    kept = [PassedRow(WaitingRow(f"w{n}", "h1", "standard", 1, passed=("h2",))) for n in range(99)]
    [(_, message)] = life._creep.check([*life.cluster.rows(), *kept])
    assert "rows of type PassedRow" in message


@pytest.mark.parametrize(
    ("creep", "what"),
    [
        (lambda cluster: vars(cluster).setdefault("kept", []).append(bytes(500_000)), "memory"),
        (Cluster.groups, "events cost"),
    ],
)
def test_what_creeps_is_found(creep, what):
    life = Life(2)
    handle = life.cluster.handle

    def creeping(event, now):
        creep(life.cluster)
        return handle(event, now)

    life.cluster.handle = creeping
    assert any(what in message for _, message in life._creep.check(life.cluster.rows()))
