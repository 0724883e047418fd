"""The lock file through which a store's writers take turns.

SQLite before 3.51.3 can corrupt a WAL database when two connections write or checkpoint at once.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

POLL = 0.002
"""Seconds between the tries of a writer that will not wait for ever."""


class WriteLock:
    """For one thread at a time."""

    def __init__(self, store: Path) -> None:
        self.path = Path(f"{store}.lock")
        self.descriptor: int | None = None

    def acquire(self, patience: float | None) -> int:
        """Gives the descriptor to unlock. Raises BlockingIOError after `patience` seconds."""
        if self.descriptor is None:
            self.descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        if patience is None:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
            return self.descriptor
        deadline = None
        while True:
            try:
                fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return self.descriptor
            except BlockingIOError:
                deadline = deadline or time.monotonic() + patience
                if time.monotonic() >= deadline:
                    raise
                time.sleep(POLL)

    @contextmanager
    def held(self, patience: float | None) -> Iterator[None]:
        descriptor = self.acquire(patience)
        try:
            yield
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    def is_in_place(self) -> bool:
        """Raises OSError if its file is gone."""
        return self.descriptor is None or os.path.samestat(os.fstat(self.descriptor), self.path.stat())

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None
