"""A cluster's life on real files: store, lose a rack, repair, grow, balance, delete and compact.

Every disk is a temporary folder. Every file is read back and compared after each step, and the
exit status is not 0 if anything is wrong.
"""

import argparse
import itertools
import random
import shutil
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from object_store import ObjectStore

from placement import Disk, Instance, Tier, Topology
from placement.groups import Balance, InstanceChanged, Joined, Tick

MB = 1_000_000
TIER = Tier(
    "standard",
    "4+2",
    stripe_size="128KiB",
    extent_size="72KiB",
    small_block="1KiB",
    spare_extents=0,
    pg_size_max="1MiB",
)
# Each host's rack, and the sizes of its disks in fifteenths of the data.
HOSTS = {
    "n1": ("r1", 3, 3),
    "n2": ("r1", 3, 6),
    "n3": ("r2", 3, 4),
    "n4": ("r2", 4, 4),
    "n5": ("r3", 4, 4),
    "n6": ("r3", 3, 6),
    "n7": ("r4", 3, 3),
    "n8": ("r4", 4, 6),
    "n9": ("r5", 6, 6),
    "n10": ("r5", 6, 6),
}
LOST_RACK, NEW_RACK = "r2", "r5"
BAR = 18
BOLD, DIM, RED, GREEN, CYAN = 1, 2, 31, 32, 36
STEP_S = 2.5  # On a terminal a step stays at least this long, so that it can be read.


class Place(NamedTuple):
    rack: str
    host: str
    size: int


def library_files(size):
    """Return about `size` bytes of Python's own library, going round again if it is smaller."""
    library = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "dist-packages", "__pycache__"}
    tops = (path for path in sorted(library.iterdir()) if path.name not in skipped)
    paths = (path for top in tops for path in (top, *sorted(top.rglob("*"))))
    files, largest = {}, size // 100
    for path in itertools.cycle(p for p in paths if p.parent.name not in skipped and p.is_file()):
        if size <= 0:
            break
        if path.stat().st_size <= largest:
            files[f"{len(files)}/{path.name}"] = data = path.read_bytes()
            size -= len(data)
    return files


def hosts(unit):
    for number, (host, (rack, *sizes)) in enumerate(HOSTS.items(), 1):
        disks = [Disk(f"sd{bay}", size * unit, bay) for bay, size in zip("ab", sizes, strict=True)]
        yield Instance(f"default_{number}_1", disks, {"rack": rack, "host": host})


def styled(text, code):
    return f"\033[{code}m{text}\033[0m" if sys.stdout.isatty() else text


def mb(size):
    return f"{size / MB:.1f} MB"


def say(text):
    print(f"   {text}", flush=True)


def require(condition, failure):
    if not condition:
        sys.exit(f"FAILED: {failure}")


