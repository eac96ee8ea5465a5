"""Plans are a stored format: servers on different releases must compute the same groups."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parent / "golden"
PRINT_PLAN = """
import random, sys, attrs, placement
topology = placement.load(sys.argv[1])
mix = lambda values: random.Random(sys.argv[2]).sample(values, len(values))
instances = [attrs.evolve(each, disks=mix(each.disks)) for each in mix(topology.instances)]
for g in placement.plan(attrs.evolve(topology, instances=instances), groups=4).groups:
    print(g.site, g.tier, g.owner, g.n, g.layout, g.off_reason or "-", *g.members)
"""


@pytest.mark.parametrize("seed", ["1", "2"])
@pytest.mark.parametrize("path", sorted(GOLDEN.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_plan_is_the_same_for_any_hash_seed_and_input_order(path, seed):
    printed = subprocess.check_output(
        [sys.executable, "-c", PRINT_PLAN, path, seed],
        env={**os.environ, "PYTHONHASHSEED": seed},
        text=True,
    )
    assert printed == path.with_suffix(".plan").read_text()
