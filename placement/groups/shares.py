"""The names that rows, events and actions have in common."""

from __future__ import annotations

from typing import Literal, NamedTuple

from attrs import frozen

from placement._util.errors import InputError

BlockClass = Literal["large", "small"]
Runs = tuple[tuple[int, int], ...]  # Ranges of block numbers, each as (start, stop).


def count_blocks(runs: Runs) -> int:
    return sum(stop - start for start, stop in runs)


class EventError(InputError):
    """An event cannot apply to the cluster as it stands. Nothing was changed."""


class Behind(EventError):
    """A shared store has an object in a group that this instance has not yet read of in the log."""


class DiskId(NamedTuple):
    """A disk. One that takes over an earlier disk's names is new, empty and a later incarnation."""

    instance: str
    name: str
    incarnation: int = 0

    def __str__(self) -> str:
        return f"{self.instance}/{self.name}" + (f"#{self.incarnation}" if self.incarnation else "")


@frozen
class Extents:
    """A number of extents of each block class."""

    large: int = 0
    small: int = 0

    @property
    def total(self) -> int:
        """The number in both classes together."""
        return self.large + self.small

    def covers(self, other: Extents) -> bool:
        """Whether there are at least as many of each class as `other` has."""
        return self.large >= other.large and self.small >= other.small

    def raised_to(self, other: Extents) -> Extents:
        """Return the greater number of each class."""
        return Extents(max(self.large, other.large), max(self.small, other.small))


@frozen
class Share:
    """A disk's part in a group: the extents that hold one `fragment` of every stripe (G1).

    `group` and `serial` name it for ever. A disk that leaves a group and comes back has a new
    share, so nothing addressed to the old one can harm it.
    """

    group: int
    serial: int
    fragment: int
    disk: DiskId


@frozen
class Span:
    """`size` bytes at `offset` in one of a share's extents, which each class numbers from 0."""

    block_class: BlockClass
    extent: int
    offset: int
    size: int
