"""The store of a live application, which outlasts forks, a full disk, and the removal of the file."""

import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

from replay.engine.journal import Journal, report_loss, report_recovery
from replay.engine.world import sharing
from replay_store.errors import ReplayError, StoreError
from replay_store.store import Store

PATIENCE = 1.0
"""Seconds for which an application waits for another writer."""


class LiveStore:
    """Each run borrows the store that is at the path when it begins, and gives it back."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error: StoreError | None = None
        self.lost = 0
        self._failing = False
        self._left = False
        self._store: Store | None = None
        self.start_afresh()
        try:
            self._store = self._open()
        except StoreError as error:
            self.fail(error)

    def start_afresh(self) -> None:
        """As a forked process must: the store and the runs so far are its parent's."""
        self._guard = threading.RLock()
        self._store = None
        self._borrowed = Counter[Store]()
        self._unended: list[Journal] = []
        """Of runs whose end could not be written. They would read as running for as long as this process lives."""

    def _open(self) -> Store:
        store = Store(self.path, "create", patience=0 if self._failing else PATIENCE)
        store.database.wait_up_to(PATIENCE)
        return store

    def borrow(self) -> Store | None:
        """None if there is none to be had for now."""
        with self._guard:
            if (old := self._store) is not None and not old.database.is_in_place():
                self.fail(StoreError(f"The store {self.path} was removed or replaced.", store=self.path))
                self._store, self._unended = None, []
                self._close_if_idle(old)
            try:
                store = self._store = self._store or self._open()
            except ReplayError as error:
                self.fail(error if isinstance(error, StoreError) else StoreError(str(error), store=self.path))
                self.lost += 1
                return None
            self._end_the_unended()
            self._borrowed[store] += 1
            return store

    def give_back(self, store: Store, journal: Journal | None) -> None:
        """With no journal, the run could not be begun."""
        if store not in self._borrowed:
            return  # The run was begun before a fork, and is the parent's.
        with self._guard:
            if journal is None or journal.failure is not None:
                self.lost += 1
                self._unended += [journal] if journal and store is self._store else []
            elif self._failing and store is self._store:
                self._failing = False
                report_recovery(self.lost)
            self._borrowed[store] -= 1
            self._close_if_idle(store)

    def fail(self, error: StoreError) -> None:
        """Warns once, until a run has been recorded whole again."""
        if not self._failing:
            self._failing, self.error = True, error
            report_loss(error)

    def leave(self) -> None:
        """A run that outlives the block is still recorded to its end."""
        with self._guard:
            self._left = True
            if self._store is not None:
                self._close_if_idle(self._store)

    def _end_the_unended(self) -> None:
        while self._unended and self._unended[0].end_as_lost():
            del self._unended[0]

    def _close_if_idle(self, store: Store) -> None:
        if self._borrowed[store] or (store is self._store and not self._left):
            return
        if store is self._store:
            self._end_the_unended()
            self._store = None
        del self._borrowed[store]
        sharing.release(store)
        with suppress(StoreError):
            store.close()
