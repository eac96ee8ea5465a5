import inspect
import json
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from attrs import evolve

import placement
from placement import Disk, Instance, Tier, Topology
from placement import capacity as library
from placement._util.sizes import format_size
from placement.cli import capacity_options, formatting
from placement.cli import durability as durability_command
from placement.cli.report import pictures
from tests.capacity.small import TIB, case, real
from tests.groups.builders import hosts

CASES = Path(__file__).parent.parent / "cases"
COMMANDS = ["capacity", "what-if", "durability", "schemes", "report"]
SIX = CASES / "six-hosts.yaml"


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.yaml")))
def test_the_exit_status_is_that_of_plan(stripeplan, command, name):
    file = CASES / f"{name}.yaml"
    planned, as_text = stripeplan("plan", file, "--json"), stripeplan(command, file)
    as_json = stripeplan(command, file, "--json")
    assert as_text.status == as_json.status == planned.status
    if planned.status == 1:
        message = json.loads(planned.out)["refusals"][0]["message"]
        assert message in " ".join((as_text.out + as_text.err).split())
        assert message in as_json.out
    if planned.status != 2:
        assert isinstance(json.loads(as_json.out), dict)


@pytest.mark.parametrize(("used", "advised"), [("4TiB", True), (0, False)])
def test_capacity_points_to_balance_if_the_stranded_disks_are_the_new_ones(
    stripeplan, tmp_path, used, advised
):
    disks = [Disk("a", "8TiB", used=used)] * 3 + [Disk("a", "64TiB")]
    servers = [Instance(f"s{n}", [disk], {"host": f"n{n}"}) for n, disk in enumerate(disks)]
    file = tmp_path / "grown.yaml"
    file.write_text(placement.dumps(Topology([Tier("standard", "2+1")], servers)))
    out = stripeplan("capacity", file).out
    assert ("is stranded" in out, "Balance" in out) == (True, advised)


def test_capacity(stripeplan):
    file = CASES / "one-small-disk.yaml"
    (tier,) = json.loads(stripeplan("capacity", file, "--json").out)["tiers"]
    assert (tier["site"], tier["tier"], tier["raw_bytes"]) == ("default", "standard", 7 * TIB)
    assert 1.85 * TIB < tier["usable_bytes"] <= tier["bound_bytes"] < 2 * TIB
    assert "default_1_1/sda filled first" in " ".join(stripeplan("capacity", file).out.split())
    (held,) = json.loads(stripeplan("capacity", SIX, "--reserve", "host", "--json").out)["tiers"]
    assert f"reserve: {held['reserved'][0]}" in stripeplan("capacity", SIX, "--reserve", "host").out
    assert stripeplan("capacity", SIX, "--reserve", "rack").status == 2


def test_what_if_passes_on_every_option(stripeplan):
    options = {"fail": "host=n1", "offline": "host=n2", "drain": "host=n3", "remove": "host=n4"}
    arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
    outcome = stripeplan("what-if", SIX, *arguments, "--fill=10%", "--bandwidth=1GB", "--json")
    expected = library.what_if(case("six-hosts"), **options, fill=0.1, bandwidth=10**9)
    assert json.loads(outcome.out) == library.to_data(expected)


def test_what_if_compares_two_files(stripeplan):
    Path("one.yaml").write_text(placement.dumps(hosts("4+2", 1, "abcdef")))
    Path("two.yaml").write_text(placement.dumps(hosts("4+2", 2, "abcdef")))
    outcome = stripeplan("what-if", "one.yaml", "two.yaml")
    assert outcome.status == 1
    assert "not_enough_instances" in outcome.out.split("New refusals")[1]


GROWTH = ["--growth", "5TiB/month", "--last", "3 years", "--like", "n1"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["capacity", "--reserve", "host", "--max-fill", "85%", "--object-size", "64KiB=9%,1GB=91%"],
        ["what-if"],
        ["what-if", "--fail", "host=n1"],
        ["what-if", "cluster.yaml"],
        ["durability", "--trials", 500],
        ["schemes", "--scheme", "6+3", "--code", "less"],
        ["forecast", *GROWTH],
    ],
)
def test_output_fits_80_columns_and_states_its_assumptions(stripeplan, arguments):
    topology = real("4+2", [[TIB] * 2, [TIB] * 2, [2 * TIB] * 2] * 4, racks=3, used=0.3)
    Path("cluster.yaml").write_text(placement.dumps(topology))
    outcome = stripeplan(arguments[0], "cluster.yaml", *arguments[1:])
    assert outcome.status == 0
    assert max(map(len, outcome.out.splitlines())) <= 80
    assert "\nAssumes " in outcome.out


