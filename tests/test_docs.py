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
NOT_RUN = {"json", "mermaid", "sh", "text", "yaml"}
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console(text):
    """Run each `$ ` line. It must succeed, unless the page shows its `error:` or echoes `$?`."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    before, *steps = re.split(r"^\$ ", text, flags=re.MULTILINE)
    assert not before, "a console block starts with a command"
    for step in steps:
        command, _, shown = step.partition("\n")
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PATH": path, "COLUMNS": "100"},
        )
        assert doctest.OutputChecker().check_output(shown, done.stdout, LOOSELY), done
        assert done.returncode == (2 if shown.startswith("error: ") else 0), done


def run_session(text, names):
    session = doctest.DocTestParser().get_doctest(text, names, "example", None, 0)
    outcome = doctest.DocTestRunner(optionflags=LOOSELY).run(session, clear_globs=False)
    assert outcome.failed == 0 < outcome.attempted
    names.update(session.globs)


def run_page(text, names):
    blocks = FENCE.findall(text)
    assert 2 * len(blocks) == len(re.findall(r"^\s*```", text, re.MULTILINE)), "a fence is unread"
    for language, file_name, code in blocks:
        if file_name:
            Path(file_name).write_text(code)
        elif language == "python":
            exec(compile(code, "example", "exec"), names)
        elif language == "pycon":
            run_session(code, names)
        elif language == "console":
            run_console(code)
        else:
            assert language in NOT_RUN


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    run_page(page.read_text(), vars(module))


@pytest.mark.parametrize(
    "text",
    [
        "```console\n$ false\n```",
        "```console\n$ false | cat\n```",
        "```console\n$ echo done; exit 1\n...\n```",
        "```console\n$ echo 'error: no'\nerror: no\n```",
        "```console\nfalse\n```",
        "```pycon\n1 / 0\n```",
        "```py\n1 / 0\n```",
        "- A list\n  ```python\n  1 / 0\n  ```",
    ],
)
def test_a_broken_example_is_noticed(text):
    with pytest.raises(AssertionError):
        run_page(text, {})


def dead_links(page):
    def leads_somewhere(path, anchor):
        target = page.parent / path if path else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]

    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [link for link in links if not leads_somewhere(*link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    assert dead_links(page) == []


def test_a_link_to_a_missing_page_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `title`\n[a](#a-title) [b](page.md#gone) [c](gone.md)")
    assert dead_links(page) == [("page.md", "gone"), ("gone.md", "")]
