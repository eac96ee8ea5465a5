"""Figures for clusters that hold data, at real sizes."""

from io import BytesIO

import pytest
from attrs import evolve

from erasure import Codec, Repair, encode_stream
from erasure._less_schemes import LESS_SCHEMES
from placement import InputError, Scheme
from placement.capacity import Assumptions, capacity, durability, schemes, sweep, what_if
from placement.capacity._simulation.repair_reads import less_reads
from tests.capacity.small import GIB, TIB, mixed, real, unreserved
from tests.groups.builders import with_disks

TB = 10**12
HOST = [8 * TIB] * 4
RACKS = [[8 * TB] * 4, [8 * TB] * 4, [16 * TB] * 4] * 4


def test_usable_space_is_rack_safe_and_the_limits_cost_is_named():
    topology = real("4+2", RACKS, racks=3)
    (tier,) = capacity(topology).tiers
    # Each rack gives what a small one has, less its part of the 16 TB for repairs.
    assert tier.usable_bytes == pytest.approx(2 * (128 - 4) * TB * 512 / 516, rel=0.003)
    assert tier.repair_reserve_bytes == pytest.approx(16 * TB)
    (lifted,) = capacity(real("4+2", RACKS, racks=3, max_members={"rack": 6})).tiers
    costs = {each.label: (each.most, each.cost_bytes) for each in tier.limits}
    assert costs == {"rack": (2, lifted.usable_bytes - tier.usable_bytes), "host": (2, 0)}
    (advice,) = tier.strandings
    assert advice.outside == ("rack=r3",)
    assert advice.add_bytes == pytest.approx(2 * advice.stranded_bytes, rel=0.01)


@pytest.mark.parametrize(("used", "fits"), [(0.9, False), (0.5, True)])
def test_a_reserved_hosts_own_data_needs_room_too(used, fits):
    (tier,) = capacity(real("4+2", [HOST] * 8, used=used), "host").tiers
    (seven,) = capacity(real("4+2", [HOST] * 7)).tiers
    assert (tier.usable_bytes > 0, tier.stuck == 0) == (fits, fits)
    if fits:
        assert tier.space.total_bytes == pytest.approx(seven.usable_bytes, rel=0.01)


def test_a_reserved_hosts_data_stays_in_its_rack():
    (tier,) = capacity(unreserved(real("4+2", [HOST] * 12, racks=3, used=0.5)), "host").tiers
    assert tier.usable_bytes == pytest.approx(2 * 32 * TIB * 512 / 516, rel=0.01)


@pytest.mark.parametrize(("used", "max_fill"), [(0.9, 1), (0.8, 0.85), (0.4, 1)])
def test_the_host_in_reserve_is_the_costliest_as_the_data_lies(used, max_fill):
    topology = real("4+2", [[TIB] * 2] * 9, used=[used] * 6 + [0] * 3)
    bare, old, new = (
        capacity(topology, name, max_fill=max_fill).tiers[0].usable_bytes
        for name in ("host", "host=n1", "host=n9")
    )
    assert 0 < bare == pytest.approx(min(old, new), rel=0.01)


def test_a_rack_in_reserve_never_adds_space():
    topology = real("4+2", [[2 * TB] * 2, [8 * TB] * 2, [16 * TB] * 2] * 3, racks=3)
    assert capacity(topology, "rack=r1").tiers[0].space == capacity(topology).tiers[0].space


def test_a_new_host_gains_little_until_balance_and_every_command_agrees():
    six = real("4+2", [HOST] * 6, used=0.9)
    seven = real("4+2", [HOST] * 7, used=[0.9] * 6 + [0])
    (change,) = what_if(six, becomes=seven).usable
    assert change.before == capacity(six).tiers[0].space == schemes(six, []).choices[0].space
    assert change.after == capacity(seven).tiers[0].space
    assert change.after.remaining_bytes - change.before.remaining_bytes < 3 * TIB
    assert (
        change.balanced.space.total_bytes == capacity(real("4+2", [HOST] * 7)).tiers[0].usable_bytes
    )
    assert change.balanced.moved_bytes == pytest.approx(6 * 32 * 0.9 / 7 * TIB, rel=0.01)
    assert change.balanced.seconds == pytest.approx(change.balanced.moved_bytes / 4 / 1e8, rel=0.01)


def test_each_disks_used_stays_on_it():
    topology = real("4+2", [HOST] * 12, racks=4, used=[0.8, 0.8, 0.8, 0] * 3)
    assert what_if(topology, fail="rack=r4").effect.damage.rebuild_bytes == 0
    shares = [0.1, 0.5, 0.6, 0.3, 0.55, 0.4, 0.2, 0.6, 0.45, 0.5]
    for failure in sweep(real("4+2", [HOST] * 10, used=shares), worst=0).failures:
        if failure.kind == "host":
            used = shares[int(failure.name.removeprefix("host=n")) - 1] * sum(HOST)
            assert failure.damage.rebuild_bytes == pytest.approx(used * 512 / 516, rel=0.01)