@pytest.mark.parametrize(
    ("nines", "words"),
    [(4.38, "1 in 24,000"), (0, "1 in 1"), (5.9999, "1 in 1 million"), (400.2, "1 in 10^400")],
)
def test_risk_is_given_as_odds(nines, words):
    assert formatting.odds(library.Risk(10**-nines, nines)) == words


def test_forecast_passes_on_every_option(stripeplan):
    options = "--max-fill", "70%", "--object-size", "1MiB", "--reserve", "none", "--json"
    expected = library.forecast(
        case("six-hosts"),
        "5TiB/month",
        last=1095,
        like="n1",
        max_fill=0.7,
        object_size="1MiB",
        reserve=(),
    )
    assert json.loads(stripeplan("forecast", SIX, *GROWTH, *options).out) == library.to_data(
        expected
    )


def test_jobs_change_nothing(stripeplan):
    assert stripeplan("what-if", SIX, "--jobs", 2) == (0, stripeplan("what-if", SIX).out, "")


@pytest.mark.parametrize("file", [(), (SIX,)])
@pytest.mark.parametrize("afr", ["0.00405", "0.405%"])
def test_durability_gives_the_published_answer(stripeplan, file, afr):
    arguments = "durability", *file, "--scheme", "17+3", "--afr", afr, "--repair-days", 6.5
    answer = json.loads(stripeplan(*arguments, "--json").out)
    assert answer["annual_loss"] == pytest.approx(7.354e-12, rel=1e-4, abs=0)
    assert answer["assumptions"]["model"] == "fixed-window"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["durability"], "give a topology file, a scheme"),
        (["durability", "--scheme", "4"], "'4' is not a scheme"),
        (["durability", "--scheme", "4+2", "--afr", "often"], "--afr: 'often' is not a share"),
        (["durability", "--scheme", "4+2", "--failures", 3], "concern a cluster"),
        (["capacity", SIX, "--max-fill", "85"], "max_fill must be a share"),
        (["capacity", SIX, "--object-size", "1MiB=50%,2MiB=20%"], "add up to 70%"),
        (["capacity", SIX, "--object-size", "1KiB"], "within the inline_max"),
        (["capacity", SIX, "--object-size", "1TiB"], "larger than the pg_size_max"),
        (["what-if", SIX, "--network", "10Gb/s"], "10Gbit/s"),
        (["forecast", SIX], "give a growth rate"),
        (["forecast", SIX, "--growth", "1TiB"], "not a growth rate"),
        (["forecast", SIX, "--growth", "1TiB/m"], "not a time"),
        (["forecast", SIX, "--growth", "5%/year"], "holds nothing"),
        (["forecast", SIX, "--growth", "hdd=1TiB/day"], "no tier 'hdd'"),
        (["forecast", SIX, "--growth", "1TiB/day", "--last", "1y"], "give both"),
        (["schemes", SIX, "--fill", "70"], "fill"),
        (["what-if", SIX, "missing.yaml"], "missing.yaml: No such file"),
    ],
)
def test_bad_input_is_one_line(stripeplan, arguments, cause):
    outcome = stripeplan(*arguments)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert cause in outcome.err


def test_a_named_scheme_that_does_not_fit_is_a_refusal(stripeplan):
    assert stripeplan("schemes", SIX, "--scheme", "17+3").status == 1


def test_the_commands_defaults_are_the_librarys():
    def default(function, name):
        return inspect.signature(function).parameters[name].default

    assumed = capacity_options.assumptions(
        *(capacity_options.AFR, None, capacity_options.MODEL, capacity_options.DETECT_HOURS),
        *(capacity_options.BANDWIDTH, capacity_options.NETWORK),
    )
    assert assumed == library.Assumptions()
    assert default(durability_command.command, "trials") == default(library.durability, "trials")
    six = case("six-hosts")
    assert library.sweep(six, bandwidth=capacity_options.BANDWIDTH) == library.sweep(six)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def report_of(stripeplan, topology, *options):
    Path("cluster.yaml").write_text(placement.dumps(topology))
    assert stripeplan("report", "cluster.yaml", "-o", "report.html", *options) == (0, "", "")
    return Page(Path("report.html").read_text())


