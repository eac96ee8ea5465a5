"""Run every page's examples from top to bottom, in an empty folder."""

import doctest
import os
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FENCE = re.compile(r"^```(\w+)(?: title=\"(.+?)\")?\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUNNABLE = re.compile(r"^```(python|pycon|console)$", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console(text):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        printed = subprocess.run(
            command,
            shell=True,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PATH": path, "COLUMNS": "100"},
        ).stdout
        assert doctest.OutputChecker().check_output(shown, printed, LOOSELY), (command, printed)


def run_session(text, names):
    session = doctest.DocTestParser().get_doctest(text, names, "example", None, 0)
    outcome = doctest.DocTestRunner(optionflags=LOOSELY).run(session, clear_globs=False)
    assert outcome.failed == 0
    names.update(session.globs)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if RUNNABLE.search(page.read_text())], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for language, file_name, text in FENCE.findall(page.read_text()):
        if file_name:
            Path(file_name).write_text(text)
        elif language == "python":
            exec(compile(text, str(page), "exec"), vars(module))
        elif language == "pycon":
            run_session(text, vars(module))
        elif language == "console":
            run_console(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
