"""The SQLite file: creating and recognising it, and writing to it from many threads and processes.

Writers take turns through a lock file. In WAL mode with `synchronous = NORMAL`, a commit
survives the death of the process; a power cut may lose the last ones, but leaves the file whole.
"""

import fcntl
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from replay_store.errors import DamagedStore, InputError, NotFound, ReplayError, StoreError
from replay_store.write_lock import WriteLock

FORMAT = 2
_READ_AS_IT_IS = 1
"""The oldest format that needs no migration to be read."""
APPLICATION_ID = int.from_bytes(b"RPLY")
_LEAST_WAIT = 0.05
DEFAULT_PATH = Path("recordings/replay.db")

OpenMode = Literal["read", "write", "create"]
StorePath = str | os.PathLike[str] | None


def locate(path: StorePath) -> Path:
    """The given path, else REPLAY_STORE, else the default."""
    return Path(path or os.environ.get("REPLAY_STORE") or DEFAULT_PATH).expanduser().resolve()


class Database:
    def __init__(self, path: Path, mode: OpenMode, patience: float | None = None) -> None:
        self.path = path
        self.patience = patience
        """Seconds to wait for another writer, if not for ever. Once they have run out, it does not wait again until
        it has had a turn."""
        self._kept_out, self._wait = False, patience
        self._guard = threading.RLock()
        self._lock = WriteLock(path)
        self._in_transaction = False
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a store. Name a file, such as {path / 'replay.db'}.")
        if mode != "create" and not path.exists():
            raise NotFound(f"There is no store at {path}. Name one with --store, or make one with `replay record`.")
        try:
            if not path.exists():
                _create_private(path, self._lock, patience)
            frozen = mode == "read" and not os.access(path.parent, os.W_OK) and not _has_wal(path)
            self._address = f"{path.as_uri()}?{'immutable=1' if frozen else 'mode=rw'}"
            self._file = path.stat()
            self._connect()
        except (sqlite3.Error, OSError) as error:
            self._lock.close()
            raise self._explain(error) from None
        try:
            self._prepare(mode)
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.Error | OSError | UnicodeDecodeError):
                raise self._explain(error) from None
            raise
        if mode != "read":
            _writers[id(self)] = self

    def _connect(self) -> None:
        """SQLite itself waits only for a program that does not use the lock file."""
        timeout = 60 if self.patience is None else max(self.patience, _LEAST_WAIT)
        self._connection = sqlite3.connect(
            self._address, uri=True, timeout=timeout, isolation_level=None, check_same_thread=False
        )

    def _prepare(self, mode: OpenMode) -> None:
        if self._format(mode) < (_READ_AS_IT_IS if mode == "read" else FORMAT):
            from replay_store.schema import migrate

            with self._lock.held(self.patience):
                self._connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                self._connection.execute("PRAGMA journal_mode = WAL")
                migrate(self._connection)
        self._connection.execute("PRAGMA synchronous = NORMAL")
        if mode == "read":
            self._connection.execute("PRAGMA query_only = ON")

    def _format(self, mode: OpenMode) -> int:
        owner, version, tables = self._connection.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if owner != APPLICATION_ID and (owner or tables or mode != "create" or self._is_stray_byte()):
            raise self._not_a_store()
        if version > FORMAT:
            raise InputError(
                f"{self.path} was written by a newer version of replay: its format is {version}, and this "
                f"version reads up to {FORMAT}. Upgrade replay. The file was not changed."
            )
        return int(version)

    def _is_stray_byte(self) -> bool:
        """SQLite takes a file of one byte for an empty database."""
        return self.path.stat().st_size == 1

    def _not_a_store(self) -> InputError:
        return InputError(f"{self.path} is not a replay store, and was not changed. Name one with --store.")

    def _explain(self, error: Exception) -> ReplayError:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_NOTADB":
            return self._not_a_store()
        if isinstance(error, BlockingIOError) or code.startswith("SQLITE_BUSY"):
            self._note_kept_out(True)
            return StoreError(
                f"Another program is holding the store {self.path}, such as a command that was suspended. Let it go "
                "on, or end it.",
                store=self.path,
            )
        if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damaged text.
            return DamagedStore(f"The schema of {self.path} is damaged. Restore it from a copy.", store=self.path)
        if code.startswith("SQLITE_CORRUPT"):
            return DamagedStore(f"The store {self.path} is damaged ({error}). Restore it from a copy.", store=self.path)
        return StoreError(
            f"Could not use the store {self.path}: {error}. If the disk is full, free some space; otherwise "
            "check that the file and its folder can be written. What was recorded before is kept.",
            store=self.path,
        )

    def wait_up_to(self, patience: float) -> None:
        self.patience = patience
        self._note_kept_out(False)

    def _note_kept_out(self, kept_out: bool) -> None:
        if self.patience is not None and id(self) in _writers:
            self._kept_out, self._wait = kept_out, 0 if kept_out else self.patience
            with suppress(sqlite3.Error):
                self._connection.execute(f"PRAGMA busy_timeout = {int(self._wait * 1000)}")

    def insert(self, sql: str, row: Sequence[Any]) -> int:
        """Run one INSERT and commit it, unless inside `transaction`. Gives the row's id."""
        with self._guard:
            try:
                if self._in_transaction:
                    return self._connection.execute(sql, row).lastrowid or 0
                lock = self._lock.acquire(self._wait)  # Not `held`: this runs twice for each step.
                try:
                    number = self._connection.execute(sql, row).lastrowid or 0
                finally:
                    fcntl.flock(lock, fcntl.LOCK_UN)
                if self._kept_out:
                    self._note_kept_out(False)
                return number
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from None

    def expect_long_writes(self) -> None:
        """Each turn writes to the same pages of the indexes. They are kept in memory, and moved out of the log less."""
        self.rows("PRAGMA cache_size = -32000")
        self.rows("PRAGMA wal_autocheckpoint = 4000")

    def holds_the_lock(self) -> bool:
        """Whether this thread is inside `transaction`."""
        with self._guard:
            return self._in_transaction

    def insert_all(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Inside `transaction`."""
        with self._guard:
            try:
                self._connection.executemany(sql, rows)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all that is inserted inside the block, or none of it. Other writers wait."""
        with self._guard:
            if self._in_transaction:
                yield
                return
            try:
                lock = self._lock.acquire(self._wait)
            except OSError as error:
                raise self._explain(error) from None
            try:
                self.rows("BEGIN IMMEDIATE")
                self._in_transaction = True
                if self._kept_out:
                    self._note_kept_out(False)
                yield
                self.rows("COMMIT")
            finally:
                self._in_transaction = False
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                fcntl.flock(lock, fcntl.LOCK_UN)

    def read_text_with(self, decode: Callable[[bytes], str]) -> None:
        self._connection.text_factory = decode

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._guard:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def is_in_place(self) -> bool:
        """Whether its path still leads to the file that it has open."""
        try:
            return os.path.samestat(self._file, self.path.stat()) and self._lock.is_in_place()
        except OSError:
            return False

    def close(self) -> None:
        with self._guard:
            self._disconnect()
            self._lock.close()
            _writers.pop(id(self), None)

    def _disconnect(self) -> None:
        """The last connection to close moves the WAL into the file and removes it. One that is kept out is not last."""
        if self._lock.descriptor is not None:
            with suppress(BlockingIOError), self._lock.held(self._wait):
                self._connection.close()
        self._connection.close()

    # Forks

    def _before_fork(self) -> bool:
        """SQLite would take the parent's locks for the child's own, even on a new connection. So an application's
        is closed for the moment. Gives whether it was."""
        self._guard.acquire()
        if closing := not self._in_transaction and self.is_in_place():
            self._disconnect()
        return closing

    def _after_fork(self, *, reconnect: bool) -> None:
        try:
            if reconnect:
                with suppress(sqlite3.Error):  # Its next write then fails, and says so.
                    self._connect()
                    self._connection.execute("PRAGMA synchronous = NORMAL")
        finally:
            self._guard.release()


_writers = weakref.WeakValueDictionary[int, Database]()
_forking = threading.local()


def _open_writers() -> list[Database]:
    return [each for reference in _writers.valuerefs() if (each := reference()) is not None]


def _before_fork() -> None:
    _forking.held = [(each, each._before_fork()) for each in _open_writers() if each.patience is not None]


def _after_fork(*, in_child: bool) -> None:
    for database, was_closed in vars(_forking).pop("held", ()):
        database._after_fork(reconnect=was_closed and not in_child)
    for database in _open_writers() if in_child else ():
        database._lock.close()  # Or a parent that is killed in its turn would leave the store locked.


os.register_at_fork(
    before=_before_fork,
    after_in_parent=lambda: _after_fork(in_child=False),
    after_in_child=lambda: _after_fork(in_child=True),
)


def _has_wal(path: Path) -> bool:
    return Path(f"{path}-wal").exists()


def _create_private(path: Path, lock: WriteLock, patience: float | None) -> None:
    own_folder = not path.parent.exists() or path.parent.name == DEFAULT_PATH.parent.name
    path.parent.mkdir(parents=True, exist_ok=True)
    with lock.held(patience):
        if path.exists():
            return  # Another process was first.
        for ending in ("-wal", "-shm"):  # Of a store that was removed while it was open.
            Path(f"{path}{ending}").unlink(missing_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    if own_folder or any((folder / ".git").exists() for folder in path.parents):
        with suppress(OSError), open(path.parent / ".gitignore", "a+b") as ignored:
            name = "".join(f"\\{c}" if c in "*?[\\" else c for c in path.name)
            lines = os.fsencode(f"/{name}\n/{name}-wal\n/{name}-shm\n/{name}.lock\n")
            ignored.seek(0)
            before = ignored.read()
            if lines not in before:
                ignored.write(lines if before[-1:] in (b"", b"\n") else b"\n" + lines)
