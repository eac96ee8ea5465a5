"""`stripeplan import`: a topology from Ceph, Swift or a spreadsheet."""

from functools import partial
from typing import Annotated, Literal

import typer
from attrs import evolve

from placement._util.sizes import format_size
from placement._util.text import within
from placement._util.wording import counted
from placement.cli.inputs import read_file
from placement.cli.options import AsJson, Force, OutputFile, argument, flag, option
from placement.cli.outputs import topology_output, write_outputs
from placement.cli.terminal import note
from placement.topology import InputError, Scheme, Topology
from placement.topology.importers import import_ceph, import_csv, import_swift
from placement.topology.importers.assembly import OTHER_TIERS
from placement.topology.tiers import parse_scheme


def command(
    source: Annotated[
        Literal["ceph", "swift", "csv"],
        typer.Argument(metavar="ceph|swift|csv", case_sensitive=False),
    ],
    file: Annotated[str, argument("FILE", "The description, or - for standard input.")],
    scheme: Annotated[
        list[str], option("[TIER=]K+M", "For all tiers, or for one. May be repeated.")
    ],
    sites: Annotated[
        str | None, option("LABEL", "Make each value of a label a site with a full copy.")
    ] = None,
    weight_unit: Annotated[
        str | None, option("SIZE", "Swift: the size of a weight of 1; else 10GB is assumed.")
    ] = None,
    empty: Annotated[bool, flag("--empty", "Ignore the space that is in use today.")] = False,
    output: OutputFile = "-",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Make a topology from Ceph, Swift or a CSV file.

    It reads `ceph osd tree` or `ceph osd df tree`, as a table or as JSON, the listing that
    swift-ring-builder prints, or a spreadsheet with one disk a row and the columns host and size.
    Whatever is assumed or left out is said on standard error.

    Example:
      ceph osd df tree > tree.txt
      stripeplan import ceph tree.txt --scheme 8+2 --scheme ssd=4+2 -o site.yaml
    """
    if weight_unit is not None and source != "swift":
        raise InputError("--weight-unit is for swift only")
    with within("--scheme"):
        schemes = _schemes(scheme)
    swift = partial(import_swift, weight_unit=weight_unit)
    importer = swift if source == "swift" else import_ceph if source == "ceph" else import_csv
    imported = read_file(file, lambda text: importer(text, schemes, sites=sites), kind=source)
    topology = _emptied(imported.topology) if empty else imported.topology
    for sentence in imported.notes:
        note(f"note: {sentence}")
    write_outputs([topology_output(output, topology, as_json)], [file], force)
    note(_summary(topology))


def _schemes(texts: list[str]) -> dict[str, Scheme]:
    schemes = {}
    for text in texts:
        name, _, scheme = text.rpartition("=")
        tier = name.strip().lower() or OTHER_TIERS
        if tier in schemes:
            raise InputError(f"two are given for {name or 'all tiers'}")
        schemes[tier] = parse_scheme(scheme)
    return schemes


def _emptied(topology: Topology) -> Topology:
    instances = [
        evolve(instance, disks=[evolve(disk, used=0) for disk in instance.disks])
        for instance in topology.instances
    ]
    return evolve(topology, instances=instances)


def _summary(topology: Topology) -> str:
    disks = [disk for instance in topology.instances for disk in instance.disks]
    hosts = {(instance.site, instance.labels["host"]) for instance in topology.instances}
    tiers = ", ".join(f"{tier.name} {tier.scheme}" for tier in topology.tiers)
    used = sum(disk.used for disk in disks)
    return (
        f"imported {counted(len(disks), 'disk')} on {counted(len(hosts), 'host')} "
        f"as {counted(len(topology.instances), 'instance')} ({tiers}): "
        f"{format_size(sum(disk.size for disk in disks))}"
        + (f", of which {format_size(used)} is in use" if used else "")
    )
