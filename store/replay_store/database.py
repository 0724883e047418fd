"""The SQLite file: creating and recognising it, and writing to it from many threads and processes.

Writers take turns through a lock file, because SQLite before 3.51.3 can corrupt a WAL database when
two connections write or checkpoint at once. In WAL mode with `synchronous = NORMAL`, a commit
survives the death of the process; a power cut may lose the last ones, but leaves the file whole.
"""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from replay_store.errors import DamagedStore, InputError, NotFound, ReplayError, StoreError

FORMAT = 2
_READ_AS_IT_IS = 1
"""The oldest format that needs no migration to be read."""
APPLICATION_ID = int.from_bytes(b"RPLY")
DEFAULT_PATH = Path("recordings/replay.db")

OpenMode = Literal["read", "write", "create"]
StorePath = str | os.PathLike[str] | None


def locate(path: StorePath) -> Path:
    """The given path, else REPLAY_STORE, else the default."""
    return Path(path or os.environ.get("REPLAY_STORE") or DEFAULT_PATH).expanduser().resolve()


class Database:
    def __init__(self, path: Path, mode: OpenMode) -> None:
        self.path = path
        self._guard = threading.RLock()
        self._lock_file: int | None = None
        self._in_transaction = False
        if path.is_dir():
            raise InputError(f"{path} is a folder, not a store. Name a file, such as {path / 'replay.db'}.")
        if mode != "create" and not path.exists():
            raise NotFound(f"There is no store at {path}. Name one with --store, or make one with `replay record`.")
        try:
            if not path.exists():
                _create_private(path)
            frozen = mode == "read" and not os.access(path.parent, os.W_OK) and not _has_wal(path)
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?{'immutable=1' if frozen else 'mode=rw'}",
                uri=True,
                timeout=60,
                isolation_level=None,
                check_same_thread=False,
            )
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from None
        try:
            self._prepare(mode)
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.Error | OSError):
                raise self._explain(error) from None
            raise

    def _prepare(self, mode: OpenMode) -> None:
        if self._format(mode) < (_READ_AS_IT_IS if mode == "read" else FORMAT):
            from replay_store.schema import migrate

            with self._turn():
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
        if code.startswith("SQLITE_CORRUPT"):
            return DamagedStore(f"The store {self.path} is damaged ({error}). Restore it from a copy.", store=self.path)
        return StoreError(
            f"Could not use the store {self.path}: {error}. If the disk is full, free some space; otherwise "
            "check that the file and its folder can be written. What was recorded before is kept.",
            store=self.path,
        )

    def _acquire(self) -> int:
        if self._lock_file is None:
            self._lock_file = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._lock_file, fcntl.LOCK_EX)
        return self._lock_file

    @contextmanager
    def _turn(self) -> Iterator[None]:
        lock = self._acquire()
        try:
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)

    def insert(self, sql: str, row: Sequence[Any]) -> int:
        """Run one INSERT and commit it, unless inside `transaction`. Gives the row's id."""
        with self._guard:
            try:
                if self._in_transaction:
                    return self._connection.execute(sql, row).lastrowid or 0
                lock = self._acquire()  # Not `_turn`: this runs twice for each step.
                try:
                    return self._connection.execute(sql, row).lastrowid or 0
                finally:
                    fcntl.flock(lock, fcntl.LOCK_UN)
            except (sqlite3.Error, OSError) as error:
                raise self._explain(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all that is inserted inside the block, or none of it. Other writers wait."""
        with self._guard:
            if self._in_transaction:
                yield
                return
            try:
                lock = self._acquire()
            except OSError as error:
                raise self._explain(error) from None
            try:
                self.rows("BEGIN IMMEDIATE")
                self._in_transaction = True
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

    def close(self) -> None:
        """The last connection to close moves the WAL into the file and removes it."""
        with self._guard:
            if self._lock_file is None:
                self._connection.close()
                return
            with self._turn():
                self._connection.close()
            os.close(self._lock_file)
            self._lock_file = None


def _has_wal(path: Path) -> bool:
    return Path(f"{path}-wal").exists()


def _create_private(path: Path) -> None:
    own_folder = not path.parent.exists() or path.parent.name == DEFAULT_PATH.parent.name
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        return  # Another process was first.
    if own_folder or any((folder / ".git").exists() for folder in path.parents):
        with suppress(OSError), open(path.parent / ".gitignore", "a+b") as ignored:
            name = "".join(f"\\{c}" if c in "*?[\\" else c for c in path.name)
            lines = os.fsencode(f"/{name}\n/{name}-wal\n/{name}-shm\n/{name}.lock\n")
            ignored.seek(0)
            before = ignored.read()
            if lines not in before:
                ignored.write(lines if before[-1:] in (b"", b"\n") else b"\n" + lines)
