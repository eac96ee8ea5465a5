"""A small real object store: folders are its disks, and SQLite holds its metadata.

The cluster decides everything. The store commits the rows that each event changes, then carries
out the actions and answers them. So it may be killed at any moment and opened again.
"""

import errno
import io
import json
import os
import shutil
import sqlite3
import time
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import erasure
from placement import groups

SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, json TEXT);
CREATE TABLE IF NOT EXISTS objects (name TEXT PRIMARY KEY, id TEXT UNIQUE, manifest, inline);
"""


def codec_for(location):
    return erasure.Codec(location.tier.scheme.k, location.tier.scheme.m)


def stripes_of(source, encoder):
    source.seek(0)
    while chunk := source.read(1 << 20):
        yield from encoder.push(chunk)
    yield from encoder.finish()


def sync_folder(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


class FragmentFile:
    """One share's fragments of an object, as a file. What cannot be read comes back as zeros."""

    def __init__(self, store, location, share):
        self.share, self.failed, self.place = share, False, 0
        self._folder, self._location, self._sync = store.folder(share), location, store.sync
        size, stripe_size = location.row.size, location.tier.stripe_size
        fragment_size = codec_for(location).fragment_size
        self._pitch, full = fragment_size(stripe_size), location.stripes - 1
        self._length = full * self._pitch + fragment_size(size - full * stripe_size)

    def _pieces(self, size):
        end = min(self._length, self.place + size)
        while self.place < end:
            stripe, start = divmod(self.place, self._pitch)
            stop = min(self._pitch, start + end - self.place)
            for span in self._location.spans(stripe, start, stop):
                self.place += span.size
                yield self._folder / f"{span.block_class}-{span.extent}", span

    def read(self, size):
        pieces = []
        for path, span in self._pieces(size):
            piece = b""
            with suppress(OSError), open(path, "rb") as extent:
                extent.seek(span.offset)
                piece = extent.read(span.size)
            self.failed |= len(piece) < span.size
            pieces.append(piece.ljust(span.size, b"\0"))
        return b"".join(pieces)

    def write(self, data):
        source = io.BytesIO(data)
        try:
            for path, span in () if self.failed else self._pieces(len(data)):
                with open(path, "r+b") as extent:
                    extent.seek(span.offset)
                    extent.write(source.read(span.size))
                    extent.flush()
                    if self._sync:
                        os.fdatasync(extent)
        except OSError:
            self.failed = True


