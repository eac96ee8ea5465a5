"""Every entry point takes and refuses the same kinds of argument."""

from pathlib import Path

import numpy as np
import pytest

import placement
from placement import InputError, Scheme, capacity, plan, plan_group
from placement.groups import Cluster, plan_to_data
from placement.vbuckets import nodes_from

TOPOLOGY = placement.load(Path(__file__).parent / "cases" / "three-racks.yaml")
OWNER = TOPOLOGY.instances[0].name


@pytest.mark.parametrize(
    "call",
    [
        plan,
        lambda topology: plan_group(topology, OWNER),
        nodes_from,
        capacity.capacity,
        capacity.durability,
        capacity.schemes,
        capacity.sweep,
        capacity.what_if,
        lambda topology: capacity.what_if(TOPOLOGY, becomes=topology),
        lambda topology: capacity.with_scheme(topology, "2+1"),
    ],
)
def test_a_path_is_not_a_topology(call):
    with pytest.raises(InputError, match="must be a Topology, not str"):
        call("cluster.yaml")


@pytest.mark.parametrize("read", [placement.loads, Cluster.from_json])
def test_a_path_is_not_text(read):
    with pytest.raises(InputError, match="must be a str"):
        read(Path("cluster.yaml"))


@pytest.mark.parametrize(
    "call",
    [
        lambda two: Scheme(4, two),
        lambda two: plan(TOPOLOGY, two),
        lambda two: plan_group(TOPOLOGY, OWNER, n=two),
        lambda two: capacity.sweep(TOPOLOGY, worst=two),
        lambda two: capacity.durability(TOPOLOGY, failures=[two], trials=two),
    ],
)
def test_a_numpy_integer_counts_as_an_int_and_a_float_does_not(call):
    assert repr(call(np.int64(2))) == repr(call(2))
    with pytest.raises(InputError, match="must be a whole number"):
        call(2.0)


def test_a_plan_has_one_form_as_data():
    assert capacity.to_data(plan(TOPOLOGY)) == plan_to_data(plan(TOPOLOGY))


def test_a_zone_label_is_compared_as_labels_are():
    assert nodes_from(TOPOLOGY, " Rack") == nodes_from(TOPOLOGY, "rack")