def test_used_that_passes_a_racks_limit_is_not_called_safe():
    answer = what_if(real("4+2", RACKS, racks=3, used=0.8), fail="rack=r3")
    assert answer.holdings[0].exposed == ("rack",)
    assert answer.effect.damage.lost > 0


def test_a_draining_disks_data_takes_room_elsewhere():
    topology = unreserved(real("4+2", [HOST] * 8, used=0.5))
    draining = with_disks(topology, "default_1_1/d0", state="draining")
    lost = capacity(topology).tiers[0].usable_bytes - capacity(draining).tiers[0].usable_bytes
    assert lost == pytest.approx(8 * TIB * 4 / 6 * 512 / 516, rel=0.02)


@pytest.mark.parametrize(("scheme", "share"), [("16+4", 0.765), ("8+2", 0.78)])
def test_no_common_scheme_loses_space_to_part_used_extents(scheme, share):
    (tier,) = capacity(real(scheme, [[8 * TIB] * 8] * 24)).tiers
    assert tier.usable_bytes >= share * tier.raw_bytes


def test_no_disk_passes_the_fill_limit():
    topology = real("4+2", [HOST] * 8, used=[0.9] + [0.3] * 7)
    (tier,) = capacity(topology, max_fill=0.85).tiers
    fills = [(disk.used_bytes + disk.written_bytes) / disk.size for disk in tier.disks]
    assert fills == pytest.approx([0.9] * 4 + [0.85] * 28, abs=0.005)
    assert max(fills[4:]) <= 0.85
    assert tier.headroom_bytes + tier.repair_reserve_bytes == pytest.approx(
        (0.1 + 7 * 0.15) * sum(HOST)
    )


@pytest.mark.parametrize("host", ["a1", "b2", "c2", "d1", "d2"])
def test_a_reserved_hosts_data_is_rebuilt_within_the_fill_limit(host):
    (tier,) = capacity(mixed(), f"host={host}", max_fill=0.85).tiers
    assert tier.rebuilt_bytes > 0
    assert all(disk.used_bytes + disk.written_bytes <= 0.85 * disk.size for disk in tier.disks)


def test_nothing_remains_if_the_reserve_fits_only_above_the_fill_limit():
    topology = real("4+2", [HOST] * 8, used=0.78)
    low, high = (capacity(topology, "host", max_fill=each).tiers[0] for each in (0.85, 0.95))
    assert (low.usable_bytes, high.stuck) == (0, 0)
    assert min(low.stuck, high.usable_bytes) > 0


def test_a_failed_rack_crowds_the_others_if_one_is_too_small_for_its_share():
    effect = what_if(mixed(), fail="rack=r1").effect
    # Each group would need two members in r4, which has room for 80 of their 95 TB.
    assert effect.stuck == 0
    assert effect.crowded >= (1 - 80 / 95) * effect.tiers[0].groups