class ObjectStore:
    """Open the store in `root`, forming it from `topology` if it is new.

    Without `sync` it is faster, and safe against being killed but not against a power cut.
    """

    def __init__(self, root, topology=None, *, sync=True, clock=time.time, log=print):
        self.root, self.sync, self._clock, self._log = Path(root), sync, clock, log
        self.root.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(self.root / "metadata.sqlite")
        self._db.executescript(f"{SCHEMA} PRAGMA synchronous = {'FULL' if sync else 'OFF'};")
        self._upload, self._turn, self._mended = None, 0, 0
        self._load()
        is_new = topology and not self._db.execute("SELECT 1 FROM rows").fetchone()
        self.send(groups.Form(topology) if is_new else groups.Restarted())

    def close(self):
        self._db.close()

    def disk_folder(self, disk):
        return self.root / f"{quote(disk.instance, '')}+{quote(disk.name, '')}+{disk.incarnation}"

    def folder(self, share):
        return self.disk_folder(share.disk) / f"{share.group}.{share.serial}"

    def put(self, name, source, storage_class="standard"):
        """Store bytes or a seekable binary file. A full store raises OSError with ENOSPC."""
        source = io.BytesIO(source) if isinstance(source, bytes) else source
        size, owners = source.seek(0, os.SEEK_END), self.cluster.owners()
        error = OSError(errno.ENOSPC, "no instance is online")
        for _ in owners:  # They take turns, and another may have room when one has none.
            self._turn += 1
            owner = owners[self._turn % len(owners)]
            write = groups.Write(uuid.uuid4().hex, size, owner, storage_class=storage_class)
            waiting = OSError(errno.ENOSPC, "initial formation is waiting for a disk")
            self._upload = SimpleNamespace(name=name, source=source, manifest=None, error=waiting)
            self.send(write)
            if (error := self._upload.error) is None:
                return
            self.send(groups.Delete(write.id))
            if getattr(error, "errno", None) != errno.ENOSPC:
                break
        raise error

    def stream(self, name):
        """Yield an object a stripe at a time."""
        id_, manifest, inline = self._find("name", name)
        if manifest is None:
            return iter([inline])
        location = self.cluster.locate(id_)
        return erasure.decode_stream(codec_for(location), self._files(location), manifest=manifest)

    def get(self, name, start=None, stop=None):
        """Return an object, or a slice of it, for which only the blocks needed are read."""
        id_, manifest, _ = self._find("name", name)
        if manifest is None or start is stop is None:
            return b"".join(self.stream(name))[start:stop]
        location = self.cluster.locate(id_)
        files = {file.share.fragment: file for file in reversed(self._files(location))}

        def read(fragment, offset, size):
            files[fragment].place = offset
            return files[fragment].read(size)

        lost = set(range(location.tier.scheme.width)) - files.keys()
        return erasure.read_range(codec_for(location), manifest, read, start, stop, lost=lost)

    def delete(self, name):
        id_, *_ = self._find("name", name)
        self._db.execute("DELETE FROM objects WHERE name = ?", [name])
        self.send(groups.Delete(id_))

    def scrub(self):
        """Verify every fragment, queue the bad ones for repair, and return how many there are."""
        count = 0
        for (id_,) in self._db.execute("SELECT id FROM objects WHERE inline IS NULL").fetchall():
            location, manifest, bad = self.cluster.locate(id_), self._find("id", id_)[1], set()
            codec, files = codec_for(location), self._files(location)
            try:
                for health in erasure.verify_stream(codec, files, manifest=manifest):
                    faults = (each for each in health.set_aside if each.reason != "repeated")
                    bad.update(files[fault.position].share for fault in faults)
            except erasure.StreamError:
                bad.update(location.shares)
            self.send(groups.Damaged(location, bad))
            count += len(bad)
        return count

    def repair(self):
        """Rebuild or copy fragments, least redundant first, and return how many."""
        self._mended, before = 0, None
        while before != self._mended:
            before = self._mended
            for id_ in self.cluster.repairs():
                self.send(groups.StartRepair(id_))
        return self._mended

    def restore_placement(self):
        self.send(groups.RestorePlacement())
        return self.repair()

    def send(self, event):
        """Tell the cluster of an event, such as a failed disk, and do all that follows."""
        events = deque([event])
        while events:
            try:
                with self._db:
                    actions = self._apply(events.popleft())
            except (sqlite3.Error, OSError):
                self._load()  # What is in memory must not run ahead of what is stored.
                raise
            for action in actions:
                events += self._carry_out(action)

    def _load(self):
        self.cluster = groups.Cluster(text for (text,) in self._db.execute("SELECT json FROM rows"))

    def _apply(self, event):
        outcome = self.cluster.handle(event, self._clock())
        for key, text in outcome.records().items():
            if text:
                self._db.execute("REPLACE INTO rows VALUES (?, ?)", [key, text])
            else:
                self._db.execute("DELETE FROM rows WHERE key = ?", [key])
        for disk in outcome.new_disks():
            self.disk_folder(disk).mkdir(exist_ok=True)
        acknowledged = (a for a in outcome.actions if isinstance(a, groups.Stored | groups.Inline))
        return outcome.actions + [more for each in acknowledged for more in self._link(each)]

    def _link(self, action):
        """Give the upload its name and free the object that had it, all in the one transaction."""
        upload, inline = self._upload, None
        if isinstance(action, groups.Inline):
            upload.source.seek(0)
            inline = upload.source.read()
        old = self._db.execute("SELECT id FROM objects WHERE name = ?", [upload.name]).fetchone()
        values = upload.name, action.id, json.dumps(upload.manifest), inline
        self._db.execute("REPLACE INTO objects VALUES (?, ?, ?, ?)", values)
        upload.error = None
        return self._apply(groups.Delete(*old)) if old else []

    def _find(self, column, value):
        query = f"SELECT id, manifest, inline FROM objects WHERE {column} = ?"
        for id_, text, inline in self._db.execute(query, [value]).fetchall():
            return id_, erasure.Manifest(*json.loads(text)) if inline is None else None, inline
        raise KeyError(value)

    def _files(self, location):
        return [FragmentFile(self, location, share) for share in location.shares]

    def _carry_out(self, action):
        """Return the events that answer an action."""
        match action:
            case groups.Allocate():
                return self._allocate(action)
            case groups.Release(share, keep):
                for path in self.folder(share).glob("*-*"):
                    block_class, number = path.name.split("-")
                    if int(number) >= getattr(keep, block_class):
                        path.unlink()
                with suppress(OSError):
                    self.folder(share).rmdir()
                return [groups.Done(action)]
            case groups.Put():
                return self._write(action)
            case groups.Repair():
                return self._repair(action)
            case groups.NoRoom(message=message):
                self._upload.error = OSError(errno.ENOSPC, message)
            case groups.TooLarge(message=message):
                self._upload.error = OSError(errno.EFBIG, message)
            case groups.Log(message):
                self._log(message)
        return []

    def _allocate(self, action):
        folder = self.folder(action.share)
        try:
            folder.mkdir(exist_ok=True)
            for block_class in "large", "small":
                for number in range(getattr(action.extents, block_class)):
                    with open(folder / f"{block_class}-{number}", "ab") as extent:
                        os.posix_fallocate(extent.fileno(), 0, action.extent_bytes)
            for path in (folder, folder.parent) if self.sync else ():
                sync_folder(path)
        except OSError:
            return self._absent([action.share]) or [groups.Refused(action)]
        return [groups.Done(action)]

    def _absent(self, shares):
        """Report the disks whose folders are gone. Only the operator declares one failed."""
        gone = (share.disk for share in shares if not self.disk_folder(share.disk).is_dir())
        return [groups.DiskChanged(disk, "unreachable") for disk in gone]

    def _write(self, put):
        upload, files = self._upload, self._files(put)
        encoder = erasure.StreamEncoder(codec_for(put), put.tier.stripe_size)
        try:
            for fragments in stripes_of(upload.source, encoder):
                for file in files:
                    file.write(fragments[file.share.fragment])
            if encoder.manifest.length != put.row.size:
                raise ValueError("the file changed its size while it was being stored")
        except Exception as error:
            upload.error = error
            return [groups.Delete(put.row.id), groups.Written(put)]
        upload.manifest, missed = encoder.manifest, [file.share for file in files if file.failed]
        return [*self._absent(missed), groups.Written(put, missed)]

    def _repair(self, repair):
        codec, manifest = codec_for(repair), self._find("id", repair.row.id)[1]
        lacking = [target for target in repair.targets if not self._copy(repair, target)]
        sinks = {share.fragment: FragmentFile(self, repair, share) for share in lacking}
        try:
            if sinks:
                erasure.rebuild_stream(codec, self._files(repair), sinks, manifest=manifest)
            lacking = [file.share for file in sinks.values() if file.failed]
        except erasure.ErasureError as error:
            self._log(f"object {repair.row.id} cannot be repaired: {error}")
        self._mended += len(repair.targets) - len(lacking)
        return [*self._absent(lacking), groups.Repaired(repair, lacking)]

    def _copy(self, repair, target):
        if source := repair.copy_source(target):
            original, copy = FragmentFile(self, repair, source), FragmentFile(self, repair, target)
            shutil.copyfileobj(original, copy)
        return source and not (original.failed or copy.failed)
