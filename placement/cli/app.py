"""The list of commands, and how any of them ends.

A command is the function `command` in a module of this package. Its docstring is its help and
ends with a paragraph that starts with "Example". It prints through `placement.cli.terminal`,
raises `InputError` for bad input and ends with `exit_if_refused`.
"""

import gc
import inspect
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated

import typer

from placement.cli.terminal import echo, note
from placement.topology import InputError

REFUSED = 1
BAD_INPUT = 2
CLOSED_PIPE = 141
# Each command's name and module, in the order that the help lists them.
COMMANDS = {
    "init": "init",
    "import": "importing",
    "plan": "plan",
    "capacity": "capacity",
    "what-if": "what_if",
    "forecast": "forecast",
    "durability": "durability",
    "schemes": "schemes",
    "report": "report.command",
    "rebalance": "rebalance",
}


def run(arguments: list[str]) -> None:
    gc.set_threshold(100_000)  # Commands build millions of objects, and few of them are garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback(help=_help(_stripeplan))(_stripeplan)
    # Only the command that runs is imported, which keeps the start quick.
    for name in arguments[:1] if arguments and arguments[0] in COMMANDS else COMMANDS:
        command = import_module(f"placement.cli.{COMMANDS[name]}").command
        app.command(name, help=_help(command))(_ending_cleanly()(command))
    try:
        app(arguments, prog_name="stripeplan")
    except SystemExit as ending:
        if isinstance(ending.__context__, BrokenPipeError):  # Typer ends its help with status 1.
            sys.exit(CLOSED_PIPE)
        raise


def exit_if_refused(refusals: object) -> None:
    """End a command that has printed its answer with status 1, if anything was refused."""
    if refusals:
        sys.exit(REFUSED)


def _help(command: object) -> str:
    # Typer does not rewrap a paragraph that starts with \b.
    return (inspect.getdoc(command) or "").replace("\n\nExample", "\n\n\b\nExample")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        with _ending_cleanly():
            echo(f"stripeplan {version('stripeplan')}")
        raise typer.Exit


def _stripeplan(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Plan where erasure-coded data goes, and what it survives.

    Exit status: 0 done, 1 something is refused, 2 bad input.

    Example:
      stripeplan init --hosts 6 --disks 4 -o cluster.yaml
      stripeplan plan cluster.yaml
    """


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        _drop_unwritable_output()
        sys.exit(CLOSED_PIPE)
    except InputError as error:
        note(f"error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        place = "" if error.filename is None else f"{error.filename}: "
        note(f"error: {place}{error.strerror or error}")
        _drop_unwritable_output()
        sys.exit(BAD_INPUT)


def _drop_unwritable_output() -> None:
    """Python flushes both streams as it exits, and would report the same failure again."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
