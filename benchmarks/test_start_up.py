"""Whole processes: importing each package, and the commands that people run most."""

import subprocess
import sys
import timeit

import pytest
import yaml

import placement


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def stripeplan(*arguments):
    return python("-m", "placement.cli", *map(str, arguments))


@pytest.mark.parametrize("package", ["placement", "erasure"])
def test_import(race, package):
    peers = {"import networkx": (python("-c", "import networkx"), 1)}
    race("start Python and import", package, python("-c", f"import {package}"), peers)


@pytest.fixture(params=[(6, 1), (100, 10), (1000, 10)], ids=str)
def cluster(request, tmp_path):
    hosts, disks = request.param
    path = tmp_path / "cluster.yaml"
    stripeplan("init", "--hosts", hosts, "--disks", disks, "-o", path)()
    return f"{hosts * disks:,} disks", path


def test_load(race, cluster):
    case, path = cluster
    peers = {"PyYAML's C loader": (lambda: yaml.load(path.read_text(), yaml.CSafeLoader), None)}
    race("load a topology", case, lambda: placement.load(path), peers, rounds=5)


def test_plan_command(figure, cluster):
    case, path = cluster
    seconds = min(timeit.repeat(stripeplan("plan", path), number=1, repeat=3))
    figure("stripeplan plan, whole process", case, f"{seconds:.2f} s")
