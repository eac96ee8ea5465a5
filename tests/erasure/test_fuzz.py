"""Run the fuzzer: briefly on the installed build, and under sanitizers for `make fuzz-codec`."""

import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from erasure._isal import find_library
from tests.erasure import fuzz

ROOT = Path(__file__).parents[2]
SEED = os.environ.get("STRIPEPLAN_FUZZ_SEED", "0")
SANITIZED_INPUTS = os.environ.get("STRIPEPLAN_SANITIZED_INPUTS")


def test_e1_e6_fuzzed_fragments():
    fuzz.run(SEED, 1500)


@pytest.mark.skipif(not SANITIZED_INPUTS, reason="make fuzz-codec runs this")
def test_e6_under_address_and_undefined_behaviour_sanitizers(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    package, binding, isal = tmp_path / "erasure", tmp_path / "binding.c", tmp_path / "isal.so"
    shutil.copytree("erasure", package, ignore=shutil.ignore_patterns("*.so"))
    runpy.run_path("csrc/build.py")["ffi"].emit_c_code(str(binding))

    gcc = ["gcc", "-shared", "-fPIC", "-g", "-O1", "-fsanitize=address,undefined"]
    gcc += ["-fno-sanitize-recover=all", "-Icsrc", f"-I{sysconfig.get_path('include')}"]
    sources = [binding, *Path("csrc").glob("*.c")]
    subprocess.run([*gcc, *sources, "-o", package / "_native.abi3.so"], check=True)
    real = f'-DREAL_ISAL="{find_library()}"'
    subprocess.run([*gcc, real, "tests/erasure/checked_isal.c", "-o", isal], check=True)

    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    settings = {
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONMALLOC": "malloc",
        "PYTHONPATH": str(ROOT),
        "STRIPEPLAN_ISAL": str(isal),
    }
    command = [sys.executable, "-m", "tests.erasure.fuzz", SEED, SANITIZED_INPUTS]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings, text=True)
    assert str(package) in printed
