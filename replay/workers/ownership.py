"""An experiment has one owner at a time, or two commands would both make its next run, and both fire its tools.

The latest note says who it is. A claim ends when its experiment does, when it is given up, or with its process.
"""

import os

from replay.engine.provenance import now
from replay_store import processes
from replay_store.errors import ReplayError
from replay_store.records import Note
from replay_store.store import Store

_NOTE = "owner"

_held: set[tuple[str, int]] = set()
"""This process's own claims, which end even if the store can take no note of that."""


def claim(store: Store, experiment: int, kind: str) -> None:
    """Inside a transaction. Raises ReplayError if it has an owner."""
    me, ends = processes.identify(os.getpid()), store.count_ends(experiment)
    latest = store.latest_note(_NOTE, str(experiment))
    body = store.plain(latest.body) if latest else {}
    owner = body.get("process") if body.get("ends") == ends else None
    if (str(store.path), experiment) in _held if owner == me else processes.is_alive(owner):
        raise ReplayError(
            f"That {kind} is still going on, in process {processes.number_of(owner)}. Wait for it, or stop it."
        )
    _note(store, experiment, process=me, ends=ends)
    _held.add((str(store.path), experiment))


def release(store: Store, experiment: int, *, ended: bool) -> None:
    _held.discard((str(store.path), experiment))
    if not ended:
        _note(store, experiment)


def _note(store: Store, experiment: int, **body: object) -> None:
    store.append(Note(kind=_NOTE, key=str(experiment), body=store.keep(body), created_at=now()))