class Demo:
    def __init__(self, root, size):
        self.files, self.deleted, self.lost = library_files(size), [], set()
        self.shown = {}  # Each disk's fill in the last picture.
        self.hosts = list(hosts(size // 15))
        topology = Topology([TIER], [h for h in self.hosts if h.labels["rack"] != NEW_RACK])
        self.now = 0  # The store's clock, so that the machine's speed changes nothing.
        self.store = ObjectStore(
            root, topology, sync=False, clock=lambda: self.now, log=lambda line: None
        )

    def run(self, step_s):
        steps = {
            "Store real files on mixed disks": self.write,
            "Lose a rack": self.lose_rack,
            "Repair": self.repair,
            "Add hosts, and balance": self.grow,
            "Delete three files in four": self.delete,
            "Compact": self.compact,
            "Verify": self.verify,
        }
        for number, (title, step) in enumerate(steps.items(), 1):
            print("\n" + styled(f"{number}. {title}", BOLD), flush=True)
            start = time.monotonic()
            self.now += 3600
            self.store.send(Tick())
            step()
            self.read_back()
            time.sleep(max(0, start + step_s - time.monotonic()))

    def write(self):
        say(f"{self.contents()} of Python's library, as 4 data + 2 parity fragments")
        for name, data in self.files.items():
            self.store.put(name, data)
        self.show_disks()

    def lose_rack(self):
        self.lost = {id_ for id_, disk in self.disks().items() if disk.rack == LOST_RACK}
        size = sum(map(self.used, self.lost))
        for disk in self.lost:
            shutil.rmtree(self.store.disk_folder(disk))
        say(f"rack {LOST_RACK} is erased: {len(self.lost)} disks, with {mb(size)} allocated")

    def repair(self):
        for name in sorted({disk.instance for disk in self.lost}):
            self.store.send(InstanceChanged(name, "expelled"))
        self.run_repairs("rebuilt")
        say("six hosts are left, so even the smallest holds a fragment of every file")
        self.show_disks()

    def grow(self):
        new = [host for host in self.hosts if host.labels["rack"] == NEW_RACK]
        for host in new:
            self.store.send(Joined(host))
        say(f"rack {NEW_RACK} joins with {len(new)} empty hosts")
        self.store.send(Balance())
        self.run_repairs("moved")
        self.show_disks()
        fills = self.shown.values()
        require(max(fills) < 1.5 * min(fills), "the disks are not even")

    def delete(self):
        self.deleted = random.Random(1).sample(sorted(self.files), len(self.files) * 3 // 4)
        for name in self.deleted:
            self.store.delete(name)
            del self.files[name]
        say(f"{self.contents()} are left, scattered over {mb(self.total())} of disk")

    def compact(self):
        before = self.total()
        self.store.compact()
        require(not any(self.store.cluster.compactions()), "some groups are still sparse")
        require(self.total() < before, "compaction gave no space back")
        say(f"{mb(before - self.total())} of those {mb(before)} are free again")
        say("the rest is data, parity, and padding to whole blocks and extents")
        self.show_disks()

    def verify(self):
        require(not (bad := self.store.scrub()), f"a scrub finds {bad} bad fragments")
        say("a scrub of every fragment finds no damage")
        self.require_redundancy()
        say("every file would outlive the loss of another rack")
        for name in self.deleted:
            with suppress(KeyError):
                self.store.get(name)
                sys.exit(f"FAILED: {name} was deleted, and can still be read")
        say(f"the {len(self.deleted):,} deleted files are gone")

    def read_back(self):
        wrong = [name for name, data in self.files.items() if self.store.get(name) != data]
        require(not wrong, f"{len(wrong)} files differ, among them {wrong[:3]}")
        say(styled(f"✓ all {len(self.files):,} files read back, byte for byte", GREEN))

    def run_repairs(self, verb):
        count, done = self.store.repair(), self.store.repaired
        say(f"{verb} {count:,} fragments: read {mb(done['read'])} to write {mb(done['written'])}")
        self.require_redundancy()

    def require_redundancy(self):
        """Each object must have 6 fragments on disks that exist, and at most 2 in any rack."""
        disks = self.disks()
        for id_ in self.store.catalog.coded_chunks():
            shares = self.store.cluster.locate(id_).shares
            racks = Counter(disks[s.disk].rack for s in shares if s.disk not in self.lost)
            safe = racks.total() == TIER.scheme.width and max(racks.values()) <= TIER.scheme.m
            require(safe, f"an object's fragments lie in the racks {dict(racks)}")

    def contents(self):
        return f"{len(self.files):,} files ({mb(sum(map(len, self.files.values())))})"

    def disks(self):
        """Return the disks that have joined, by id."""
        cluster = self.store.cluster
        joined = {each.name for each in cluster.topology.instances}
        return {
            cluster.disk(host.name, disk.name).id: Place(size=disk.size, **host.labels)
            for host in self.hosts
            if host.name in joined
            for disk in host.disks
        }

    def used(self, disk):
        """Measure a disk's files, which must be what the cluster thinks that it has given out."""
        size = sum(path.stat().st_size for path in self.store.disk_folder(disk).glob("*/*"))
        given = self.store.cluster.disk(disk.instance, disk.name).given
        require(size == given, f"{disk} holds {size:,} bytes, and should hold {given:,}")
        return size

    def total(self):
        return sum(map(self.used, self.disks().keys() - self.lost))

    def show_disks(self):
        """Draw a host on each line. A bar is as long as its disk is large."""
        disks, lines = self.disks(), {}
        largest = max(disk.size for host in self.hosts for disk in host.disks)
        for id_, (rack, host, size) in disks.items():
            width = round(BAR * size / largest)
            if id_ in self.lost:
                self.shown.pop(id_, None)
                bar, change = styled("x" * width, RED), "lost"
            else:
                was, fill = self.shown.get(id_, 0), self.used(id_) / size
                self.shown[id_], full = fill, round(width * fill)
                bar = styled("█" * full, CYAN) + styled("░" * (width - full), DIM)
                change = f"{was:.0%} →{fill:4.0%}"
            cell = f"{size / MB:3.2g}M {bar}{' ' * (BAR - width)}{change:>10}"
            lines.setdefault(f"{rack} {host}", []).append(cell)
        print()
        say(styled(f"{'host':7}" + "  ".join([f"{'disk':{BAR + 5}}  was  now"] * 2), DIM))
        for label, cells in lines.items():
            say(f"{label:7}" + "  ".join(cells))
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a quarter of the data, and no pauses")
    quick = parser.parse_args().quick
    sys.stdout.reconfigure(errors="replace")
    with tempfile.TemporaryDirectory() as root:
        demo = Demo(root, (15 if quick else 60) * MB)
        with closing(demo.store):
            demo.run(STEP_S if sys.stdout.isatty() and not quick else 0)


if __name__ == "__main__":
    main()
