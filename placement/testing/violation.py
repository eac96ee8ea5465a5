"""What every checker and simulator reports."""

from collections.abc import Iterator

from attrs import frozen

# Rules and how they are broken, for a caller that knows where.
Broken = Iterator[tuple[str, str]]


@frozen
class Violation:
    """A broken rule: its number in the manual, such as `G3`, and where it is broken."""

    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"
