"""A SQLite database, as a resource.

Its state is its image, page for page, in chunks. So a restored write is exact, with the ids that it made.
"""

import os
import re
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from replay.capture.resources import rows
from replay.engine.world.resource import Copy, OnDisk
from replay.engine.world.states import MAX_BYTES, Manifest, Scan, States
from replay.engine.world.world import World
from replay_store.codec import secrets
from replay_store.errors import InputError, StoreError
from replay_store.records import Change

CHUNK = 2**16
"""The largest page size, so that no page is split."""
LOCK_TIMEOUT = 5.0

_COUNTERS = (24, 40, 92, 96)
"""Where the header counts changes and names the library. They are zero in a state: no query sees them."""


class Sqlite(OnDisk):
    """A database file. Connect to `.path`, and commit before the tool returns."""

    __stored_as__ = "replay.world.databases:Sqlite"

    def _copy(self, world: World) -> Copy:
        return _SqliteCopy(self, world)


class _SqliteCopy(Copy):
    on_disk = is_shareable = True

    def __init__(self, database: Sqlite, world: World) -> None:
        super().__init__(database)
        self._file = database._real
        self._hands_off = world.folder is not None
        """Nothing about the real file may change, not even its companions."""
        self._image = b""
        self._manifest: Manifest = {}
        self._watcher: sqlite3.Connection | None = None
        self._version: object = None
        self._folder = world.folder
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._sides: dict[str, Manifest] = {}

    # Reading

    def scan(self) -> Scan | None:
        try:
            image = self._read_untouched() if self._hands_off else self._read_if_changed()
        except (sqlite3.Error, OSError) as error:
            fix = "End the transaction that holds it" if "locked" in str(error) else "Check the file"
            raise InputError(f"The resource {self.name} cannot be read: {error}. {fix}: {self._file}") from None
        if image is None:
            return None
        scan, old, view = Scan({}, {}), self._image, memoryview(image)
        for at in range(0, len(image), CHUNK):
            name = str(at // CHUNK)
            if at and name in self._manifest and at + CHUNK <= len(image) and old.startswith(view[at : at + CHUNK], at):
                scan.manifest[name] = self._manifest[name]
            else:
                chunk = image[at : at + CHUNK]
                scan.add(name, _hide(chunk if at else _with_counters(chunk, 0)))
        self._image, self._manifest = image, scan.manifest
        return scan

    def forget(self) -> None:
        self._image, self._manifest, self._version = b"", {}, None

    def _check_size(self) -> None:
        if self._file.stat().st_size > MAX_BYTES:
            raise InputError(
                f"The resource {self.name} is over the limit of {MAX_BYTES >> 30} GB. Use a smaller extract."
            )

    def _read_untouched(self) -> bytes:
        file = self._file
        if not file.is_file():
            raise InputError(
                f"The resource {self.name} is missing: there is no file {file}. Create it, or correct the path."
            )
        self._check_size()
        if Path(f"{file}-shm").exists() and Path(f"{file}-wal").exists():
            return _image_of(file, "mode=ro&readonly_shm=1")
        with file.open("rb") as opened:
            in_wal_mode = opened.read(19)[18:] == b"\2"
        if not in_wal_mode:
            return _image_of(file, "mode=ro")
        # Nobody has it open. Opening it would make companions, and closing it would checkpoint.
        with tempfile.TemporaryDirectory() as folder:
            for ending in ("", "-wal"):
                if Path(f"{file}{ending}").exists():
                    shutil.copyfile(f"{file}{ending}", f"{folder}/copy{ending}")
            return _image_of(Path(folder, "copy"), "mode=rw")

    def _read_if_changed(self) -> bytes | None:
        """Through SQLite, never `open`: closing a descriptor drops every lock that the process has on the file."""
        if not self._file.exists():
            self.close()
            return b""
        version = self._watch()
        if version == self._version:
            return None
        self._check_size()
        assert self._watcher is not None
        image, self._version = _serialize(self._watcher), version
        return image

    def _watch(self) -> object:
        """Something that changes with each commit."""
        inode = self._file.stat().st_ino
        if isinstance(self._version, tuple) and self._version[0] != inode:
            self.close()
        self._watcher = self._watcher or _connect(self._file, "mode=rw")
        return inode, self._watcher.execute("PRAGMA data_version").fetchone()[0]

    def has_unsaved_changes(self) -> bool:
        try:
            with closing(sqlite3.connect(f"{self._file.as_uri()}?mode=rw", uri=True, timeout=0.05)) as probe:
                probe.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
        return False

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close()
        self._watcher = self._version = None
        self._drop_sides()

    # Restoring

    def restore(self, state: str, states: States, location: Path, shared: Path) -> None:
        wanted = states.manifest(state)
        if list(map(str, range(len(wanted)))) != sorted(wanted, key=lambda name: (len(name), name)):
            raise StoreError(f"The stored state of {self.name} is damaged. Restore the store from a copy.")
        self.close()
        if self._file != location:
            self._file, self._hands_off = location, False
            self._start_from_shared(state, states, shared)
        if Path(f"{location}-wal").exists():
            self._restore_through_sqlite(wanted, states)
        else:
            _patch(location, self._manifest, wanted, states)
        self._manifest, self._image = wanted, b""
        try:
            self._version = self._watch()
        except sqlite3.Error as error:
            raise StoreError(f"The stored state of {self.name} is no database ({error}).") from None

    def _start_from_shared(self, state: str, states: States, shared: Path) -> None:
        """The first run of a command unpacks the database. The others copy that, and patch what differs."""
        prefix = f"{self.key.encode().hex()[:100]}-"
        base = next(shared.glob(f"{prefix}*"), None)
        try:
            self._manifest = {} if base is None else states.manifest(base.name.removeprefix(prefix))
        except StoreError:  # Unpacked by a job that stored nothing.
            base = None
        if base is None:
            base, draft, self._manifest = (
                shared / f"{prefix}{state}",
                shared / f"draft-{os.getpid()}",
                states.manifest(state),
            )
            _patch(draft, {}, self._manifest, states)
            os.replace(draft, base)
        shutil.copyfile(base, self._file)

    def _restore_through_sqlite(self, wanted: Manifest, states: States) -> None:
        """The program holds it open in WAL mode, where the file alone is not the database."""
        with tempfile.TemporaryDirectory(dir=self._file.parent) as folder:
            _patch(Path(folder, "state"), {}, wanted, states)
            with (
                closing(_connect(Path(folder, "state"), "immutable=1")) as source,
                closing(_connect(self._file, "mode=rw")) as target,
            ):
                source.backup(target, progress=self._refuse_to_wait)

    def _refuse_to_wait(self, status: int, _remaining: int, _total: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise InputError(
                f"The resource {self.name} is locked by a transaction that the program left open. Commit it."
            )

    # Counting rows

    def changes(self, before: Manifest, after: Manifest, states: States) -> list[Change]:
        try:
            return rows.changed(self._side("old", before, states), self._side("new", after, states))
        except OSError:  # A full disk costs only the counts.
            self._drop_sides()
            return []

    def _side(self, name: str, wanted: Manifest, states: States) -> Path:
        """A file that holds a state, for SQLite to compare. It is kept, so the next write patches only what differs."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="replay-rows-", dir=self._folder)
        file = Path(self._scratch.name, name)
        if name not in self._sides:
            file.write_bytes(self._image)
            self._sides[name] = self._manifest if self._image else {}
        _patch(file, self._sides[name], wanted, states)
        self._sides[name] = wanted
        return file

    def _drop_sides(self) -> None:
        if self._scratch is not None:
            self._scratch.cleanup()
        self._scratch, self._sides = None, {}


def _connect(file: Path, options: str) -> sqlite3.Connection:
    uri = f"{file.as_uri()}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False)


def _serialize(connection: sqlite3.Connection) -> bytes:
    connection.execute("BEGIN")
    try:
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()  # Takes the read lock.
        return connection.serialize() if connection.execute("PRAGMA page_count").fetchone()[0] else b""
    finally:
        connection.rollback()


def _image_of(file: Path, options: str) -> bytes:
    with closing(_connect(file, options)) as connection:
        return _serialize(connection)


def _with_counters(first: bytes, value: int) -> bytes:
    header = bytearray(first)
    for at in _COUNTERS:
        header[at : at + 4] = value.to_bytes(4)
    return bytes(header)


def _patch(file: Path, have: Manifest, wanted: Manifest, states: States) -> None:
    """Write the chunks that differ. New counters make any open connection drop what it has cached."""
    descriptor = os.open(file, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        header = os.pread(descriptor, 100, 0)
        counter = (max(int.from_bytes(header[at : at + 4]) for at in _COUNTERS[:2]) + 1) % 2**31
        last, size = str(len(wanted) - 1), 0
        for name, entry in wanted.items():
            if have.get(name) != entry or name in ("0", last):
                chunk = _reveal(states.part(entry))
                os.pwrite(descriptor, _with_counters(chunk, counter) if name == "0" else chunk, int(name) * CHUNK)
                size = max(size, int(name) * CHUNK + len(chunk))
        os.ftruncate(descriptor, size)
    finally:
        os.close(descriptor)


# In a page, a secret must come back at its own length.


def _hide(chunk: bytes) -> bytes:
    for value, name in sorted(secrets.current().names.items(), key=lambda each: -len(each[0])):
        chunk = chunk.replace(value.encode(), f"\0<secret {name} {len(value.encode())}>\0".encode())
    return chunk


def _reveal(chunk: bytes) -> bytes:
    def value(mark: re.Match[bytes]) -> bytes:
        today = secrets.reveal_bytes(b"<secret:%s>" % mark[1])
        return today if len(today) == int(mark[2]) else b"*" * int(mark[2])

    return re.sub(rb"\0<secret ([^ ]+) (\d{1,5})>\0", value, chunk) if b"\0<secret " in chunk else chunk
