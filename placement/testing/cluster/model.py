"""A store in memory whose messages are late, repeated and out of order, and whose disks say no.

It steps the cluster and the owners separately, as a distributed server does. Blocks hold labels in
the place of bytes, so a block that is given twice or freed too soon shows when it is read.
Nothing is fenced: a put or a repair may reach the disks long after its process is gone.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import islice
from operator import attrgetter

from placement.groups import actions, events
from placement.groups.running import Outcome
from placement.groups.shares import DiskId, EventError, Extents, Share
from placement.testing.cluster.watched import WatchedCluster
from placement.topology.values import Topology

Label = tuple[str, int, int]  # An object's id, a fragment and a stripe.
Block = tuple[str, int, int]  # A block class, an extent and an offset.
Job = events.Event | actions.Action
MOST_JOBS = 200_000
DEADLINE_S = 30
HEADER_BYTES = 256


class ModelStore:
    """A `SimulatedStore`. `trouble` is the chance of each repeat, refusal and missed fragment.

    Its cluster is a `WatchedCluster`. `history` has each event, its time and its outcome.
    """

    moves = True

    def __init__(self, topology: Topology, seed: int = 0, trouble: float = 0.03) -> None:
        self.cluster, self.now = self._load([]), 0.0
        self.history: list[tuple[events.Event, float, Outcome]] = []
        self._rng, self._trouble = random.Random(seed), trouble
        self._saved: dict[str, str | None] = {}
        self._saved_up_to = 0
        self._tiers = sorted({disk.tier for each in topology.live_instances for disk in each.disks})
        self._names = {each.name for each in topology.instances}
        self._jobs: list[Job] = []
        self._late: list[actions.Location] = []
        self._extents: dict[Share, Extents] = {}
        self._blocks: dict[Share, dict[Block, Label]] = {}
        self._wiped: set[DiskId] = set()
        self._data: dict[str, bytes] = {}
        self._located: dict[tuple[str, Share], actions.Location] = {}
        self._inline: set[str] = set()
        self._deleted: set[str] = set()
        self._waiting: dict[str, Callable[[], None]] = {}
        self.send(events.Form(topology))
        while self._jobs and not self.cluster.formed and self._rng.random() > trouble / 10:
            self._do(self._jobs.pop(0), trouble=0)

    def _load(self, records: list[str]) -> WatchedCluster:
        return WatchedCluster(records)

    def send(self, event: events.Event) -> None:
        if isinstance(event, events.InstanceChanged) and event.state == "expelled":
            self._delay({group.row.id for group in self.cluster.groups(event.name)})
        try:
            outcome = self.cluster.step(event, self.now)
        except EventError:
            passed_on = isinstance(event, events.Relocate) and event.owner
            if not (passed_on or isinstance(event, events.Delete | events.Damaged)):
                raise
            self._jobs.append(event)  # It is held back until the heir has adopted the group.
            return
        self.history.append((event, self.now, outcome))
        self._jobs += [*outcome.actions, *outcome.follow_ups]
        for action in outcome.actions:
            if isinstance(action, actions.Location):
                for share in _targets(action):
                    self._located.pop((action.row.id, share), None)

    def put(self, name: str, data: bytes, acknowledge: Callable[[], None]) -> None:
        if owners := self.cluster.owners():
            self._data[name], self._waiting[name] = data, acknowledge
            # Half of the writes go to one owner, so that its groups fill up.
            owner = self._rng.choice([owners[0], self._rng.choice(owners)])
            tier = self._rng.choice(self._tiers)
            self.send(events.Write(name, len(data), owner, self.now + DEADLINE_S, tier))

    def get(self, name: str) -> bytes:
        if name not in self._inline and not self._decodable(self.cluster.locate(name)):
            raise OSError("too few of its fragments are where the cluster says")
        return self._data[name]

    def delete(self, name: str) -> None:
        self._deleted.add(name)
        self._jobs.append(events.Delete(name))

    def wipe(self, disk: DiskId) -> None:
        self._wiped.add(disk)
        for share in [share for share in self._extents if share.disk == disk]:
            del self._extents[share], self._blocks[share]

    def corrupt(self, name: str, pick: int) -> None:
        if name not in self._inline:
            location = self.cluster.locate(name)
            # The scrubber keeps a location for as long as it may: until the share is repaired.
            for share in location.shares:
                self._located.setdefault((name, share), location)
            share = sorted(location.shares, key=attrgetter("serial"))[pick % len(location.shares)]
            self._blocks[share].pop(next(iter(_stripes(location))), None)
            self.send(events.Damaged(self._located[name, share], (share,)))

    def work(self, amount: int | None) -> None:
        if amount is not None:
            self._jobs += [events.StartRepair(each) for each in self.cluster.repairs()][:amount]
            self._jobs += map(events.Relocate, islice(self.cluster.compactions(), amount))
            self._run(amount, self._trouble)
            return
        for _ in range(MOST_JOBS // 1000):
            before = self.cluster.rows()
            self._tell_all(events.Tick)
            self._jobs += map(events.StartRepair, self.cluster.repairs())
            self._run(MOST_JOBS, 0)
            if not self._jobs and self.cluster.rows() == before and not self._compact():
                for late in self._late:
                    for share in _targets(late):
                        self._write(late, share, 0)
                self._late.clear()
                return
        raise AssertionError("the cluster never settles")

    def _compact(self) -> bool:
        """Move all that is worth it, and return whether that has changed anything on the disks."""
        start = len(self.history)
        self._jobs += map(events.Relocate, self.cluster.compactions())
        self._run(MOST_JOBS, 0)
        answers = (each for *_, outcome in self.history[start:] for each in outcome.actions)
        return any(isinstance(each, actions.Stored | actions.Release) for each in answers)

    def wait(self, seconds: float) -> None:
        self.now += seconds
        self._tell_all(events.Tick)

    def restart(self) -> None:
        for _, _, outcome in self.history[self._saved_up_to :]:
            self._saved.update(outcome.records())
        self._saved_up_to = len(self.history)
        self.cluster = self._load([text for text in self._saved.values() if text])
        self._delay({group.row.id for group in self.cluster.groups()})
        on_the_wire = actions.Release | events.Done | events.Delete
        self._jobs = [job for job in self._jobs if isinstance(job, on_the_wire)]
        self._waiting.clear()
        self._tell_all(events.Restarted)

    def extents(self) -> Mapping[tuple[DiskId, int, int], Extents]:
        return {(s.disk, s.group, s.serial): held for s, held in self._extents.items()}

    def _delay(self, groups: set[int]) -> None:
        """Hold back the puts and repairs of a process that is gone, to land as late as they can."""
        for job in list(self._jobs):
            if isinstance(job, actions.Location) and job.row.group in groups:
                self._jobs.remove(job)
                self._late.append(job)

    def _tell_all(self, event: Callable[[str], events.Event]) -> None:
        for name in sorted(self._names.union(self.cluster.owners())):
            self.send(event(name))

    def _run(self, most: int, trouble: float) -> None:
        for _ in range(most):
            if not self._jobs:
                return
            job = self._jobs.pop(self._rng.randrange(len(self._jobs)))
            # A second answer to a write is harmless; writing after the first one is not allowed.
            if self._rng.random() < trouble and not isinstance(job, actions.Location):
                self._jobs.append(job)
            self._do(job, trouble)

    def _do(self, job: Job, trouble: float) -> None:
        match job:
            case actions.Allocate(share, extents) if share.disk not in self._wiped:
                held = self._extents.get(share, Extents())
                if not held.covers(extents) and self._rng.random() < trouble / 10:
                    self._jobs.append(events.Refused(job))
                else:
                    self._resize(share, held.raised_to(extents))
                    self._jobs.append(events.Done(job))
            case actions.Release(share, keep):
                if had := self._extents.get(share):
                    self._resize(
                        share, Extents(min(had.large, keep.large), min(had.small, keep.small))
                    )
                self._jobs.append(events.Done(job))
            case actions.Put():
                sound = not job.source or self._read(job.source)
                missed = [s for s in job.shares if not (sound and self._write(job, s, trouble))]
                self._jobs.append(events.Written(job, tuple(missed)))
            case actions.Repair():
                sound = self._read(job.source or job)
                made = [s for s in job.targets if sound or self._intact(job, job.copy_source(s))]
                missed = [
                    s for s in job.targets if not (s in made and self._write(job, s, trouble))
                ]
                self._jobs.append(events.Repaired(job, tuple(missed)))
            case actions.Stored(name) | actions.Inline(name):
                if isinstance(job, actions.Inline):
                    self._inline.add(name)
                self._waiting.pop(name, lambda: None)()
            case actions.Adopt(owner, group):
                self.send(events.Adopted(owner, group))
            case events.PassOn(request) if request.id in self._deleted:
                pass  # A repeat that came this late would store the object anew.
            case _ if isinstance(job, events.Event):
                try:
                    self.send(job)
                except EventError:
                    if not isinstance(job, events.Written):  # Its write was given up meanwhile.
                        raise

    def _resize(self, share: Share, extents: Extents) -> None:
        self._extents[share] = extents
        blocks = self._blocks.get(share, {}).items()
        self._blocks[share] = {at: label for at, label in blocks if at[1] < getattr(extents, at[0])}

    def _write(self, location: actions.Location, share: Share, trouble: float) -> bool:
        held, labels = self._extents.get(share, Extents()), _labels(location, share)
        if self._rng.random() < trouble or any(at[1] >= getattr(held, at[0]) for at in labels):
            return False
        self._blocks[share].update(labels)
        return True

    def _intact(self, location: actions.Location, share: Share | None) -> bool:
        stored = self._blocks.get(share, {}) if share else {}
        return bool(share and _labels(location, share).items() <= stored.items())

    def _read(self, location: actions.Location) -> bool:
        """Return whether a location can be decoded, and report its bad shares if it cannot."""
        if not (sound := self._decodable(location)):
            bad = (share for share in location.shares if not self._intact(location, share))
            self._jobs.append(events.Damaged(location, tuple(bad)))
        return sound

    def _decodable(self, location: actions.Location) -> bool:
        good = {share.fragment for share in location.shares if self._intact(location, share)}
        return len(good) >= location.tier.scheme.k


def _targets(action: actions.Location) -> tuple[Share, ...]:
    return action.targets if isinstance(action, actions.Repair) else action.shares


def _labels(location: actions.Location, share: Share) -> dict[Block, Label]:
    id_, fragment = location.row.id, share.fragment
    return {block: (id_, fragment, stripe) for block, stripe in _stripes(location).items()}


@lru_cache(maxsize=1 << 6)
def _stripes(location: actions.Location) -> dict[Block, int]:
    """Return the blocks that an object has on every member, each with its stripe."""
    tier, stripes = location.tier, dict[Block, int]()
    for stripe in range(location.stripes):
        shard = -(-location.stripe_length(stripe) // tier.scheme.k)
        for span in location.spans(stripe, 0, shard + HEADER_BYTES):
            block = tier.large_block if span.block_class == "large" else tier.small_block
            for offset in range(span.offset, span.offset + span.size, block):
                stripes[span.block_class, span.extent, offset] = stripe
    return stripes
