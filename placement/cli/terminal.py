"""What commands print: results to standard output, notes and progress to standard error."""

import json
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

WIDTH = 80


def echo(*lines: str) -> None:
    """Print lines as they are, with no markup and no wrapping; with no lines, an empty one."""
    print("\n".join(map(_printable, lines)), flush=True)


def note(line: str) -> None:
    """Print a line that is not part of the result to standard error."""
    print(_printable(line), file=sys.stderr, flush=True)


def print_json(data: object) -> None:
    """Print JSON-ready data on one line."""
    print(json.dumps(data, allow_nan=False), flush=True)


def say(*sentences: str, indent: str = "", hang: str = "") -> None:
    """Print sentences within the width, broken only between words so that names can be copied.

    A sentence's later lines start with `hang`. A group's `#3` stays with its owner.
    """
    lines = []
    for sentence in sentences:
        first, *words = re.split(" (?!#[0-9])", _printable(sentence))
        lines.append(indent + first)
        for word in words:
            if width_of(f"{lines[-1]} {word}") <= WIDTH:
                lines[-1] += f" {word}"
            else:
                lines.append(indent + hang + word)
    echo(*lines)


def print_section(title: str, sentences: Iterable[str]) -> None:
    """Print indented sentences under a title; with none, nothing."""
    if listed := list(sentences):
        echo("", title)
        say(*listed, indent="  ", hang="  ")


def print_table(
    headers: Sequence[str],
    rows: Sequence[Sequence[object]],
    right: Collection[str] = (),
    keys: int = 0,
) -> None:
    """Print aligned columns, never cut or wrapped. `right` names the right-aligned ones.

    With `keys`, columns past the width go to further tables, which repeat the first so many.
    With no rows, nothing is printed.
    """
    if not rows:
        return
    columns = []
    for header, *values in zip(headers, *rows, strict=True):
        cells = [_printable(str(value)) for value in (header, *values)]
        widest = max(map(width_of, cells))
        column = [padded(cell, widest, header in right) for cell in cells]
        columns.append([column[0], "-" * widest, *column[1:]])
    tables = [columns[: keys + 1]]
    for column in columns[keys + 1 :]:
        if keys and sum(len(each[1]) + 2 for each in tables[-1]) + len(column[1]) > WIDTH:
            tables.append(columns[:keys])
        tables[-1].append(column)
    for number, table in enumerate(tables):
        echo(*[""] * bool(number), *("  ".join(row).rstrip() for row in zip(*table, strict=True)))


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `report(done, total)`, which moves a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(_printable(description)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _printable(text: str) -> str:
    """Spell out control characters, so that input cannot send escape codes to the terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def padded(text: str, width: int, right: bool = False) -> str:
    spaces = " " * (width - width_of(text))
    return spaces + text if right else text + spaces


def width_of(text: str) -> int:
    """Return the columns that the text takes on a terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
