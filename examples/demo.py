"""Store real files on three racks, lose a rack, read everything back, and rebuild what was lost."""

import itertools
import shutil
import sys
import sysconfig
import tempfile
import time
from contextlib import closing
from pathlib import Path

from object_store import ObjectStore

import placement
from placement.groups import DiskChanged

TOPOLOGY = Path(__file__).with_name("three-racks.yaml")
MEGABYTES = 50
BUNDLE = 16_000_000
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
        if path.stat().st_size <= BUNDLE // 4:
            files[f"{len(files)}/{path.name}"] = path.read_bytes()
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


def timed(work, job, loads):
    """Do a job for each object, and print the speed for each kind of object."""
    results = {}
    for kind, objects in loads.items():
        start = time.perf_counter()
        results |= {name: job(name, data) for name, data in objects.items()}
        seconds, size = time.perf_counter() - start, sum(map(len, objects.values()))
        rates = f"{size / 1e6 / seconds:5,.0f} MB/s {len(objects) / seconds:7,.0f} objects/s"
        print(f"  {work} {kind:24}{rates}")
    return results


def delete_disks(store, instances):
    disks = [
        store.cluster.disk(each.name, disk.name).id for each in instances for disk in each.disks
    ]
    for disk in disks:
        shutil.rmtree(store.disk_folder(disk))
    return disks


def read_back(store, loads):
    matches = timed("read ", lambda name, data: store.get(name) == data, loads)
    if wrong := [name for name in matches if not matches[name]]:
        sys.exit(f"{len(wrong)} objects differ, among them {wrong[0]}")
    print(f"All {len(matches):,} objects match, byte for byte")


def main(megabytes=MEGABYTES):
    topology = placement.load(TOPOLOGY)
    print_plan(topology)
    files = library_files(megabytes * 1e6)
    whole = b"".join(files.values())
    bundles = {f"bundle {at}": whole[at : at + BUNDLE] for at in range(0, len(whole), BUNDLE)}
    loads = {f"{len(whole) / 1e6:.0f} MB in {len(bundles)} bundles": bundles}
    loads[f"the same in {len(files):,} files"] = files

    with (
        tempfile.TemporaryDirectory() as root,
        closing(ObjectStore(root, topology, sync=False)) as store,
    ):
        print("\nStoring Python's library twice, in a folder per disk")
        print("(one thread and no fsync, so these speeds are the software's and not a disk's)")
        timed("wrote", store.put, loads)

        lost = delete_disks(store, [i for i in topology.instances if i.labels["rack"] == LOST_RACK])
        print(f"\nDeleted the folders of all {len(lost)} disks in rack {LOST_RACK}")
        read_back(store, loads)

        print("\nDeclaring those disks failed")
        start = time.perf_counter()
        for disk in lost:
            store.send(DiskChanged(disk, "failed"))
        rebuilt, seconds = store.repair(), time.perf_counter() - start
        print(f"Rebuilt {rebuilt:,} fragments on the other racks in {seconds:.2f} s")
        damaged, queued = store.scrub(), list(store.cluster.repairs())
        print(f"A scrub finds {damaged} bad fragments")
        if damaged or queued:
            sys.exit("the repair is not complete")
        read_back(store, loads)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
