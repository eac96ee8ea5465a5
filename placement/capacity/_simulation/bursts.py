"""The chance that some disks, failing together, take more than `m` members from any group."""

from __future__ import annotations

import math
import random
from concurrent.futures import Executor
from functools import partial
from itertools import combinations

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from placement.capacity._simulation.groups import Indexes, MemberTable, PlacedGroups
from placement.capacity._simulation.progress import Progress, run_all

MOST_ENUMERATED = 50_000
_TRIALS_PER_TASK = 2_000  # Fixed, so that the result does not depend on the executor.
MOST_DISKS_BY_BITS = 1_500  # On more, a bit for each disk and row takes too much memory.
_CELLS_PER_BATCH, _WORDS_PER_BATCH = 50_000, 16_000  # These stay in the processor's cache.
_Z_95 = 1.959964


@frozen
class Burst:
    """The chance of loss when `failures` of a pool's disks, picked at random, fail at once.

    It is `exact`, or else estimated with `low` and `high` as its 95% interval. `random_placement`
    is the mean chance for as many groups, each on disks picked at random. Where groups were placed
    in batches, `loss` and `high` include the most risk that the batches could leave out.
    """

    failures: int
    loss: float
    low: float
    high: float
    exact: bool
    random_placement: float


class BurstEstimator:
    """Computes bursts from the distinct sets of disks that groups lie on."""

    def __init__(
        self, placed: PlacedGroups, trials: int, seed: int, executor: Executor | None
    ) -> None:
        rows, holds = placed.table.rows, placed.table.degrees > 0
        # Rows on the same disks have the same sum of 64 random bits for each disk.
        draw = random.Random(0).getrandbits
        sums = np.array([draw(64) for _ in holds], np.uint64)[rows].sum(axis=1)
        distinct = rows[np.unique(sums, return_index=True)[1]]
        self.table = MemberTable((np.cumsum(holds, dtype=np.int32) - 1)[distinct], int(holds.sum()))
        self.placed, self._trials, self._seed, self._executor = placed, trials, seed, executor

    def burst(self, failures: int, progress: Progress | None) -> Burst:
        """Return the chance that `failures` disks lose data. Batches can only raise it."""
        table, parity, groups = self.table, self.placed.tier.scheme.m, self.placed.groups
        ways = math.comb(table.disks, failures)
        one_group = sum(_ways_to_lose(table, parity, failures).values()) / ways
        if one_group in (0, 1):
            return Burst(failures, one_group, one_group, one_group, True, one_group)
        if enumerated := ways <= MOST_ENUMERATED:
            every = np.array(list(combinations(range(table.disks), failures)), dtype=np.intp)
            seen = low = high = int(np.count_nonzero(_rows_lost(table, parity, every))) / ways
        else:
            # Uniform sampling would miss a rare loss. In that case only fatal bursts are drawn,
            # each weighted by 1 / the number of rows that it loses (Karp and Luby's estimator).
            union, trials = one_group * len(table.rows), self._trials
            tasks = [
                (f"{self._seed}/{failures}/{start}", min(_TRIALS_PER_TASK, trials - start))
                for start in range(0, trials, _TRIALS_PER_TASK)
            ]
            sample = partial(_sample, table, parity, failures, union < 1)
            mean = math.fsum(run_all(sample, tasks, self._executor, progress)) / trials
            seen, low, high = (min(1.0, union) * each for each in (mean, *_wilson(mean, trials)))
        loss, high = self._with_uncounted(seen, failures), self._with_uncounted(high, failures)
        at_random = -math.expm1(groups * math.log1p(-one_group))
        return Burst(failures, loss, low, high, enumerated and loss == seen, at_random)

    def _with_uncounted(self, loss: float, failures: int) -> float:
        """Add the fatal sets that batches leave out, up to the most that the layout allows."""
        placed, least = self.placed, self.placed.tier.scheme.m + 1
        one_set = math.comb(failures, least) / math.comb(self.table.disks, least)
        possible_sets = sum(math.comb(len(cell), least) for cell in placed.pool.cells)
        most = min(1.0, possible_sets * one_set, loss * placed.batch_size)
        return max(loss, min(most, loss + placed.uncounted_sets * one_set))


def _ways_to_lose(table: MemberTable, parity: int, failures: int) -> dict[int, int]:
    """Count the bursts that lose one given group, by how many of its members they take."""
    width = table.rows.shape[1]
    return {
        taken: math.comb(width, taken) * math.comb(table.disks - width, failures - taken)
        for taken in range(parity + 1, min(width, failures) + 1)
    }


