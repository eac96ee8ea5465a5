"""Ten years of a cluster's groups. The tier is the default one, at a 64th of its size."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from attrs import evolve

from placement.groups import actions, events
from placement.groups.running import Cluster
from placement.groups.shares import DiskId
from placement.testing.cluster.checks import check_snapshot
from placement.testing.cluster.settled import check_rest
from placement.testing.cluster.snapshot import Snapshot
from placement.testing.violation import Broken, violations
from placement.testing.years import promises
from placement.testing.years.creep import Creep
from placement.testing.years.evenness import Fill
from placement.testing.years.history import Lifetime, LongLife, SimulatedHost
from placement.testing.years.server import Server
from placement.topology.tiers import Tier
from placement.topology.values import Disk, DiskState, Instance, Topology

MIB, GROUP = 1 << 20, 2 << 30
MEMBERS_A_DISK = 16  # On the smallest disk.
SCHEMES = list(promises.SCHEMES.values())
MONTH_S = 30 * 86400
DAMAGES, OUTAGES = 2, 1.5  # A year: a scrub finds a bad fragment; a disk, host or rack is away.
# How often another disk fails half way. All are well above life, as faults hide there.
FAILURE_IN_REPAIR, FAILURE_IN_BALANCE, FAILURE_IN_OUTAGE = 0.15, 0.5, 0.2


def simulate_group_years(seed: int, years: int = 10) -> LongLife:
    """Let a `Cluster` live through years of writes, failures, growth and restarts."""
    return _GroupYears(seed).run(years)


class _GroupYears(Lifetime):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.server = Server(Cluster(), self.counts, steps=seed % 2 == 1)
        scheme = self.rng.choice(SCHEMES)
        self._unit, self._full = MEMBERS_A_DISK * GROUP // scheme.k, False
        tier = Tier("standard", scheme, pg_size_max=GROUP, extent_size=16 * MIB)
        self.server.send(events.Form(Topology([tier], map(self._instance, self.hosts))))
        self._write_up_to(0.4)
        self._creep = Creep(self.server)

    @property
    def cluster(self) -> Cluster:
        return self.server.cluster

    def _report(self, broken: Broken) -> None:
        self.found += violations(broken)

    def _disk(self, bay: str) -> Disk:
        return Disk(bay, int(self._unit * self.disk_size()), bay)

    def _instance(self, host: SimulatedHost) -> Instance:
        labels = {"rack": host.rack, "host": host.name}
        return Instance(host.name, map(self._disk, host.bays), labels)

    def _ids(self, hosts: Sequence[SimulatedHost]) -> list[DiskId]:
        return [self.cluster.disk(host.name, bay).id for host in hosts for bay in host.bays]

    def _write(self) -> bool:
        """Half of the objects are small, and half are large parts of a group."""
        rng = self.rng
        size = rng.choice((int(5000 * 400 ** rng.random()), rng.randint(GROUP // 16, GROUP // 2)))
        if not (stored := self.server.write(size, rng.choice(self.cluster.owners()))):
            self._report(promises.needless_refusal(self.server, size))
        return bool(stored)

    def _write_up_to(self, fill: float) -> None:
        scheme, live = self.cluster.tier().scheme, self.cluster.topology.live_instances
        due = fill * sum(d.size for each in live for d in each.disks) * scheme.k / scheme.width
        while sum(self.server.sizes.values()) < due:
            if not self._write():
                break

    def _some(self, part: float) -> list[str]:
        return self.rng.sample(list(self.server.sizes), int(part * len(self.server.sizes)))

    def _delete(self, ids: list[str]) -> None:
        """They are read first, or a delete could hide a loss."""
        self._report(promises.lost_fragments(self.server, ids))
        self.server.delete(ids)

    def work(self, last_of_year: bool) -> None:
        self._delete(deleted := self._some(0.005))
        self.server.wait(MONTH_S)
        for _ in range(len(deleted) + 1):
            self._write()
        if self.rng.random() < DAMAGES / 12:
            self._damage()
        if self.rng.random() < OUTAGES / 12:
            self._be_away()
        if last_of_year:
            self._compact()
            self._report(self._creep.check(self.cluster.rows()))

    def _damage(self) -> None:
        for id_ in self._some(1)[:1]:
            location = self.cluster.locate(id_)
            if promises.spare_members(self.server, self.cluster.group(location.row.group).row) > 0:
                self.counts["fragments damaged"] += 1
                self.server.damage(id_, share := self.rng.choice(location.shares))
                self.server.send(events.Damaged(location, [share]))
                self._repair(lacking=1)
                self._report(promises.lost_fragments(self.server, [id_]))

    def _be_away(self) -> None:
        """A disk is in maintenance, or a host or a rack is offline, while objects come and go."""
        self.counts["outages"] += 1
        server, host = self.server, self.rng.choice(self.hosts)
        self._report(promises.lost_fragments(server, deleted := self._some(0.02)))
        back: list[events.Event] = []
        if self.rng.random() < 0.5:
            server.away = {disk := self.rng.choice(self._ids([host]))}
            server.send(events.DiskChanged(disk, "maintenance"))
            back.append(events.DiskChanged(disk, "active"))
        else:
            rack = [each for each in self.hosts if each.rack == host.rack]
            server.away = {*self._ids(hosts := rack if self.rng.random() < 0.2 else [host])}
            for each in hosts:
                server.send(events.InstanceChanged(each.name, "offline"))
                back += events.Restarted(each.name), events.InstanceChanged(each.name, "online")
        server.delete(deleted)
        server.wait(3600)
        for _ in range(len(deleted) + 1):
            self._write()
        if self.rng.random() < FAILURE_IN_OUTAGE:
            self._fail_one(list(server.free()), lacking=1)
            self._write()
        server.repair()
        server.away = set()
        for event in back:
            server.send(event)
        self._repair(lacking=1)  # A write may miss one member (Q1).

    def fill_or_empty(self) -> None:
        """The cluster stays full from one call to the next, with all that happens meanwhile."""
        self._full = not self._full
        if self._full:
            self._report(promises.fill_as_promised(self.server, self.rng))
            self._judge()
            return
        self._delete(self._some(self.rng.choice((0.7, 0.9, 1))))
        self._compact()
        # A copy is filled, so that the emptied cluster lives on.
        copy, server = Cluster(self.cluster.rows()), self.server
        twin = Server(copy, self.counts.copy(), server.now, steps=server.steps)
        self._report(promises.fill_as_promised(twin, self.rng))
        self._write_up_to(0.05)

    def _compact(self) -> None:
        self.server.compact()
        self._repair()
        self._report(promises.wasted_space(self.server, self._judge()))

    def _repair(self, failure: float = FAILURE_IN_REPAIR, lacking: int = 0) -> None:
        """Objects may be `lacking` fragments, beside those of their groups' lost members."""
        if (queue := list(self.cluster.repairs())) and self.rng.random() < failure:
            self._fail_half_way(queue, lacking)
        self.server.repair()
        self._report(promises.passed_limits(self.server))

    def _fail_half_way(self, queue: list[str], lacking: int) -> None:
        """Lose a disk that the repairs read or write."""
        server, rng = self.server, self.rng
        done = rng.randrange(len(queue))
        for id_ in queue[:done]:
            server.send(events.StartRepair(id_))
        begun = [it for id_ in queue[done:][:9] for it in server.begin(events.StartRepair(id_))]
        self._write()
        repairs = (each for each in begun if isinstance(each, actions.Repair))
        shares = (s for it in repairs for s in rng.choice((it.targets, it.shares)))
        self._fail_one([share.disk for share in shares], lacking)
        server.finish(begun)

    def _fail_one(self, disks: list[DiskId], lacking: int) -> None:
        """Lose one of these disks that all groups can spare, and swap it."""
        server, groups = self.server, (each.row for each in self.cluster.groups())
        needed = {
            d for g in groups if promises.spare_members(server, g) <= lacking for d in g.members
        }
        if disks := [disk for disk in disks if disk not in needed]:
            self.counts["disks lost half way"] += 1
            disk = self.rng.choice(disks)
            state: DiskState = "active" if disk in server.free() else "draining"
            server.wipe(disk)
            server.send(events.DiskChanged(disk, "failed"))
            self._swap(disk, state)

    def _swap(self, old: DiskId, state: DiskState = "active") -> None:
        new = evolve(self._disk(old.name), state=state)
        self.server.send(events.DiskAdded(old.instance, new, old.incarnation + 1))

    def _destroy(self, disks: Collection[DiskId], *news: events.Event) -> None:
        """No failure is left out. It may destroy only groups whose status warned of that."""
        groups = self.cluster.groups()
        doomed = [it.row.id for it in groups if promises.was_warned_of(self.server, it, disks)]
        if doomed:
            self._judge()  # A warning is no excuse if there was room to mend the group.
        lost = [id_ for group in doomed for id_ in self.cluster.objects(group)]
        for disk in disks:
            self.server.wipe(disk)
        for event in news:
            self.server.send(event)
        self.require({*self.cluster.unreadable()} >= {*lost}, "F8", "a lost object is not listed")
        self.counts.update("objects lost after a warning" for _ in lost)
        self.server.delete(lost)
        self._repair()

    def replace_disk(self, host: SimulatedHost, bay: str) -> None:
        disk = self.cluster.disk(host.name, bay).id
        self._destroy([disk], events.DiskChanged(disk, "failed"))
        self._swap(disk)
        self._repair()

    def lose(self, hosts: Sequence[SimulatedHost]) -> None:
        news = [events.InstanceChanged(host.name, "expelled") for host in hosts]
        self._destroy({*self._ids(hosts)}, *news, *(events.Retired(h.name) for h in hosts))

    def join(self, hosts: Sequence[SimulatedHost]) -> None:
        for host in hosts:
            self.server.send(events.Joined(self._instance(host)))
        self._repair()

    def retire(self, hosts: Sequence[SimulatedHost]) -> None:
        """A host stays, as its operator would leave it, if no disk has room for what it holds."""
        for host in hosts:
            for disk in self._ids([host]):
                self.server.send(events.DiskChanged(disk, "draining"))
            self._repair()
            if not any(self.server.allocated[disk] for disk in self._ids([host])):
                self.lose([host])
                continue
            self.counts["hosts not drained"] += 1
            self.hosts.insert(0, host)
            for disk in self._ids([host]):
                self.server.send(events.DiskChanged(disk, "active"))
            self._repair()

    def change_scheme(self) -> None:
        tier = self.cluster.tier()
        scheme = self.rng.choice([each for each in SCHEMES if each != tier.scheme])
        self.server.send(events.TierChanged(evolve(tier, scheme=scheme)))
        for id_ in self._some(0.1):
            self.counts["re-encoded"] += self.server.send(events.Relocate(id_))

    def restart(self) -> None:
        """Crash in the middle of a write and of a move."""
        server = self.server
        server.begin(events.Write(f"cut {self.year}", GROUP // 4, self.hosts[0].name))
        server.begin(events.Relocate(self.rng.choice(list(server.sizes))))
        server.cluster = Cluster.from_json(self.cluster.to_json())
        server.send(events.Restarted())

    def balance(self) -> None:
        self.server.send(events.Balance())
        self._repair(FAILURE_IN_BALANCE)
        fill = Fill(self.server)
        self._report(fill.wide_spread())
        self._report(fill.moves_left())

    def _judge(self) -> Snapshot:
        view = Snapshot(self.cluster.rows())
        self._report(check_snapshot(view))
        self._report(check_rest(view))
        self.require({row.id for row in view.stored} == {*self.server.sizes}, "S6", "rows differ")
        self._report(promises.lost_fragments(self.server, self.server.sizes))
        held = Counter({d: sum(of.values()) for d, of in self.server.allocated.items()})
        given = (+view.given()).items()
        due = Counter({disk: size for disk, size in given if view.condition(disk) != "gone"})
        self.require(+held == due, "S4", "the disks hold other extents than the groups have")
        return view
