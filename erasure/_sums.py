"""Repair by partial sums: each rack or host adds up its own terms, and sends only the result.

A checksum does not survive multiplication. So a sender verifies its sources and checksums its sum,
salted with the stripe, the plan and its own place in the plan.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from io import BytesIO
from itertools import chain
from typing import NamedTuple

from erasure._buffers import Buffer, checked_indices, releases_buffers, snapshot
from erasure._codec import Codec, check_arguments
from erasure._errors import BadSum, NotEnoughFragments
from erasure._extents import BlockRange, Extent, ExtentReader, Read, fetch_all
from erasure._format import Manifest
from erasure._isal import lib, pin
from erasure._layout import Layout, checked_plans, layouts
from erasure._matrices import identity_matrix
from erasure._plans import Choice, Plan, Plans, new_plan, plans_for
from erasure._shards import compute

_to_json = json.JSONEncoder(separators=(",", ":"), default=int).encode


class _SumPlanFields(NamedTuple):
    index: int  # type: ignore[assignment]
    terms: tuple[tuple[str, tuple[int, ...]], ...]


class SumPlan(_SumPlanFields):
    """How to rebuild the fragment of `index`: each sender, with the sub-blocks that it adds up.

    It holds only numbers and names: `SumPlan(*json.loads(json.dumps(plan))) == plan`.
    """

    __slots__ = ()

    def __new__(cls, index: int, terms: Iterable[tuple[str, Iterable[int]]]) -> "SumPlan":
        return super().__new__(cls, index, tuple((name, tuple(own)) for name, own in terms))

    @property
    def senders(self) -> list[str]:
        """The domains that must each make a sum. The rebuilder's own may be one."""
        return [name for name, _ in self.terms]


