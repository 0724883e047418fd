"""Writes one run to the store, numbering its steps and events."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from replay.engine.provenance import now
from replay_store.codec.encode import Encoded
from replay_store.codec.scrubber import scrub_json
from replay_store.errors import StoreError
from replay_store.records import Ref, RunEnd, Step, StepEnd
from replay_store.store import Store
from replay_store.trees import events


def report_loss(error: StoreError) -> None:
    import logging

    logging.getLogger("replay").warning("The recording stopped; the program goes on. %s", error)


def report_recovery(lost: int) -> None:
    import logging

    logging.getLogger("replay").warning("The recording goes on. Runs that were not recorded whole so far: %d.", lost)


class Journal:
    """With no run, it numbers steps and writes nothing. After a failure, it writes no more steps."""

    turn = 1
    """In an application's conversation, the number of the one that it writes."""

    def __init__(
        self,
        store: Store | None = None,
        run: int | None = None,
        on_failure: Callable[[StoreError], None] = report_loss,
    ) -> None:
        self.store_if_any = store
        self.run = run
        self.on_failure = on_failure
        self.failure: StoreError | None = None
        self._unended: int | None = None
        self._steps = itertools.count(1)
        self.events = 0
        """How many starts and ends there have been."""
        self._guard = threading.RLock()
        _journals.add(self)

    def _disown(self) -> None:
        self.run, self._unended, self._guard = None, None, threading.RLock()

    def go_on_after(self, step: int, event: int) -> None:
        """For a run that has these already."""
        self._steps, self.events = itertools.count(step + 1), event

    @property
    def store(self) -> Store:
        assert self.store_if_any is not None
        return self.store_if_any

    @property
    def writing(self) -> bool:
        return self.run is not None and self.failure is None

    def put(self, value: Encoded) -> Ref:
        if self.writing:
            try:
                return self.store.put(value)
            except StoreError as error:
                self._fail(error)
        elif self.store_if_any is not None:
            scrub_json(value.text)  # A verify meets the keys that a recording would, and so can put them back.
        return "null"

    def attempt(self, write: Callable[[], object]) -> bool:
        """Carry out any other write, if this journal writes. Gives whether it was done."""
        if not self.writing:
            return False
        try:
            write()
        except StoreError as error:
            self._fail(error)
        return self.failure is None

    def start(self, step: Step) -> int:
        """Commit a step's start as of now, and give its number."""
        with self._guard:
            number = next(self._steps)
            self._append(replace(step, run=self.run or 0, step=number, event=self._next_event(), started_at=now()))
            return number

    def end(self, number: int, end: StepEnd) -> None:
        with self._guard:
            self._append(replace(end, run=self.run or 0, step=number, event=self._next_event(), ended_at=now()))

    def _next_event(self) -> int:
        self.events += 1
        return self.events

    def copy_inside(self, number: int, inner: Sequence[Step]) -> None:
        """Write the steps that were inside a step of another run, inside step `number` of this one."""
        numbers: dict[int | None, int] = {}
        for starts, step in events(inner):
            if starts:
                numbers[step.step] = self.start(replace(step, parent=numbers.get(step.parent, number)))
            elif step.end is not None:
                self.end(numbers[step.step], step.end)

    def end_run(self, end: RunEnd) -> None:
        """A run that lost a write is never shown as complete."""
        if self.run is None:
            return
        with self._guard:
            try:
                self.attempt(lambda: self._write_end(replace(end, run=self.run or 0)))
            finally:
                self._unended, self.run = None if self.failure is None else self.run, None
                self.end_as_lost()

    def end_as_lost(self) -> bool:
        """False if the run is owed an end that the store still cannot take."""
        if (run := self._unended) is not None:
            with suppress(StoreError):
                self._write_end(RunEnd(run=run, status="interrupted", error=str(self.failure), ended_at=now()))
                self._unended = None
        return self._unended is None

    def _write_end(self, end: RunEnd) -> None:
        self.store.append(end)

    def _append(self, record: Step | StepEnd) -> None:
        if self.writing:
            try:
                self.store.append(record)
            except StoreError as error:
                self._fail(error)

    def _fail(self, error: StoreError) -> None:
        self.failure = error
        self.on_failure(error)


_journals = weakref.WeakSet[Journal]()


def _leave_runs_to_parent() -> None:
    """A forked child would end the steps that were open, with results of its own."""
    for journal in list(_journals):
        journal._disown()


os.register_at_fork(after_in_child=_leave_runs_to_parent)
