"""The public API is documented, and light to import."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from docs import make_api

HEAVY = {"hypothesis", "jinja2", "networkx", "numpy", "rich", "typer"}


def test_the_reference_is_current():
    written = Path(make_api.__file__).with_name("api.md").read_text()
    assert written == make_api.page() + "\n", "run: python docs/make_api.py > docs/api.md"


def test_every_public_class_and_function_has_a_docstring():
    values = [value for _, named in make_api.public() for value in named.values()]
    values = [value for value in values if inspect.isclass(value) or inspect.isfunction(value)]
    assert [value for value in values if not value.__doc__] == []


@pytest.mark.parametrize("package", ["placement", "placement.vbuckets", "erasure"])
def test_importing_loads_nothing_heavy(package):
    code = f"import sys, {package}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert HEAVY.isdisjoint(loaded)