def plan_sums(
    codec: Codec,
    index: int,
    domains: Sequence[str],
    *,
    lost: Iterable[int] = (),
    at: str | None = None,
) -> SumPlan:
    """The plan that sends the least between domains, and then reads the least.

    `domains` names the rack or host of each of the k+m fragments. The rebuilder is `at` one, by
    default the lost fragment's. Fragments whose indices are in `lost` are not used.
    """
    check_arguments(codec)
    plans, a, width = plans_for(codec.matrix, codec.k, codec.m), codec.sub_blocks, codec.k + codec.m
    if isinstance(domains, str) or len(domains) != width:
        raise ValueError(f"need a list of {width} domains, one for each fragment")
    index, *others = checked_indices([index, *lost], width)
    home = domains[index] if at is None else at

    def fullest_domains_first(choice: Choice) -> SumPlan:
        named = [(domains[group[0] // a], group) for group in choice.groups]
        ranking = [name for name, _ in Counter(name for name, _ in named).most_common()]
        named.sort(key=lambda pair: (pair[0] != home, ranking.index(pair[0])))
        terms: dict[str, list[int]] = defaultdict(list)
        for name, group in named[: choice.need]:
            terms[name] += group
        return SumPlan(index, terms.items())

    def cost(plan: SumPlan) -> tuple[int, int]:
        sent = sum(min(a, len(own)) for name, own in plan.terms if name != home)
        return sent, sum(len(own) for _, own in plan.terms)

    wanted, bad = plans.sub_blocks_of([index]), plans.sub_blocks_of([index, *others])
    if choices := [*plans.choices(wanted, bad)]:
        return min(map(fullest_domains_first, choices), key=cost)
    raise NotEnoughFragments(width - len({index, *others}), codec.k)


class _Arithmetic(NamedTuple):
    """How each sender multiplies its sub-blocks, and how the rebuilder multiplies all sums."""

    senders: list[Plan]
    rebuilder: Plan


def _checked_arithmetic(codec: Codec, manifest: Manifest, plan: SumPlan) -> _Arithmetic:
    plans = checked_plans(codec, manifest)
    if not isinstance(plan, SumPlan):
        raise TypeError(f"need a SumPlan, not {type(plan).__name__}; use SumPlan(*fields)")
    return _arithmetic(plans, SumPlan(*plan))


@lru_cache(256)  # One plan serves many objects, and solving it takes longer than a small one.
def _arithmetic(plans: Plans, plan: SumPlan) -> _Arithmetic:
    a, width = plans.sub_blocks, plans.k + plans.m
    wanted = plans.sub_blocks_of(checked_indices([plan.index], width))
    sources = bytes(sorted(checked_indices(chain(*(own for _, own in plan.terms)), width * a)))
    solvable = any(
        len(used := [group for group in groups if set(group).issubset(sources)]) == need
        and bytes(chain(*used)) == sources
        for need, groups in plans.choices(wanted, wanted)
    )
    named_once = len(set(plan.senders)) == len(plan.terms)
    if not (solvable and named_once and all(own for _, own in plan.terms)):
        raise ValueError("the plan is not one that plan_sums makes for this codec")
    weights, senders, received = plans.weights(sources, wanted), [], []
    for _, own in plan.terms:
        rows = [bytes(row[sources.index(term)] for term in own) for row in weights]
        # A sender with fewer sub-blocks than a fragment has would send more by adding them up,
        # so it sends them as they are.
        short = len(own) < a
        senders.append(new_plan(identity_matrix(len(own)) if short else rows, len(own)))
        received.append(rows if short else identity_matrix(a))
    rows = [b"".join(parts) for parts in zip(*received, strict=True)]
    return _Arithmetic(senders, new_plan(rows, len(rows[0])))


def _salt(layout: Layout, plan: SumPlan, place: int) -> tuple[int, int, int]:
    """What stands for the identity, length and index in the checksums of a sum."""
    from hashlib import blake2b  # Slow to import, and seldom needed.

    text = _to_json([layout.stripe, plan.index, [own for _, own in plan.terms], place])
    key = int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")
    return key, layout.stripe.length, plan.index


class _TermReader(ExtentReader):
    """Reads a sender's sub-blocks of one stripe. No others can stand in for them."""

    def __init__(self, layout: Layout, own: Sequence[int]) -> None:
        super().__init__()
        self.blocks = BlockRange(layout, 0, layout.blocks, (), headers=True)
        self.blocks.wanted += own

    def needed(self) -> list[Extent]:
        blocks, a = self.blocks, self.blocks.layout.plans.sub_blocks
        if blocks.bad:
            need, bad = (len({s // a for s in some}) for some in (blocks.wanted, blocks.bad))
            raise blocks.not_enough(need - bad, need)
        return self._ask([(blocks, blocks.needs())])


def partial_sum(
    codec: Codec,
    manifest: Manifest,
    read: Read,
    plan: SumPlan,
    sender: str,
    *,
    stripes: Iterable[int] | None = None,
) -> bytes:
    """One sender's checked sum, from its own fragments through `read(index, offset, size)`.

    If one of those is bad, NotEnoughFragments names it in `set_aside`: plan again with it `lost`.
    """
    senders = _checked_arithmetic(codec, manifest, plan).senders
    if sender not in plan.senders:
        raise ValueError(f"{sender!r} is not among the plan's senders, {plan.senders}")
    place = plan.senders.index(sender)
    own, adding, total = plan.terms[place][1], senders[place], BytesIO()
    for layout in layouts(codec, manifest, stripes):
        fetch_all(terms := _TermReader(layout, own), read)
        salt = _salt(layout, plan, place)
        for number, run in enumerate(compute(adding, [terms.blocks.good[term] for term in own])):
            lib.sp_write_checksums(pin([run]), *salt, number * layout.blocks)
            total.write(run)
    return total.getvalue()


@releases_buffers
def add_sums(
    codec: Codec,
    manifest: Manifest,
    plan: SumPlan,
    sums: Mapping[str, Buffer | None],
    *,
    stripes: Iterable[int] | None = None,
) -> bytes:
    """Exactly the lost file, from the sum of each of the plan's senders, or BadSum."""
    senders, adding = _checked_arithmetic(codec, manifest, plan)
    if not isinstance(sums, Mapping):
        raise TypeError(f"sums must map each sender to its sum, not be a {type(sums).__name__}")
    chosen, counts = [*layouts(codec, manifest, stripes)], [each.outputs for each in senders]
    stride = sum(layout.stride for layout in chosen)
    given = [
        _sized(name, sums.get(name), count * stride)
        for name, count in zip(plan.senders, counts, strict=True)
    ]
    file, done = BytesIO(), 0
    for layout in chosen:
        runs: list[Buffer] = []
        for place, count in enumerate(counts):
            salt = _salt(layout, plan, place)
            for number in range(count):
                run = given[place][count * done + number * layout.stride :][: layout.stride]
                if not lib.sp_check_blocks(pin([run]), *salt, number * layout.blocks):
                    detail = "is damaged, or was made for another object, stripe, plan or sender"
                    error = BadSum(plan.senders[place], detail)
                    error.position = layout.stripe.number
                    raise error
                runs.append(run)
        layout.write_fragment(file, plan.index, compute(adding, runs))
        done += layout.stride
    return file.getvalue()


def _sized(sender: str, received: Buffer | None, size: int) -> memoryview:
    if received is None:
        raise BadSum(sender, "is missing")
    view = memoryview(snapshot(received))
    if len(view) != size:
        raise BadSum(sender, f"has {len(view)} bytes, but should have {size}")
    return view
