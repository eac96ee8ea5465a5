"""What the capacity commands share: their options, and worker processes."""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, cast

from attrs import evolve

from placement._util.sizes import parse_size
from placement._util.text import within
from placement.cli.options import option
from placement.topology import InputError, Topology

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from placement.capacity import Assumptions
    from placement.capacity.models import Model

AFR, MODEL, DETECT_HOURS = "2%", "fixed-window", 1.0
BANDWIDTH, NETWORK, FORECAST_FILL = "100MB/s", "25Gbit/s", "85%"

Fill = Annotated[
    str | None,
    option(
        "SHARE",
        "How full the cluster is, as 0.7 or 70% of its total, but no less than the disks' "
        "`used`.  [default: `used`, or else 70%]",
    ),
]
Bandwidth = Annotated[str, option("RATE", "Bytes a second that each disk gives to repairs.")]
Network = Annotated[str, option("RATE", "What each host can send, and receive, for repairs.")]
MaxFill = Annotated[str, option("SHARE", "Fill no disk past this, as 0.85 or 85%.")]
ObjectSize = Annotated[
    str | None,
    option(
        "SIZES",
        "The objects' size, or a mix by number such as 64KiB=90%,16MiB=10%.  "
        "[default: whole stripes]",
    ),
]
Growths = Annotated[
    list[str] | None,
    option("[TIER=]RATE", "As 10TiB/month or 40%/year, for each tier or one. May be repeated."),
]
Last = Annotated[str | None, option("TIME", "How long the cluster must last, as 18months.")]
Like = Annotated[str | None, option("HOST", "The host to add more of.")]
Scatter = Annotated[str | None, option("NAME", "wide or narrow, in place of the tiers' own.")]
Code = Annotated[str | None, option("NAME", "reed-solomon or less, in place of the tiers' own.")]
DetectHours = Annotated[
    float, option("HOURS", "From a disk's failure to the start of its rebuild.")
]
Afr = Annotated[str, option("SHARE", "A disk's annual failure rate, as 0.02 or 2%.")]
RepairDays = Annotated[
    float | None,
    option(
        "DAYS",
        "From a disk's failure to the end of its rebuild.  [default: from the topology, or else 3]",
    ),
]
ModelName = Annotated[str, option("NAME", "fixed-window or markov.", "--model")]
Jobs = Annotated[int, option("N", "Processes to work in.", "--jobs", "-j", min=1, max=256)]


def share(option: str, text: str) -> float:
    """Return the number in `0.7` or `70%`. A bare `70` is refused."""
    number = _fraction(option, text)
    if 1 < number <= 100 and "%" not in text:
        name = option.removeprefix("--").replace("-", "_")
        raise InputError(f"{name} must be a share; did you mean {option} {number:g}%?")
    return number


def _fraction(option: str, text: str) -> float:
    number = text.strip().removesuffix("%")
    try:
        return float(number) / (100 if number != text.strip() else 1)
    except ValueError:
        raise InputError(
            f"{option}: {text!r:.80} is not a share; write it like 0.5 or 50%"
        ) from None


def fill_share(text: str | None) -> float | None:
    return None if text is None else share("--fill", text)


def object_mix(text: str | None) -> dict[int | str, float] | None:
    """Return the sizes and shares in `4MiB` or `64KiB=90%,16MiB=10%`."""
    if text is None:
        return None
    parts = [part.partition("=") for part in text.split(",")]
    if parts[1:] and not all(equals for _, equals, _ in parts):
        raise InputError(f"--object-size: write a mix like 64KiB=90%,16MiB=10%, not {text!r:.80}")
    mix: dict[int | str, float] = {}
    for written, equals, each in parts:
        with within("--object-size"):
            size = parse_size(written)
        mix[size] = mix.get(size, 0) + (_fraction("--object-size", each) if equals else 1)
    if not abs(sum(mix.values()) - 1) <= 0.011:
        raise InputError(f"--object-size: the shares add up to {sum(mix.values()):.0%}, not 100%")
    return mix


def require_unit(option: str, rate: str, example: str) -> None:
    """Refuse a rate such as `100` or `5/month`: nobody means so few bytes."""
    number = re.fullmatch(r"\s*([0-9]*\.?[0-9]+)\s*(/.*)?", rate)
    if number and 0 < float(number[1]) < 1e6:
        raise InputError(f"{option}: {rate!r:.80} has no unit; write it like {example}")


def rates(bandwidth: str, network: str) -> tuple[int, int]:
    """Return the bytes a second of a disk and of a host."""
    from placement.capacity.what_if import parse_rates

    require_unit("--bandwidth", bandwidth, BANDWIDTH)
    require_unit("--network", network, NETWORK)
    return parse_rates(bandwidth, network)


def reserves(names: list[str] | None) -> list[str] | None:
    return [] if names == ["none"] else names or None


def require_together(last: str | None, like: str | None) -> None:
    if (last is None) != (like is None):
        raise InputError("to size a purchase, give both: --last 2years --like HOST")


def growth_by_tier(topology: Topology, texts: Sequence[str]) -> dict[str, str]:
    """Return each tier's rate. One that names its tier comes before one that does not."""
    given = {tier: rate for tier, _, rate in (text.rpartition("=") for text in texts)}
    if len(given) < len(texts):
        raise InputError("--growth gives a tier two rates; name each tier, as in hdd=10TiB/month")
    for rate in given.values():
        require_unit("--growth", rate, "10TiB/month or 40%/year")
    usual = given.pop("", None)
    return {tier.name: usual for tier in topology.tiers if usual is not None} | given


def with_settings(topology: Topology, **settings: str | None) -> Topology:
    """Return the topology with the settings that were given in place of its tiers' own."""
    given: dict[str, Any] = {name: value.lower() for name, value in settings.items() if value}
    tiers = [evolve(tier, **given) for tier in topology.tiers]
    return evolve(topology, tiers=tiers) if given else topology


def settings_lines(**settings: str | None) -> list[str]:
    """Say which settings an answer has in place of the topology's."""
    given = [f"`{name}: {value.lower()}`" for name, value in settings.items() if value]
    return [f"Every tier is given {' and '.join(given)}."] if given else []


def assumptions(
    afr: str, repair_days: float | None, model: str, detect_hours: float, disk: str, host: str
) -> Assumptions:
    from placement.capacity import Assumptions

    return Assumptions(
        share("--afr", afr), repair_days, cast("Model", model), detect_hours, *rates(disk, host)
    )


@contextmanager
def workers(jobs: int) -> Iterator[Executor | None]:
    """Yield a process pool, or nothing for one job. The workers ignore Ctrl-C."""
    if jobs == 1:
        yield None
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    pool = ProcessPoolExecutor(
        jobs, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
