"""When each tier reaches its fill limit, and which hosts to add so that it lasts."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import islice

from attrs import evolve, frozen

from placement._util.errors import InputError, require_kind
from placement._util.order import natural_key
from placement._util.sizes import parse_size
from placement.capacity._simulation.balance import Balanced, balanced
from placement.capacity._simulation.domains import Names, find, listed
from placement.capacity._simulation.groups import require_share, returned, with_used
from placement.capacity._simulation.new_hosts import NewHosts, raw_bytes
from placement.capacity._simulation.packing import Mix, ObjectSize, parse_mix
from placement.capacity._simulation.progress import Progress, part
from placement.capacity._simulation.reserve import NEGLIGIBLE
from placement.capacity._simulation.search import first_true
from placement.capacity.capacity import FilledPool, Space, filled_pool, repaired, stored_in
from placement.groups.planning.pool import Pool, pools
from placement.groups.values import Refusal
from placement.topology.values import Instance, Pairs, Topology

DEFAULT_MAX_FILL = 0.85
MOST_HOSTS = 1000
MOST_DAYS = 36_500
SIMULATED_DISKS = 1000  # Other choices of racks are simulated until they add up to so many.
FILLS_ALL = 0.99  # A fill that takes this share of the disks' room was not held back by a limit.
_DAYS = {"day": 1.0, "week": 7.0, "month": 365 / 12, "quarter": 365 / 4, "year": 365.0}
_DAYS |= {"d": 1.0, "w": 7.0, "mo": 365 / 12, "y": 365.0, "yr": 365.0}
_TIME = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]{1,9})?)?\s*([a-z]+?)s?\s*")


@frozen
class Growth:
    """Objects grow by `bytes_per_day`, and by `share_per_day` of what is stored. One is 0."""

    bytes_per_day: float = 0
    share_per_day: float = 0

    def after(self, used: int, days: float) -> float:
        """Return the bytes stored after so many days."""
        exponent = min(days * math.log1p(self.share_per_day), 100)
        return used * math.exp(exponent) + days * self.bytes_per_day

    def days_to_fill(self, space: Space) -> float | None:
        """Return the days until nothing remains, or `None` if that never comes."""
        if not space.remaining_bytes:
            return 0.0
        if self.share_per_day and space.used_bytes:
            return math.log(space.total_bytes / space.used_bytes) / math.log1p(self.share_per_day)
        return space.remaining_bytes / self.bytes_per_day if self.bytes_per_day else None


@frozen
class TierForecast:
    """One tier on one site. Each `days` is until its `space` is used up, or `None` for never.

    The first has the fill limit alone, and `reserved` the reserve too. `bought` adds the purchase,
    with the data where it lies, and `balanced` is after `Balance`. `needed_bytes` is what will be
    stored at the end of the time asked for.
    """

    site: str
    tier: str
    growth: Growth
    space: Space
    days: float | None
    reserved_space: Space
    reserved_days: float | None
    needed_bytes: int | None = None
    bought_space: Space | None = None
    bought_days: float | None = None
    balanced_space: Space | None = None
    balanced_days: float | None = None


@frozen
class Purchase:
    """The fewest `hosts` to add on a site, and how many go where, as in `("rack=r1", 2)`.

    No number of such hosts makes the `short` tiers last.
    """

    site: str
    hosts: int
    racks: tuple[tuple[str, int], ...]
    short: tuple[str, ...]


@frozen
class Forecast:
    """The growing tiers, and with a time to last, a purchase for each site."""

    tiers: tuple[TierForecast, ...]
    purchases: tuple[Purchase, ...]
    refusals: tuple[Refusal, ...]
    max_fill: float
    object_sizes: Mix
    reserve: tuple[str, ...]
    last_days: float | None
    like: str | None


def forecast(
    topology: Topology,
    growth: str | Growth | Mapping[str, str | Growth],
    *,
    last: str | float | None = None,
    like: str | None = None,
    reserve: Names | None = None,
    max_fill: float = DEFAULT_MAX_FILL,
    object_size: ObjectSize = None,
    progress: Progress | None = None,
) -> Forecast:
    """Say when each tier is full, and how many hosts `like` a named one make it `last`.

    `growth` is like `10TiB/month` or `40%/year`: for every tier, or by the tier's name. `last` is
    days, or text like `18 months`. `reserve` is by default a host, if there are several. It and the
    other arguments are as in `capacity`. The purchase assumes a `Balance` after it.
    """
    require_kind("the topology", topology, Topology)
    require_share("max_fill", max_fill)
    if (last is None) != (like is None):
        raise InputError("to size a purchase, give both a time to last and a host to add more of")
    given = growth if isinstance(growth, Mapping) else {t.name: growth for t in topology.tiers}
    rates = {topology.tier(name).name: _growth(rate) for name, rate in given.items()}
    if reserve is None:
        hosts = {(each.site, each.labels.get("host")) for each in topology.live_instances}
        reserve = "host" if len({each for each in hosts if each[1]}) > len(topology.sites) else ()
    terms = _Terms(listed(reserve), max_fill, parse_mix(object_size))
    days, template = (
        (_days(last), _host(topology, like)) if like and last is not None else (None, [])
    )
    growing = [pool for pool in pools(topology) if pool.tier.name in rates]
    tiers, refusals, purchases = [], [], []
    for index, pool in enumerate(growing):
        rate = rates[pool.tier.name]
        filled = filled_pool(
            topology, pool, (), max_fill, terms.mix, part(progress, index, len(growing))
        )
        refusals += [each for each in filled.simulation.refusals if each.reason != "no_room"]
        space = filled.space
        if rate.share_per_day and not space.used_bytes:
            raise InputError(
                f"tier {pool.tier.name!r} holds nothing on site {pool.site!r}, so it cannot grow "
                "by a share; give the disks' `used`, or a rate like 10TiB/month"
            )
        reserved = (
            terms.filled(topology, pool.site, pool.tier.name).space if terms.reserve else space
        )
        needed = None if days is None else math.ceil(rate.after(space.used_bytes, days))
        times = space, rate.days_to_fill(space), reserved, rate.days_to_fill(reserved)
        tiers.append(TierForecast(pool.site, pool.tier.name, rate, *times, needed))
    for site in dict.fromkeys(each.site for each in tiers) if template else ():
        purchase, bought = _purchase(
            topology, template, [t for t in tiers if t.site == site], terms
        )
        purchases.append(purchase)
        tiers = [bought.pop(0) if each.site == site else each for each in tiers]
    asked = float(max_fill), terms.mix, tuple(terms.reserve), days, like
    return Forecast(tuple(tiers), tuple(purchases), tuple(refusals), *asked)


def _days(time: str | float) -> float:
    days = time
    if isinstance(time, str):
        match = _TIME.fullmatch(time.casefold())
        if not match or match[2] not in _DAYS:
            raise InputError(
                f"{time!r:.80} is not a time; write it like 90days, 18months or 3years"
            )
        days = float(match[1] or 1) * _DAYS[match[2]]
    if not (isinstance(days, int | float) and 0 < days <= MOST_DAYS):
        raise InputError(f"a time must be above 0 and at most 100 years, not {time!r:.80}")
    return float(days)


def _growth(rate: str | Growth) -> Growth:
    if isinstance(rate, Growth):
        if not all(0 <= each < math.inf for each in (rate.bytes_per_day, rate.share_per_day)):
            raise InputError(f"growth must be 0 or more, not {rate}")
        if rate.bytes_per_day and rate.share_per_day:
            raise InputError(f"growth is by bytes or by a share, not both as in {rate}")
        return rate
    amount, per, time = str(rate).partition("/")
    if not per:
        raise InputError(
            f"{rate!r:.80} is not a growth rate; write it like 10TiB/month or 40%/year"
        )
    if share := re.fullmatch(r"\s*([0-9]{1,6}(?:\.[0-9]{1,9})?)\s*%\s*", amount):
        exponent = min(math.log1p(float(share[1]) / 100) / _days(time), 100)
        return Growth(share_per_day=math.expm1(exponent))
    return Growth(parse_size(amount) / _days(time))


@frozen
class _Terms:
    """What every capacity in a forecast assumes."""

    reserve: list[str]
    max_fill: float
    mix: Mix

    def filled(self, topology: Topology, site: str, tier: str) -> FilledPool:
        pool = Pool(topology, site, topology.tier(tier))
        return filled_pool(topology, pool, self.reserve, self.max_fill, self.mix)


class _Grown:
    """The groups `formed` in a pool, in a topology with more hosts. `empty` has no data."""

    def __init__(self, formed: Pool, topology: Topology, empty: Topology, terms: _Terms) -> None:
        self._formed, self._topology, self._terms = formed, topology, terms
        filled = terms.filled(empty, formed.site, formed.tier.name)
        self.empty_bytes = filled.space.total_bytes
        # Even disks hold less than empty ones if a limit binds once the reserve is lost, or if its
        # rebuilt data makes one bind. The data of a negligible reserve cannot do that.
        simulation, slots = filled.simulation, filled.simulation.pool.present
        fills_all = simulation.written >= FILLS_ALL * sum(simulation.room)
        lost = sum(slot.disk.size for slot in slots if slot.disk.state == "failed")
        negligible = lost <= NEGLIGIBLE * sum(slot.disk.size for slot in slots)
        self._even_is_best = not filled.reserved or (fills_all and negligible)

    def holds(self, needed: int) -> bool:
        """Whether so much fits after a `Balance`. Empty disks, which hold most, are tried first."""
        if self.empty_bytes < needed:
            return False
        _, space = self._balance
        return not space or (space.total_bytes >= needed and space.remaining_bytes > 0)

    def balanced_space(self, lying: Space) -> Space:
        after, space = self._balance
        from_empty = self.empty_bytes - lying.used_bytes
        even = after.even_remaining(lying.remaining_bytes, from_empty)
        return Space(lying.used_bytes, space.remaining_bytes if space else even)

    @cached_property
    def _balance(self) -> tuple[Balanced, Space | None]:
        """What the repairs and `Balance` leave, and its space unless empty disks tell that."""
        topology, max_fill = self._topology, self._terms.max_fill
        pool = Pool(topology, self._formed.site, self._formed.tier)
        used, stuck, _ = repaired(lambda: stored_in(topology, pool), topology, pool, max_fill)
        after = Balanced(used) if stuck else balanced(self._formed, pool, used, max_fill)
        if not any(used) or (after.even and self._even_is_best):
            return after, None
        if not stuck:
            topology = with_used(topology, pool, after.used)
        return after, self._terms.filled(topology, pool.site, pool.tier.name).space


def _host(topology: Topology, like: str) -> list[Instance]:
    """Return a host's instances as they were when it was new."""
    domain = find(topology, like if "=" in like else f"host={like}")
    instances = [
        topology.instance(name) for name in dict.fromkeys(d.instance for d in domain.disks)
    ]
    if domain.kind == "disk" or len({each.domain for each in instances}) > 1:
        raise InputError(f"{like} is not one host; name one, like host=n1")
    return [
        evolve(each, disks=[evolve(disk, used=0, state="active") for disk in each.disks])
        for each in instances
    ]


