import subprocess
import sys
from pathlib import Path

from placement import loads, plan
from placement.testing import check_plan

EXAMPLE = Path(__file__).parents[2] / "examples" / "round_robin.py"


def test_the_example_prints_a_small_cluster_that_the_planner_gets_right(tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True, cwd=tmp_path)
    assert printed.startswith(("# G3: ", "# L3: ", "# L5: "))
    topology = loads(printed)
    assert sum(len(instance.disks) for instance in topology.instances) <= 4
    assert plan(topology).groups
    assert check_plan(topology, plan(topology)) == []
