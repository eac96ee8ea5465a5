"""What every checker and simulator reports."""

from collections.abc import Iterable, Iterator

from attrs import frozen

# Rules, each with how it is broken.
Broken = Iterator[tuple[str, str]]


@frozen
class Violation:
    """A broken rule: its number in the manual, such as `G3`, and where it is broken."""

    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"


def violations(
    broken: Iterable[tuple[str, str]], before: str = "", after: str = ""
) -> list[Violation]:
    """Return broken rules as violations, with words that say where `before` or `after` each."""
    return [Violation(rule, f"{before}{what}{after}") for rule, what in broken]
