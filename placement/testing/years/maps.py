"""Ten years of a key-value cluster: real movers and an orchestrator, with clients at work."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import count

from attrs import evolve

from placement.testing.maps.checks import check_map
from placement.testing.migration.cluster import SimulatedCluster
from placement.testing.migration.data import value_of
from placement.testing.migration.final_checks import check_service
from placement.testing.migration.node import NodeClass, ReferenceNode
from placement.testing.migration.oracle import ORCHESTRATOR, RuleBrokenError
from placement.testing.migration.requests import put
from placement.testing.migration.scenario import Scenario
from placement.testing.years.creep import MOST_GROWTH, bytes_of, calls_in
from placement.testing.years.history import Lifetime, LongLife, SimulatedHost
from placement.vbuckets import Node, Rebalance, VBucketMap, rebalance
from placement.vbuckets.moving import Orchestrator, Settings, Status

VBUCKETS = 48
MONTH_S = 0.1  # The rest of a month is idle, and is skipped.
STEADY_GROWTH = 1.5  # For sums over all nodes, which vary little from year to year.
SETTINGS = Settings(
    batch_items=8, batch_bytes=1024, resend_after=0.1, poll_every=2.0, publish_every=0.05
)


def simulate_vbucket_years(
    seed: int, years: int = 10, node_class: NodeClass = ReferenceNode
) -> LongLife:
    """Let nodes and their orchestrator serve through years of failures, growth and restarts."""
    return _VBucketYears(seed, node_class).run(years)


class _VBucketYears(Lifetime):
    """Each host runs two nodes, which share its disks. A node loses its data with any of them."""

    def __init__(self, seed: int, node_class: NodeClass) -> None:
        super().__init__(seed)
        self._replicas, pick = self.rng.choice((1, 2)), self.rng.choice
        self.map = VBucketMap.empty(VBUCKETS, self._replicas)
        scenario = Scenario(
            self.map,
            self.map,
            SETTINGS,
            items=3,
            in_memory=pick((0.5, 1.0)),
            latency=(0.0005, 0.002),
            client_pause=0.01,
            unflushed_writes=pick((0.0, 0.3)),
            purges=0.02,
            lost=pick((0.0, 0.002)),
            repeated=pick((0.0, 0.002)),
            disk_write=0,
            time_limit=60.0,
            clocks_restart=pick((False, True)),
        )
        self.cluster = SimulatedCluster(scenario, self.rng, node_class)
        self._nodes: dict[str, Node] = {}
        self._sizes: dict[tuple[SimulatedHost, str], int] = {}
        self._changed = self._full = False
        self._numbers_of_values = count(1 << 30)
        self._first: dict[str, float] = {}
        self.join(self.hosts)
        self.cluster.begin()

    def _months(self, years: int) -> Iterator[int]:
        month = 0
        try:
            self.balance()
            for month in super()._months(years):
                yield month
            self.cluster.come_to_rest(self.map)
            check_service(self.cluster, self.map)
        except RuleBrokenError as broken:
            self.found.append(broken.violation)
        self.counts["safe writes"] = self.cluster.oracle.safe_writes
        self.counts.update(requests=self.cluster.clients.served, **self.cluster.faults)
        yield min(month + 1, 12 * years)

    def _put_in_disk(self, host: SimulatedHost, bay: str) -> str:
        """Return the name of the disk's node, whose weight now counts the new disk."""
        self._sizes[host, bay], half = round(100 * self.disk_size()), host.bays.index(bay) % 2
        weight = sum(self._sizes.get((host, each), 0) for each in host.bays[half::2])
        name = f"{host.name}:{11210 + half}"
        self._nodes[name] = Node(name, (host.rack, host.name), weight)
        return name

    def _take_out(self, hosts: Sequence[SimulatedHost]) -> list[str]:
        gone = {host.name for host in hosts}
        names = [name for name, node in self._nodes.items() if node.path[1] in gone]
        self._nodes = {name: node for name, node in self._nodes.items() if name not in names}
        return names

    def join(self, hosts: Sequence[SimulatedHost]) -> None:
        self._changed = True
        for host in hosts:
            for name in dict.fromkeys(self._put_in_disk(host, bay) for bay in host.bays):
                self.cluster.add_node(name)

    def replace_disk(self, host: SimulatedHost, bay: str) -> None:
        """The node comes back empty and is refilled, or is fenced, readmitted and balanced in."""
        cluster, name = self.cluster, self._put_in_disk(host, bay)
        if self.rng.random() < 0.5:
            self._be_busy(0.3)
            cluster.empty_disk(name)
            self._settle()
            self.require(all(map(all, self.map.chains)), "M13", f"{name} is not filled again")
        else:
            self._fail([name])
            cluster.ask(0, cluster.if_accepted(Orchestrator.readmit, name))
            self._settle()
            self.balance()

    def lose(self, hosts: Sequence[SimulatedHost]) -> None:
        self._be_busy(0.3)
        self._fail(self._take_out(hosts))
        if self.rng.random() < 0.5:
            self.balance()

    def _fail(self, names: Collection[str]) -> None:
        for name in names:
            self.cluster.kill(name)
        self.cluster.ask(0, lambda core: core.fence(names, self.cluster.now))
        self._settle()

    def retire(self, hosts: Sequence[SimulatedHost]) -> None:
        names = self._take_out(hosts)
        self.balance(self.rng.choice((None, 12)))
        for name in names:
            self.cluster.kill(name)

    def change_scheme(self) -> None:
        self._replicas = self.rng.choice([each for each in (1, 2, 3) if each != self._replicas])
        self.balance(self.rng.choice((None, VBUCKETS // 2)))

    def restart(self) -> None:
        """Cut the power of every machine in the middle of a rebalance."""
        self._be_busy(1)
        for name in list(self.cluster.running):
            self.cluster.power_cycle(name)
        self._settle()

    def fill_or_empty(self) -> None:
        """Write small and large items to every vbucket, or delete them."""
        self._full = not self._full
        self.cluster.come_to_rest(self.map)
        for vbucket in range(VBUCKETS):
            for key, size in (b"small", 0), (b"medium", 400), (b"large", 5000):
                self._write(vbucket, key, size if self._full else None)
        self.cluster.clients.begin()

    def _write(self, vbucket: int, key: bytes, size: int | None) -> None:
        value = None if size is None else value_of(next(self._numbers_of_values), size)
        put(self.cluster, str(self.map.chains[vbucket][0]), vbucket, key, value)

    def _be_busy(self, chance: float) -> None:
        """Perhaps begin to drain a node, so that the next failure finds moves under way."""
        if self.rng.random() < chance:
            nodes = list(self._nodes.values())
            drained = evolve(nodes.pop(self.rng.randrange(len(nodes))), weight=0)
            self._start(rebalance(self.map, [*nodes, drained]))
            self.cluster.pass_time(self.rng.uniform(0, 0.05))
            self._changed = True

    def _start(self, step: Rebalance) -> None:
        self.cluster.ask(0, lambda core: core.start(step.map, self.cluster.now))
        self.counts.update(rebalances=1, copies=step.copies)

    def _settle(self) -> None:
        """Wait until no move, failover or refill is left, and judge what the nodes then hold."""
        cluster = self.cluster

        def problem() -> str | None:
            core = cluster.orchestrator()
            if not core or not cluster.all_running():
                return "a machine has not started"
            if core.status in (Status.RUNNING, Status.SETTLING):
                return f"the orchestrator waits for {', '.join(core.progress().waits_for)}"
            self.map = core.current_map()
            return (
                "the map lists a lost copy" if cluster.oracle.lists_a_lost_copy(self.map) else None
            )

        cluster.wait_until_right("M13", problem)
        if self.map.lost:
            raise RuleBrokenError("B7", f"vbucket {self.map.lost[0]} is lost, and had a copy left")
        cluster.oracle.check_at_rest(self.map)

    def balance(self, most: int | None = None) -> None:
        before, nodes, remaining = self.map, list(self._nodes.values()), 1
        while remaining:
            step = rebalance(self.map, nodes, replicas=self._replicas, max_copies=most)
            self._start(step)
            self._settle()
            self.cluster.oracle.check_arrived(step.map)
            remaining = step.remaining
        # The search for a cheaper map is slow, so it takes every fourth.
        thorough = not most and self.rng.random() < 1 / 4
        self.found += check_map(self.map, nodes, before=before if thorough else None)
        self._changed = False

    def work(self, last_of_year: bool) -> None:
        if self._changed or (last_of_year and rebalance(self.map, self._nodes.values()).changes):
            self.balance()
        self.cluster.pass_time(MONTH_S)
        if last_of_year:
            self._settle()
            again = rebalance(self.map, self._nodes.values())
            self.require(not again.changes, "B3", "a balanced map was not left as it is")
            self.cluster.come_to_rest(self.map)
            self._purge()
            self._judge_creep()
            self.cluster.clients.begin()
            self.cluster.cuts_left = 2

    def _deletes_left(self) -> str | None:
        """A copy keeps its newest item, so that one may be a delete."""
        for name in self.cluster.alive:
            disk = self.cluster.machines[name].disk
            for vbucket, newest in disk.seqnos().items():
                for seqno, key, value in disk.latest(vbucket).values():
                    if value is None and seqno < newest:
                        return f"{name} keeps the purged delete of {key!r:.60} in vbucket {vbucket}"
        return None

    def _purge(self) -> None:
        cluster = self.cluster
        for vbucket, (active, *_) in enumerate(self.map.chains):
            cluster.call(str(active), cluster.running[str(active)].purge, vbucket, cluster.now)
        cluster.wait_until_right("creep", self._deletes_left)

    def _write_and_poll(self) -> None:
        for vbucket in range(0, VBUCKETS, 4):
            self._write(vbucket, b"measured", 0)
        self.cluster.pass_time(SETTINGS.poll_every)

    def _judge_creep(self) -> None:
        """Divide each measure by the things that need it today, so no map's size hides a leak."""
        cluster, nodes, streams = self.cluster, len(self.map.nodes), VBUCKETS * self._replicas
        calls = calls_in(self._write_and_poll)  # This also fills the tables that a restart emptied.
        disks = [cluster.machines[name].disk.records for name in cluster.running]
        movers = [getattr(node, "mover", None) for _, node in cluster.oracle.nodes()]
        # A node keeps the epoch of a copy that it has dropped, so that it ignores late orders.
        copies = sum(f"copy/{vbucket}" in disk for disk in disks for vbucket in range(VBUCKETS))
        stored = sum(len(text) for disk in disks for text in disk.values())
        core = cluster.running[ORCHESTRATOR].core
        # The factors are the things' rough sizes in each kind of memory.
        held, planned = VBUCKETS + copies + streams + 2 * nodes, VBUCKETS + streams / 4 + nodes
        measures = [
            ("the records", stored / (VBUCKETS + copies + nodes), STEADY_GROWTH),
            ("the movers' memory", bytes_of(movers) / held, STEADY_GROWTH),
            ("the orchestrator's memory", bytes_of(core) / planned, MOST_GROWTH),
            ("the cost of events", calls / (streams + nodes), MOST_GROWTH),
        ]
        for what, amount, most in measures:
            ratio = amount / self._first.setdefault(what, amount)
            self.require(
                ratio <= most, "creep", f"{what} grew to {ratio:.1f} times the first year's"
            )
