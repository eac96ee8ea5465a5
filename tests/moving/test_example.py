import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "kv_cluster.py"


def test_a_real_cluster_grows_and_shrinks_under_writes_and_loses_nothing():
    run = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=150)
    assert (run.returncode, run.stderr) == (0, "")
    resizes = re.findall(r"(\d) nodes: (\d+) moves beside (\d+) writes", run.stdout)
    assert [nodes for nodes, _, _ in resizes] == ["2", "4", "3"]
    assert all(int(moves) and int(writes) for _, moves, writes in resizes[1:])
    assert run.stdout.endswith("failed requests: 0\nlost writes: 0\n")
