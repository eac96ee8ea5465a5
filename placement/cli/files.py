"""The files that commands read and write. `-` is standard input or output."""

from __future__ import annotations

import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from placement.topology import InputError, Topology, dumps, loads, to_data
from placement.topology.text import MAX_FILE_BYTES, read_stream, within

Value = TypeVar("Value")


def read_file(path: str, parse: Callable[[str], Value], limit: int = MAX_FILE_BYTES) -> Value:
    """Return `parse` of a file's text. Any `InputError` gets the file's name in front."""
    with (
        nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream,
        within("standard input" if path == "-" else path),
    ):
        return parse(read_stream(stream, limit))


def refuse_overwriting(option: str, path: str | None, *others: str | None) -> None:
    """Refuse an output that is one of the command's other files."""
    taken = [other for other in others if other and other != "-"]
    if path and path not in ("-", os.devnull) and any(_same_file(path, each) for each in taken):
        raise InputError(f"{option} would overwrite {path}; give it a file of its own")


def _same_file(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def read_topology(path: str) -> Topology:
    """Return the topology in a YAML or JSON file."""
    return read_file(path, loads)


def write_topology(path: str, topology: Topology, as_json: bool) -> None:
    """Write a topology file, as YAML or as JSON."""
    write_file(path, json.dumps(to_data(topology)) + "\n" if as_json else dumps(topology))


def write_file(path: str, text: str) -> None:
    """Replace a file whole or not at all, keeping its permissions and any link to it."""
    if path == "-":
        print(text, end="", flush=True)
        return
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_text(text, encoding="utf-8")  # A pipe or device is not replaced.
        else:
            _replace(Path(os.path.realpath(path)), text)
    except OSError as error:
        error.filename = path
        raise


def _replace(target: Path, text: str) -> None:
    draft = target.with_name(f".stripeplan-{os.urandom(8).hex()}")
    try:
        with open(draft, "x", encoding="utf-8") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
