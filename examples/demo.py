"""Store real files on three racks, lose a rack, read everything back, and rebuild what was lost."""

import hashlib
import itertools
import shutil
import sys
import sysconfig
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from object_store import ObjectStore

import placement
from placement.groups import DiskChanged

TOPOLOGY = Path(__file__).with_name("three-racks.yaml")
MEGABYTES = 100
LOST_RACK = "r2"


def library_files(size):
    """Return about `size` bytes of Python's own library, going round again if it is smaller."""
    library = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "dist-packages", "__pycache__"}
    tops = (path for path in sorted(library.iterdir()) if path.name not in skipped)
    paths = (path for top in tops for path in (top, *sorted(top.rglob("*"))))
    files = {}
    for path in itertools.cycle(
        p for p in paths if skipped.isdisjoint(p.parts[-2:]) and p.is_file()
    ):
        if size <= 0:
            break
        if path.stat().st_size <= MEGABYTES * 100_000:
            files[f"{len(files)}/{path.name}"] = path
            size -= path.stat().st_size
    return files


def print_plan(topology):
    plan = placement.plan(topology)
    places = {each.name: "{rack}/{host}".format_map(each.labels) for each in topology.instances}
    print(f"The first group of each owner, under {topology.tiers[0].scheme}:")
    for group in plan.groups:
        members = (f"{places[member.instance]}/{member.disk}".ljust(10) for member in group.members)
        print(f"  {group.owner:13}", *members)
    for claim in plan.survival:
        print(f"Every group outlives any one {claim.label}: {'yes' if claim.survives else 'no'}")


@contextmanager
def timed(work, size):
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    print(f"{work}: {size / 1e6:.0f} MB in {seconds:.2f} s, {size / 1e6 / seconds:.0f} MB/s")


def delete_disks(store, instances):
    disks = [
        store.cluster.disk(each.name, disk.name).id for each in instances for disk in each.disks
    ]
    for disk in disks:
        shutil.rmtree(store.disk_folder(disk))
    return disks


def read_back(store, hashes, size):
    with timed("Read back", size):
        wrong = [
            name for name in hashes if hashlib.sha256(store.get(name)).digest() != hashes[name]
        ]
    if wrong:
        sys.exit(f"{len(wrong)} files differ, among them {wrong[0]}")
    print(f"All {len(hashes):,} SHA-256 hashes match")


def main(megabytes=MEGABYTES):
    topology = placement.load(TOPOLOGY)
    print_plan(topology)
    files = library_files(megabytes * 1e6)
    size = sum(path.stat().st_size for path in files.values())
    hashes = {name: hashlib.sha256(path.read_bytes()).digest() for name, path in files.items()}

    with (
        tempfile.TemporaryDirectory() as root,
        closing(ObjectStore(root, topology, sync=False)) as store,
    ):
        print(f"\nStoring {len(files):,} files of Python's library in a folder per disk (no fsync)")
        with timed("Wrote", size):
            for name, path in files.items():
                with path.open("rb") as file:
                    store.put(name, file)

        lost = delete_disks(store, [i for i in topology.instances if i.labels["rack"] == LOST_RACK])
        print(f"\nDeleted the folders of all {len(lost)} disks in rack {LOST_RACK}")
        read_back(store, hashes, size)

        print("\nDeclaring those disks failed")
        with timed("Repaired", size):
            for disk in lost:
                store.send(DiskChanged(disk, "failed"))
            rebuilt = store.repair()
        damaged, queued = store.scrub(), list(store.cluster.repairs())
        print(f"Rebuilt {rebuilt:,} fragments on the other racks; a scrub finds {damaged} bad ones")
        if damaged or queued:
            sys.exit("the repair is not complete")
        read_back(store, hashes, size)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