def test_the_network_bounds_the_rebuild_of_a_large_host():
    fifths = real("8+3", [[TIB // 2] * 12] * 60)  # A host runs five instances of 12 disks.
    topology = evolve(
        fifths,
        instances=[
            evolve(
                each,
                failure_domain={"host": f"n{n // 5 + 1}"},
                disks=[evolve(disk, subdomain=f"{disk.subdomain}x{n % 5}") for disk in each.disks],
            )
            for n, each in enumerate(fifths.instances)
        ],
    )
    effect = what_if(topology, fail="host=n1", network="1Gbit/s").effect
    rebuild = effect.tiers[0].rebuild
    # The 11 others receive every fragment that the owner lacks, and most that are rebuilt.
    assert (
        0.85
        <= effect.busiest_host_bytes / ((rebuild.read_bytes + rebuild.written_bytes) / 11)
        <= 1.15
    )
    assert (effect.limited_by, effect.rebuild_seconds) == (
        "network",
        effect.busiest_host_bytes / 125e6,
    )
    assert what_if(topology, fail="host=n1", network="100Gbps").effect.limited_by == "disk"


def test_repair_time_follows_from_the_plan_unless_it_is_given():
    wide, narrow = (real("4+2", [HOST] * 24, scatter=each) for each in ("wide", "narrow"))
    tiers = [
        durability(each, Assumptions(detect_hours=2), failures=[]).tiers[0]
        for each in (wide, narrow)
    ]
    effect = what_if(wide, fail=f"disk={tiers[0].repair.disk}").effect
    assert tiers[0].repair_days == pytest.approx((7200 + effect.rebuild_seconds) / 86_400)
    assert tiers[1].repair.seconds > 2 * tiers[0].repair.seconds
    given = durability(wide, Assumptions(repair_days=6), failures=[]).tiers[0]
    assert (given.repair_days, given.any_group.nines < tiers[0].any_group.nines) == (6, True)


def test_a_repair_with_nowhere_to_go_waits_for_a_new_disk():
    (tier,) = durability(real("4+2", [[8 * TIB] * 6]), failures=[]).tiers
    assert tier.repair.needs_new_disk
    assert tier.repair_days == pytest.approx(3 + 1 / 24 + tier.repair.written_bytes / 1e8 / 86_400)


@pytest.mark.parametrize(("k", "m"), LESS_SCHEMES)
def test_less_reads_what_the_codecs_repair_fetches(k, m):
    codec, files = Codec(k, m, matrix="less"), [BytesIO() for _ in range(k + m)]
    manifest = encode_stream(codec, BytesIO(bytes(k * 96 << 10)), files)
    size = len(files[0].getvalue())
    for lost in range(k + m):
        fetched = sum(extent.size for extent in Repair(codec, manifest, lost).needed()) / size
        assert sum(less_reads(Scheme(k, m), lost) or [k]) == pytest.approx(fetched, rel=0.01)


def test_every_answer_counts_the_smaller_reads_of_less():
    plain = real("8+3", [[TIB] * 2] * 22)
    less = evolve(plain, tiers=[evolve(plain.tiers[0], code="less")])
    rebuild = what_if(less, fail="host=n1").effect.tiers[0].rebuild
    assert rebuild.read_bytes / rebuild.written_bytes == pytest.approx(50 / 11, rel=0.02)
    repairs = [
        durability(each, Assumptions(network=10**8), failures=[], trials=10).tiers[0].repair
        for each in (plain, less)
    ]
    assert repairs[1].seconds < 0.8 * repairs[0].seconds
    single, double, _ = schemes(less, ["2+1", "4+2"]).choices
    assert (single.code, single.rebuild_read_bytes) == ("reed-solomon", 2 * single.rebuild_bytes)
    assert double.rebuild_read_bytes == pytest.approx(3 * double.rebuild_bytes)


@pytest.mark.parametrize("fill", [None, 0.3, 1])
@pytest.mark.parametrize(("hosts", "gib", "used"), [(3, 100, 0.009), (4, 100, 0), (7, 300, 0)])
def test_small_disks_have_one_total_and_are_as_full_as_is_said(hosts, gib, used, fill):
    topology = real("2+1", [[gib * GIB]] * hosts, used=used)
    total = capacity(topology).tiers[0].space.total_bytes
    for asked in {}, {"fail": "host=n1"}:
        (change,) = what_if(topology, fill=fill, **asked).usable
        assert change.after.total_bytes <= change.before.total_bytes == total
        assert change.before.used_bytes / total == pytest.approx(fill or 0.7, abs=0.03)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("host=c2,host=a1", "one domain; to name several domains, repeat the option"),
        ("host=c2,disk=d1,disk=d2", "repeat the option"),
        ("host=c2,a1", "repeat the option"),
        ("c2,a1", "repeat the option"),
        ("rack=r1,host=c2", "there is no host 'c2' in rack=r1; there are: a1, a2"),
        ("host=a1,disk=x", "there is no disk 'x' in host=a1"),
        ("c2", "; write .*host=c2"),
        ("R1", "; write rack=r1$"),
    ],
)
def test_a_misnamed_domain_is_told_what_to_write(name, message):
    with pytest.raises(InputError, match=message):
        capacity(mixed(), name)
    with pytest.raises(InputError, match=message):
        what_if(mixed(), fail=name)


@pytest.mark.parametrize(("max_fill", "stuck"), [(0.9, False), (0.75, True)])
def test_what_if_under_a_fill_limit_agrees_with_capacity(max_fill, stuck):
    topology = real("4+2", [[2 * TIB] * 2] * 8, used=0.7)
    answer = what_if(topology, fail="host=n1", max_fill=max_fill)
    (change,), (whole,) = answer.usable, capacity(topology, max_fill=max_fill).tiers
    (reserved,) = capacity(topology, "host=n1", max_fill=max_fill).tiers
    assert (change.before, change.after) == (whole.space, reserved.space)
    assert (answer.effect.stuck, bool(reserved.stuck)) == (reserved.stuck, stuck)
    swept = {each.name: each for each in sweep(topology, worst=8, max_fill=max_fill).failures}
    assert swept["host=n1"].effect == answer.effect
    with pytest.raises(InputError, match="max_fill must be a share"):
        what_if(topology, max_fill=85)