def test_the_report_draws_every_disk_and_the_plans_groups(stripeplan):
    topology = hosts("2+1", 4)
    page = report_of(stripeplan, topology)
    bars = [
        attrs["title"].split(":")[0] for tag, attrs in page.tags if tag == "b" and "title" in attrs
    ]
    assert bars == [f"default_{n}_1/sd{bay}" for n in range(1, 5) for bay in "ab"]
    cells = [attrs["title"] for tag, attrs in page.tags if tag == "td" and "title" in attrs]
    groups = sorted(placement.plan(topology, groups=3).groups, key=lambda group: group.owner)
    assert cells == [name for group in groups for name in sorted(map(str, group.members))]
    assert "host=n1" in page.text
    assert "2+1 *" in page.text


def test_the_report_plots_the_forecast_and_keeps_tiers_apart(stripeplan):
    one = real("2+1", [[TIB] * 2] * 4, used=0.5)
    instances = [
        evolve(each, disks=[each.disks[0], evolve(each.disks[1], tier="ssd")])
        for each in one.instances
    ]
    topology = Topology([*one.tiers, Tier("ssd", "1+1")], instances)
    page = report_of(stripeplan, topology, "--growth", "10%/year")
    for tier in library.capacity(topology, max_fill=0.85).tiers:
        assert f"Remaining in {tier.tier}{format_size(tier.usable_bytes)}" in page.text
    assert [tag for tag, _ in page.tags].count("polyline") == 2
    assert "Neither writes nor repairs take a disk over 85% full." in page.text
    assert any("50% now, 8" in attrs.get("title", "") for _, attrs in page.tags)


def test_the_report_counts_the_sites_copies_once(stripeplan):
    topology = case("three-sites")
    one_site = format_size(library.capacity(topology).tiers[0].usable_bytes)
    assert f"with a copy on each site{one_site}" in report_of(stripeplan, topology).text


def test_names_stay_text_and_the_report_loads_nothing(stripeplan):
    def topology(name):
        disks = [Disk(f"{name}{bay}", TIB, f"{name}{bay}", name) for bay in "ab"]
        instances = [
            Instance(f"{name}{n}", disks, {"dc": name, "host": f"{name}{n}", name: f"{name}{n}"})
            for n in range(4)
        ]
        instances[0] = evolve(instances[0], disks=[evolve(disks[0], size=9 * TIB), disks[1]])
        return Topology([Tier(name, "2+1")], instances)

    odd = "\"'><img src=x onerror=alert(1)></style>{{7*7}}&amp;"
    page, plain = (report_of(stripeplan, topology(n), "--title", n) for n in (odd, "a"))
    assert [(tag, set(attrs)) for tag, attrs in page.tags] == [(t, set(a)) for t, a in plain.tags]
    assert odd in page.text
    assert not any({"src", "href"} & set(attrs) or tag == "script" for tag, attrs in page.tags)


def test_the_report_says_how_to_install_its_extra(stripeplan, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    outcome = stripeplan("report", SIX, "-o", "report.html")
    assert outcome.status == 2
    assert "pip install 'stripeplan[report]'" in outcome.err
    assert not Path("report.html").exists()


def test_the_report_never_replaces_its_topology(stripeplan):
    Path("cluster.yaml").write_text(SIX.read_text())
    assert stripeplan("report", "cluster.yaml", "-o", "./cluster.yaml").status == 2
    assert Path("cluster.yaml").read_text() == SIX.read_text()


def test_the_pictured_groups_are_as_spread_as_the_plan(live_cluster):
    hdd, _ = pictures.grids(live_cluster)
    columns = zip(*(cells for _, cells in hdd.rows), strict=True)
    members = [sum(cell is not None for cell in column) for column in columns]
    assert 0 < min(members) <= max(members) <= len(hdd.rows) // 2