def _purchase(
    topology: Topology, template: list[Instance], tiers: list[TierForecast], terms: _Terms
) -> tuple[Purchase, list[TierForecast]]:
    """Return the purchase for one site, and its tiers with it."""
    site = tiers[0].site
    due = [each for each in tiers if each.reserved_space.total_bytes < (each.needed_bytes or 0)]
    due += [each for each in tiers if not each.reserved_space.remaining_bytes and each not in due]
    needs = {
        each.tier: (each.needed_bytes or 1) / topology.tier(each.tier).scheme.k / terms.max_fill
        for each in due
    }
    supplied = {tier: need for tier, need in needs.items() if raw_bytes(template, tier)}
    new = NewHosts(topology, site, template, supplied, terms.reserve)
    source, order = new.one_by_one(), list[Pairs]()
    back, empty = returned(topology), returned(topology, empty=True)
    formed = {tier: Pool(topology, site, topology.tier(tier.tier)) for tier in tiers}

    def first(number: int) -> tuple[Pairs, ...]:
        order.extend(islice(source, max(0, number - len(order))))
        return tuple(sorted(order[:number]))

    def with_hosts(base: Topology, racks: Sequence[Pairs]) -> Topology:
        return evolve(base, instances=[*base.instances, *new.instances(racks)])

    @cache
    def grown(tier: TierForecast, racks: Sequence[Pairs]) -> _Grown:
        return _Grown(formed[tier], with_hosts(back, racks), with_hosts(empty, racks), terms)

    def lasts_in(tier: TierForecast, racks: Sequence[Pairs]) -> bool:
        return grown(tier, racks).holds(tier.needed_bytes or 0)

    def fewest(tier: TierForecast) -> int | None:
        scheme, each_host = topology.tier(tier.tier).scheme, raw_bytes(template, tier.tier)
        if not each_host:
            return 0 if lasts_in(tier, ()) else None
        # No fewer hosts will do than hold the data without any overhead but parity.
        raw = raw_bytes([each for each in topology.live_instances if each.site == site], tier.tier)
        low = max(0, math.ceil((needs[tier.tier] * scheme.width - raw) / each_host))
        if low > MOST_HOSTS:
            return None
        missing = (tier.needed_bytes or 0) - grown(tier, first(low)).empty_bytes
        guess = low + math.ceil(missing * scheme.width / scheme.k / terms.max_fill / each_host)
        found = first_true(lambda n: lasts_in(tier, first(n)), low, MOST_HOSTS + 1, guess)
        return found if found <= MOST_HOSTS else None

    numbers = {tier: number for tier in due if (number := fewest(tier)) is not None}
    # The best racks for one host need not be among the best for two, so fewer may do in others.
    chosen: Sequence[Pairs] = order[: max(numbers.values(), default=0)]
    new = NewHosts(
        topology, site, template, {t.tier: needs[t.tier] for t in numbers}, terms.reserve
    )
    disks = sum(
        len(each.disks) for each in with_hosts(empty, chosen).instances if each.site == site
    )
    while len(chosen) > 1:
        choices = new.choices(chosen[:-1])[: max(1, SIMULATED_DISKS // disks)]
        fewer = next((c for c in choices if all(lasts_in(tier, c) for tier in numbers)), None)
        if fewer is None:
            break
        chosen = fewer
    chosen = tuple(sorted(chosen))
    racks = Counter(",".join(map("=".join, rack)) for rack in chosen if rack)
    listing = tuple((name, racks[name]) for name in sorted(racks, key=natural_key))
    short, bought = tuple(t.tier for t in due if t not in numbers), with_hosts(topology, chosen)
    lying = {
        t: terms.filled(bought, site, t.tier).space if chosen else t.reserved_space for t in tiers
    }
    return Purchase(site, len(chosen), listing, short), [
        _bought(tier, lying[tier], grown(tier, chosen).balanced_space(lying[tier]))
        for tier in tiers
    ]


def _bought(tier: TierForecast, lying: Space, evened: Space) -> TierForecast:
    return evolve(
        tier,
        bought_space=lying,
        bought_days=tier.growth.days_to_fill(lying),
        balanced_space=evened,
        balanced_days=tier.growth.days_to_fill(evened),
    )
