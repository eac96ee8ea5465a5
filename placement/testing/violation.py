"""What every checker and simulator reports."""

from attrs import frozen


@frozen
class Violation:
    """A broken rule: its number in the manual, such as `G3`, and where it is broken."""

    rule: str
    message: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.message}"