def _sample(
    table: MemberTable, parity: int, failures: int, only_fatal: bool, task: tuple[str, int]
) -> float:
    """Return the summed weight of some trials, each between 0 and 1."""
    # Unlike a Generator, a RandomState draws the same numbers in every release of numpy.
    draw, trials = np.random.RandomState(list(task[0].encode())), task[1]
    if not only_fatal:
        bursts = _subsets(draw, table.disks, failures, trials)
        return int(np.count_nonzero(_rows_lost(table, parity, bursts)))
    ways, width = _ways_to_lose(table, parity, failures), table.rows.shape[1]
    chances, drawn = [each / sum(ways.values()) for each in ways.values()], []
    for taken, count in zip(ways, draw.multinomial(trials, chances), strict=True):
        if count:
            rows = np.sort(table.rows[draw.randint(len(table.rows), size=count)])
            members = np.take_along_axis(rows, _subsets(draw, width, taken, count), axis=1)
            others = _subsets(draw, table.disks - width, failures - taken, count)
            for member in rows.T:  # The other disks are numbered without the row's own.
                others += others >= member[:, None]
            drawn.append(np.hstack([members, others]))
    return math.fsum((1 / _rows_lost(table, parity, np.vstack(drawn))).tolist())


def _subsets(draw: np.random.RandomState, among: int, size: int, count: int) -> Indexes:
    """Return `count` sets of `size` numbers below `among`, drawn by Floyd's algorithm."""
    chosen = np.empty((count, size), np.intp)
    for column, top in enumerate(range(among - size, among)):
        picks = draw.randint(top + 1, size=count)
        repeated = (chosen[:, :column] == picks[:, None]).any(axis=1)
        chosen[:, column] = np.where(repeated, top, picks)
    return chosen


def _rows_lost(table: MemberTable, parity: int, bursts: Indexes) -> Indexes:
    """Count, for each burst, the rows that it takes more than `parity` disks from."""
    by_bits = table.disks <= MOST_DISKS_BY_BITS
    return (_lost_by_bits if by_bits else _lost_by_sorting)(table, parity, bursts)


def _lost_by_bits(table: MemberTable, parity: int, bursts: Indexes) -> Indexes:
    words, failures, counts = table.bits.shape[1], bursts.shape[1], []
    step = max(1, _WORDS_PER_BATCH // words)
    for start in range(0, len(bursts), step):
        batch = bursts[start : start + step]
        over: list[NDArray[np.uint64]] = []  # At `n`, the rows that have lost more than `n` disks.
        for done, disks in enumerate(batch.T):
            hit = table.bits[disks]
            if done <= parity:
                over.append(over[-1] & hit if over else hit)
            # Counts that the remaining disks cannot raise above `parity` are left out.
            for n in reversed(range(max(0, parity + 1 + done - failures), min(done, parity + 1))):
                over[n] |= over[n - 1] & hit if n else hit
        at = np.flatnonzero(over[parity] != 0)
        lost = np.unpackbits(over[parity].ravel()[at].view(np.uint8)).reshape(-1, 64).sum(axis=1)
        counts.append(np.bincount(at // words, lost, len(batch)))
    return np.concatenate(counts).astype(np.intp)


def _lost_by_sorting(table: MemberTable, parity: int, bursts: Indexes) -> Indexes:
    size, counts = len(table.rows), []
    step = max(1, _CELLS_PER_BATCH // (bursts.shape[1] * int(table.degrees.max())))
    step = min(step, (1 << 31) // size - 1)  # Numbers of 32 bits sort twice as fast.
    for start in range(0, len(bursts), step):
        batch = bursts[start : start + step]
        hits = np.repeat(
            np.arange(len(batch), dtype=np.int32) * size, table.degrees[batch].sum(axis=1)
        )
        hits += table.rows_of(batch.ravel())
        hits.sort()
        lost = hits[parity:][hits[parity:] == hits[:-parity]]
        first = lost[np.diff(lost, prepend=-1) != 0]
        counts.append(np.bincount(first // size, minlength=len(batch)))
    return np.concatenate(counts)


def _wilson(mean: float, trials: int) -> tuple[float, float]:
    """Return Wilson's interval. It also holds for weights between 0 and 1, which vary less."""
    pad = _Z_95**2 / trials
    centre = (mean + pad / 2) / (1 + pad)
    reach = _Z_95 * math.sqrt(mean * (1 - mean) / trials + pad / (4 * trials)) / (1 + pad)
    return min(mean, max(0.0, centre - reach)), max(mean, min(1.0, centre + reach))
