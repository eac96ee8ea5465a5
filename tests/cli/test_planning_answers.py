"""What the capacity commands tell someone who orders hardware on their word."""

import json

import pytest

from placement.topology import dumps
from placement.topology.importers import import_csv


def cluster(*rows, scheme="2+1"):
    return dumps(import_csv("\n".join(["host,size,used,qty", *rows]), scheme).topology)


def even(used, size="1TiB", hosts=4, disks=2):
    return cluster(*(f"n{n},{size},{used},{disks}" for n in range(hosts)))


@pytest.fixture
def ask(stripeplan):
    def words(line, topology):
        command, *options = line.split()
        return " ".join(stripeplan(command, "-", *options, stdin=topology).out.split())

    return words


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("capacity --max-fill 85", "did you mean --max-fill 85%?"),
        ("what-if --max-fill 85", "did you mean --max-fill 85%?"),
        ("durability --afr 1.5", "did you mean --afr 1.5%?"),
        ("capacity --object-size 4M", "--object-size: '4M' is ambiguous"),
        ("what-if --bandwidth 100", "--bandwidth: '100' has no unit"),
        ("schemes --network 25", "--network: '25' has no unit"),
        ("forecast --growth 5/month", "--growth: '5/month' has no unit"),
        ("forecast --growth standard=0.4/year", "--growth: '0.4/year' has no unit"),
        ("forecast --growth 1TB/month --last 2years", "--last 2years --like HOST"),
        ("report --growth 1TB/month --like n1", "--last 2years --like HOST"),
    ],
)
def test_a_slip_in_an_option_is_refused_with_its_name(stripeplan, line, message):
    command, *options = line.split()
    status, out, err = stripeplan(command, "-", *options, stdin=even("50%"))
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    ("line", "same"),
    [
        ("capacity --reserve none", "capacity"),
        ("what-if --bandwidth 100000000", "what-if"),
        ("what-if --scatter Narrow", "what-if --scatter narrow"),
    ],
)
def test_spellings_that_mean_the_same(ask, line, same):
    assert ask(line, even("50%")) == ask(same, even("50%")) != ""


@pytest.mark.parametrize("line", ["what-if", "what-if --fail host=n1", "durability"])
def test_an_answer_names_the_settings_that_were_tried(ask, line):
    six = cluster(*(f"n{n},1TiB,50%,1" for n in range(7)), scheme="4+2")
    tried = ask(f"{line} --scatter narrow --code LESS", six)
    assert "Every tier is given `scatter: narrow` and `code: less`." in tried
    assert "is given" not in ask(line, six)


def test_what_if_says_why_its_total_is_above_the_forecasts(ask):
    assert "on disks filled to the end" in ask("what-if --fail host=n1", even("50%"))
    forecast = ask("forecast --growth 1TB/year --reserve host=n1 --reserve disk", even("10%"))
    assert "no disk over 85% full" in forecast
    assert "keeps room to lose host=n1 and one disk." in forecast


def test_advice_to_balance_comes_with_what_that_gives(ask):
    lopsided = cluster(*(f"n{n},4TiB,80%,2" for n in range(4)), "new,4TiB,0%,2")
    line = "forecast --growth 2TiB/year --like n1 --reserve none --last"
    advice = ask(f"{line} 2years", lopsided)
    assert "add no host, but Balance" in advice
    days = json.loads(ask(f"{line} 2years --json", lopsided))["tiers"][0]["balanced_days"]
    assert f"{days / 365:.1f} years" in advice.partition("after Balance")[2].partition("Assumes")[0]
    assert "Balance" not in ask(f"{line} 1day", lopsided)


def test_a_rebuild_past_the_fill_limit_is_said(ask):
    # Three hosts end with the data of four: 70% becomes 93%, and 40% becomes 53%.
    line = "capacity --reserve host --max-fill 85%"
    assert "does not fit under the fill limit" in ask(line, even("70%", "8TiB"))
    assert "does not fit" not in ask(line, even("40%", "8TiB"))
    assert "does not fit" not in ask("capacity --max-fill 85%", even("90%", "8TiB"))


@pytest.mark.parametrize("line", ["what-if", "what-if --fail host=n1"])
def test_what_if_keeps_repairs_under_the_fill_limit(ask, line):
    limited, free = (ask(each, even("70%", "8TiB")) for each in (f"{line} --max-fill 85%", line))
    assert "cannot be repaired in full" in limited
    assert "take a disk over 85% full" in limited
    assert "filled to the end" not in limited
    assert "cannot be repaired" not in free
    assert "take a disk over" not in free


def test_what_if_starts_from_the_space_that_capacity_gives_under_the_same_limit(ask):
    capacity, change = (
        json.loads(ask(f"{line} --max-fill 85% --json", even("40%")))
        for line in ("capacity", "what-if --fail host=n1")
    )
    assert change["usable"][0]["before"] == capacity["tiers"][0]["space"]


def test_a_large_margin_is_named(ask):
    small = even("0%", "100GiB")
    margin = json.loads(ask("capacity --json", small))["tiers"][0]["margin_bytes"]
    assert f"Another {margin / 2**30:.2f} GiB of objects may fit" in ask("capacity", small)
    assert "may fit" not in ask("capacity", even("0%", "8TiB"))


def test_a_setting_that_is_tried_holds_for_the_second_topology_too(stripeplan, tmp_path):
    for name, hosts in ("now", range(12)), ("then", range(1, 15)):
        text = cluster(*(f"n{n},{1 + n % 3}TiB,40%,2" for n in hosts), scheme="4+2")
        (tmp_path / name).write_text(text)
        (tmp_path / f"{name}-set").write_text(text.replace("4+2", "4+2, scatter: narrow"))
    tried = stripeplan("what-if", "now", "then", "--scatter=narrow", "--json")
    assert tried.status == 0
    assert tried == stripeplan("what-if", "now-set", "then-set", "--json")
