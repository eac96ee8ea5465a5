"""Short ways to write topologies in tests."""

from attrs import evolve

from placement import Disk, Instance, Tier, Topology


def server(number, bays="ab", state="online", **labels):
    name = number if isinstance(number, str) else f"default_{number}_1"
    disks = [Disk(f"sd{bay}", "8TiB", bay) for bay in bays]
    return Instance(name, disks, labels, state=state)


def cluster(scheme, *instances, **settings):
    return Topology([Tier("standard", scheme)], instances, **settings)


def hosts(scheme, count, bays="ab"):
    return cluster(scheme, *(server(i, bays, host=f"n{i}") for i in range(1, count + 1)))


def with_disks(topology, *names, **changes):
    """Change the disks named `instance/disk`."""
    instances = [
        evolve(
            each,
            disks=[
                evolve(disk, **changes) if f"{each.name}/{disk.name}" in names else disk
                for disk in each.disks
            ],
        )
        for each in topology.instances
    ]
    return evolve(topology, instances=instances)


def with_state(topology, name, state):
    instances = [evolve(i, state=state) if i.name == name else i for i in topology.instances]
    return evolve(topology, instances=instances)
