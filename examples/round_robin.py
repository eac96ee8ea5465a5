"""Find the flaw in a naive placer, and shrink it to the smallest cluster that shows it."""

import sys

from hypothesis import given, settings

from placement import Topology
from placement.testing import check_groups, symmetric_topologies


def round_robin(topology: Topology) -> list[list[tuple[str, str]]]:
    """Deal disks out one instance after another. It looks fair, and on many clusters it is."""
    width, instances = topology.tiers[0].scheme.width, topology.instances
    disks = [
        (instance.name, instance.disks[bay].name)
        for bay in range(len(instances[0].disks))
        for instance in instances
    ]
    return [
        [disks[(first + step) % len(disks)] for step in range(width)]
        for first in range(len(instances))
    ]


@settings(derandomize=True, database=None)
@given(symmetric_topologies())
def test_round_robin_is_safe(topology: Topology) -> None:
    violations = check_groups(topology, round_robin(topology))
    assert not violations, violations[0]


if __name__ == "__main__":
    try:
        test_round_robin_is_safe()
    except AssertionError as flaw:
        print(f"# {flaw}", flaw.__notes__[0], sep="\n")  # Hypothesis attaches the file as a note.
    else:
        sys.exit("No flaw was found.")
