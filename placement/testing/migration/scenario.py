"""What a simulated rebalance consists of, and small random ones full of faults."""

import math
from collections.abc import Sequence
from random import Random

from attrs import Factory, frozen

from placement._util.errors import InputError, require_kind, require_whole
from placement.vbuckets import VBucketMap
from placement.vbuckets.moving import Settings

DISK_FAULTS = ("emptied_disks", "rollbacks")
FAULTS = (*DISK_FAULTS, "failovers", "readmissions", "partitions", "stops", "power_cuts")
CHANCES = ("lost", "repeated", "late", "purges", "unflushed_writes")
SIZES = ("clients", "items", "replica_lag", "value_bytes")


@frozen
class Scenario:
    """A rebalance from `old` to `new`, by default without faults. Times are simulated seconds."""

    old: VBucketMap
    new: VBucketMap
    settings: Settings = Factory(Settings)
    items: int = 8
    """Keys in each vbucket at the start."""
    replica_lag: int = 0
    """The most items that a replica lacks at the start."""
    in_memory: float = 1.0
    latency: tuple[float, float] = (0.002, 0.002)
    read_delay: float = 0.0
    disk_delay: float = 0.05
    """How long items stay in a disk write queue. With infinity, only a flush writes them."""

    clients: int = 1
    client_pause: float = 0.02
    """The mean time between one client's requests."""
    new_keys: float = 0.1
    """The part of all requests that go to a key not seen before."""
    unflushed_writes: float = 0.0
    """The part of all writes that do not wait for the disk."""
    purges: float = 0.0
    """The part of all requests before which the node is told to forget its deletes."""

    lost: float = 0.0
    repeated: float = 0.0
    late: float = 0.0
    """The chance that a message is lost, is repeated, or comes after its sender has resent it."""
    power_cuts: int = 0
    """The most restarts, of nodes and of the orchestrator."""
    stops: int = 0
    """The most times that the rebalance is stopped, and then resumed or turned back."""
    failovers: int = 0
    """The most nodes that die and are fenced."""
    readmissions: int = 0
    """The most fenced nodes that are wiped and brought back at once."""
    time_limit: float = 600.0

    value_bytes: int = 0
    """Values are padded to this length."""
    link_speed: float = 125e6
    """Bytes a second from one party to another. Messages queue for their link."""
    disk_write: float = 0.0001
    """How long a save, a flush or a drop takes. The process does nothing else meanwhile."""
    partitions: int = 0
    """The most times that a node is cut off from all other parties for a while."""
    emptied_disks: int = 0
    """The most times that a node comes back without its items, or without anything, unfenced."""
    rollbacks: int = 0
    """The most times that a node comes back with its records, and older items where it serves."""
    clocks_restart: bool = False
    """Whether a node's clock reads 0 at each of its starts."""

    def __attrs_post_init__(self) -> None:
        require_kind("the old map", self.old, VBucketMap)
        require_kind("the new map", self.new, VBucketMap)
        require_kind("settings", self.settings, Settings)
        if len(self.old.chains) != len(self.new.chains):
            raise InputError("the old and the new map must have the same number of vbuckets")
        if not isinstance(self.latency, Sequence) or len(self.latency) != 2:
            raise InputError(f"latency must be (least, most), not {self.latency!r}")
        for field in (*SIZES, *FAULTS):
            require_whole(field, getattr(self, field), 0)
        for field in ("client_pause", "link_speed"):
            if not (amount := getattr(self, field)) > 0:
                raise InputError(f"{field} must be more than 0, not {amount!r}")
        if not 0 <= self.disk_write < math.inf:
            raise InputError(f"disk_write must be a number of seconds, not {self.disk_write!r}")
        for field in ("in_memory", "new_keys", *CHANCES):
            if not 0 <= (part := getattr(self, field)) <= 1:
                raise InputError(f"{field} must be from 0 to 1, not {part!r}")


def random_map(random: Random, vbuckets: int, copies: int, nodes: Sequence[str]) -> VBucketMap:
    """Return chains drawn at random, which need every kind of move to turn into one another."""
    held = min(copies, len(nodes))
    holes = [None] * (copies - held)
    return VBucketMap([[*random.sample(nodes, held), *holes] for _ in range(vbuckets)])


def random_scenario(seed: int) -> Scenario:
    """Return a few vbuckets on a few nodes, with tiny limits and some mix of all the faults."""
    random = Random(f"scenario {seed}")
    pick = random.choice
    nodes = "abcde"[: random.randint(2, 5)]
    vbuckets, copies = pick((1, 1, 2, 2, 3)), pick((1, 2, 3, 3, 4))
    old_nodes = random.sample(nodes, pick((len(nodes), random.randint(1, len(nodes)))))
    new_copies = pick((copies, copies, copies, random.randint(1, 3)))
    return Scenario(
        old=random_map(random, vbuckets, copies, old_nodes),
        new=random_map(random, vbuckets, new_copies, nodes),
        settings=Settings(
            backfills_per_node=pick((1, 2, 4)),
            batch_items=pick((1, 2, 3, 8)),
            buffer_items=pick((2, 5, 16)),
            disk_queue_limit=pick((3, 1000, 1000)),
            back_off=0.02,
            longest_hold=0.05,
            resend_after=0.03,
            poll_every=0.1,
            publish_every=0.04,
        ),
        items=pick((0, 3, 6)),
        replica_lag=pick((0, 3)),
        in_memory=pick((0.5, 1.0)),
        latency=(0.001, 0.01),
        read_delay=pick((0.0, 0.0, 0.01)),
        disk_delay=pick((0.02, 0.08, math.inf)),
        clients=pick((1, 2)),
        client_pause=pick((0.008, 0.03, 0.03)),
        unflushed_writes=pick((0.0, 0.0, 0.5)),
        purges=pick((0.0, 0.0, 0.0, 0.3)),
        lost=pick((0.0, 0.05, 0.2)),
        repeated=pick((0.0, 0.1)),
        late=pick((0.0, 0.1)),
        power_cuts=pick((0, 1, 2, 4)),
        stops=pick((0, 0, 0, 2)),
        failovers=pick((0, 0, 1, 2, 3)),
        readmissions=pick((0, 2)),
        # With tiny batches and much loss, clients add keys almost as fast as streams carry them.
        time_limit=1000.0,
        link_speed=pick((1e6, 1e6, 3e4)),
        disk_write=pick((0.0001, 0.002)),
        partitions=pick((0, 1, 3)),
        emptied_disks=pick((0, 0, 0, 1, 2)),
        rollbacks=pick((0, 0, 0, 2)),
        clocks_restart=pick((False, True)),
    )
