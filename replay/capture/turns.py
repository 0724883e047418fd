"""Joins an application's calls into conversations. The store says whose turn it is, so any worker can take the next."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from replay.engine.calls.styles import loop_is_running
from replay.engine.journal import Journal
from replay.engine.provenance import now
from replay_store import processes
from replay_store.codec.encode import encode
from replay_store.errors import StoreError
from replay_store.records import Note, Run, RunEnd
from replay_store.store import Store

NOTE = "turn"
"""The kind of the notes that open and close each turn. An opening names its process, and a closing gives the grade."""
_PATIENCE = 0.5
"""Seconds. A client may send its next message as soon as it has a stream's last item, before that turn is closed."""
_GAP = "missing turn"


def key_of(system: str, conversation: object) -> str:
    return encode([system, conversation]).digest


def has_gap(store: Store, run: Run) -> bool:
    return store.latest_note(_GAP, key_of(run.system, run.task)) is not None


def note_gaps(store: Store, keys: set[str]) -> None:
    """Of conversations that lack a turn. Those that cannot be noted now stay in `keys`."""
    with suppress(StoreError):
        for key in list(keys):
            store.append(Note(kind=_GAP, key=key, body=store.keep(None), created_at=now()))
            keys.discard(key)


class _Overlap(Exception):
    """The conversation's previous turn is still going on."""


def next_turn(
    store: Store, run: Run, conversation: str, on_failure: Callable[[StoreError], None]
) -> "TurnJournal | None":
    """`run` is how the conversation would begin. None if its previous turn is still going on."""
    run = replace(run, task=conversation, setup=replace(run.setup, open_ended=True))
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return TurnJournal(store, run, on_failure)
        except _Overlap as overlap:
            in_this_loop = overlap.args[0] == processes.identify(os.getpid()) and loop_is_running()
            if in_this_loop or time.monotonic() > deadline:
                return None
            time.sleep(0.01)


class TurnJournal(Journal):
    """Adds one turn to a conversation's run, which it begins if there is none."""

    def __init__(self, store: Store, run: Run, on_failure: Callable[[StoreError], None]) -> None:
        self._key = key_of(run.system, run.task)
        with store.transaction():
            latest = store.latest_note(NOTE, self._key)
            if latest and processes.is_alive(owner := store.plain(latest.body).get("process")):
                raise _Overlap(owner)
            number = latest.run if latest and latest.run else store.append(run)
            super().__init__(store, number, on_failure)
            self._note(number, process=processes.identify(os.getpid()))
            self._before = store.run(number).end
            self.turn = len(store.turns(number)) + 1
            self.go_on_after(*store.last_numbers(number))

    def _note(self, run: int, **body: object) -> None:
        self.store.append(Note(kind=NOTE, key=self._key, run=run, body=self.store.keep(body), created_at=now()))

    def _write_end(self, end: RunEnd) -> None:
        """A turn that was cut short is left out of replays, and so leaves the run's end as it was."""
        with self.store.transaction():
            if self._before is None:
                self.store.append(end)
            elif self.failure is not None or end.status != "interrupted":
                self.store.move_end(_joined(self._before, end))
            self._note(end.run, status=end.status, passed=end.passed, metrics=end.details.metrics)


def _joined(before: RunEnd, end: RunEnd) -> RunEnd:
    """What is known of the whole run is gathered over its turns."""
    old, new = before.details, end.details
    gathered = replace(
        new,
        began=old.began or new.began,
        used=old.used | new.used,
        first_used=new.first_used | old.first_used,
        marks=tuple(sorted({*old.marks, *new.marks})),
        warnings=tuple(dict.fromkeys([*old.warnings, *new.warnings])),
    )
    return replace(end, details=gathered)
