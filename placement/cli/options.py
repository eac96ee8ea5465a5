"""Arguments and options that several commands share."""

from typing import Annotated, Any

import typer


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text)


def option(metavar: str, help_text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, **limits)


def flag(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text)


TopologyFile = Annotated[
    str, argument("FILE", "A topology in YAML or JSON, or - for standard input.")
]
AsJson = Annotated[bool, flag("--json", "Print JSON, for scripts.")]
Force = Annotated[bool, flag("--force", "Replace an output file that exists.")]
OutputFile = Annotated[
    str, option("FILE", "The file to write, or - for standard output.", "--output", "-o")
]
