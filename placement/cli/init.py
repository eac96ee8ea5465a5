"""`stripeplan init`: an even topology to start from."""

from itertools import islice
from typing import Annotated

from placement._util.sizes import parse_size
from placement._util.text import within
from placement.cli.options import AsJson, Force, OutputFile, option
from placement.cli.outputs import topology_output, write_outputs
from placement.topology import Disk, InputError, Instance, Tier, Topology
from placement.topology.hosts import bay_names, split_host
from placement.topology.tiers import parse_scheme
from placement.topology.validation import MAX_DISKS
from placement.topology.values import DEFAULT_TIER


def command(
    hosts: Annotated[int, option("N", "Hosts in all.", min=1)] = 6,
    disks: Annotated[int, option("N", "Disks in each host.", min=1)] = 4,
    size: Annotated[str, option("SIZE", "Each disk's size. TB and TiB differ.", "--size")] = "8TiB",
    scheme: Annotated[str, option("K+M", "Data and parity fragments.")] = "4+2",
    racks: Annotated[int | None, option("N", "Racks that share the hosts evenly.", min=1)] = None,
    output: OutputFile = "-",
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Print a topology to start from.

    A host with more disks than one instance may have becomes several instances.

    Example:
      stripeplan init --hosts 6 --racks 3 --size 16TB --scheme 4+2 -o cluster.yaml
    """
    if hosts * disks > MAX_DISKS:
        raise InputError(f"{hosts:,} hosts of {disks:,} disks are over the limit of {MAX_DISKS:,}")
    if racks and racks > hosts:
        raise InputError(f"--racks: {hosts:,} hosts cannot fill {racks:,} racks")
    with within("--scheme"):
        tier = Tier(DEFAULT_TIER, parse_scheme(scheme))
    with within("--size"):
        host_disks = [Disk(f"sd{bay}", parse_size(size), bay) for bay in islice(bay_names(), disks)]
    disk_sets = split_host(host_disks, {tier.name: tier.scheme})
    instances: list[Instance] = []
    for host in range(hosts):
        labels = {"host": f"n{host + 1}"}
        if racks:
            labels["rack"] = f"r{host * racks // hosts + 1}"
        for disk_set in disk_sets:
            instances.append(Instance(f"default_{len(instances) + 1}_1", disk_set, labels))
    write_outputs([topology_output(output, Topology([tier], instances), as_json)], [], force)
