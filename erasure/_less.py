"""LESS (Cheng, Li, Li, Hu and Lee, FAST 2026): a code that repairs a fragment from parts of others.

Each fragment is cut into `a` sub-blocks, and sub-block `s` of fragment `i` has the number
`i * a + s`. The sub-blocks form `a + 1` overlapping layers. Each layer is a Reed-Solomon code of
its own, in which any `m` sub-blocks follow from the rest. docs/fragment-format.md has the details.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from erasure._matrices import Matrix, in_terms_of, power, transposed


class LayerStep(NamedTuple):
    """Each of `outputs` is the sum of `sources`, weighted by one of the rows."""

    sources: list[int]
    outputs: list[int]
    rows: Matrix


class Less:
    """The layers and equations of one scheme."""

    def __init__(self, k: int, m: int, a: int, generator: int) -> None:
        n, self.m = k + m, m
        sizes = [n // (a + 1) + (z < n % (a + 1)) for z in range(a + 1)]
        sets = [z for z, size in enumerate(sizes) for _ in range(size)]
        places = [place for first in range(a + 1) for place in range(first, n, a + 1)]
        self.locators = [power(generator, places[i] * a + s) for i in range(n) for s in range(a)]
        self._powers = [bytes(power(x, t) for t in range(m)) for x in self.locators]
        self.layers = [
            [
                i * a + s
                for i in range(n)
                for s in range(a)
                if sets[i] == z or s == (z if z < a else sets[i])
            ]
            for z in range(a + 1)
        ]

    def weights(self, layers: Sequence[Collection[int]], sub_block: int) -> bytes:
        """The sub-block's weight in each of the m equations of each layer."""
        powers, zeros = self._powers[sub_block], bytes(self.m)
        return b"".join(powers if sub_block in layer else zeros for layer in layers)

    def solve(self, layers: Sequence[list[int]], known: Collection[int]) -> LayerStep:
        """The step that gives the rest of these layers, which must be m sub-blocks for each."""
        members = sorted(set().union(*layers))
        sources = [member for member in members if member in known]
        outputs = [member for member in members if member not in known]
        columns = [[self.weights(layers, member) for member in side] for side in (outputs, sources)]
        return LayerStep(sources, outputs, transposed(in_terms_of(*columns)))

    def direct(self, sources: Collection[int], wanted: Collection[int]) -> LayerStep:
        """One step from `sources`, which are k whole fragments or all but m of a layer."""
        for layer in self.layers:
            if len(sources) == len(layer) - self.m and {*sources, *wanted}.issubset(layer):
                return self.solve([layer], sources)
        return self.solve(self.layers[:-1], sources)  # The last layer follows from the others.

    def steps(self, sources: Collection[int], wanted: Collection[int]) -> list[LayerStep]:
        """The cheaper way from `sources` to `wanted`: in one step, or layer by layer."""
        direct = self.direct(sources, wanted)
        ways = [[direct], self._by_layers(direct)] if len(direct.outputs) > self.m else [[direct]]
        return min((_pruned(steps, wanted) for steps in ways), key=_multiplications)

    def _by_layers(self, whole: LayerStep) -> list[LayerStep]:
        """Solve the layer with the fewest unknowns, again and again.

        If that has more than m, the surplus is first taken from the solution of the whole.
        """
        unknown, steps = set(whole.outputs), []
        while unknown:
            open_layers = filter(unknown.intersection, self.layers)
            layer = min(open_layers, key=lambda layer: len(unknown.intersection(layer)))
            missing = sorted(unknown.intersection(layer))
            missing, surplus = missing[: self.m], missing[self.m :]
            known = [member for member in layer if member not in missing][: len(layer) - self.m]
            steps += _pruned([whole], surplus) + _pruned([self.solve([layer], known)], missing)
            unknown.difference_update(layer)
        return steps


def _multiplications(steps: list[LayerStep]) -> int:
    return sum(len(step.sources) * len(step.outputs) for step in steps)


def _pruned(steps: list[LayerStep], wanted: Collection[int]) -> list[LayerStep]:
    """The steps without the outputs that nothing needs, and the sources whose weights are 0."""
    needed, kept = set(wanted), []
    for step in reversed(steps):
        rows = {o: row for o, row in zip(step.outputs, step.rows, strict=True) if o in needed}
        if rows:
            columns = zip(step.sources, transposed([*rows.values()]), strict=True)
            used = {source: column for source, column in columns if any(column)}
            kept.append(LayerStep([*used], [*rows], transposed([*used.values()])))
            needed.update(used)
    return kept[::-1]
