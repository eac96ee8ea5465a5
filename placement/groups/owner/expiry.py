"""What ends with time: quarantines, the records of passed writes, and a failed repair's pause."""

from __future__ import annotations

from collections import defaultdict
from heapq import heappop
from math import inf

from attrs import evolve

from placement.groups.owner.free_blocks import give_back
from placement.groups.owner.state import OwnerState
from placement.groups.rows import FailedRepair, QuarantinedBlocksRow


def expire(state: OwnerState) -> None:
    if not state.expiries or state.expiries[0][0] > state.out.now:
        return
    rested: defaultdict[int, list[QuarantinedBlocksRow]] = defaultdict(list)
    while state.expiries and state.expiries[0][0] <= state.out.now:
        until, key = heappop(state.expiries)
        if passed := state.passed.get(key):
            if passed.until == until:
                state.drop(passed)
        elif rest := state.quarantined.get(key):
            # The rows of a group that has changed hands are for its heir to change.
            ours = state.is_here(rest.group) or rest.group not in state.spaces
            if rest.until == until and ours:
                state.drop(rest)
                rested[rest.group].append(rest)
        elif (lost := state.object(key)) and state.is_here(lost.group):
            pause = lost.undecodable
            if pause and pause.until == until:
                state.put_object(lost, evolve(lost, undecodable=FailedRepair((), inf)))
    for group, rows in rested.items():
        if (space := state.spaces.get(group)) and space.contents:
            large = tuple(run for row in rows for run in row.large)
            give_back(state, space, large, tuple(run for row in rows for run in row.small))
