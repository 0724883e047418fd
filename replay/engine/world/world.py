"""The resources of one run, and the state that each is in."""

import json
import os
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from replay.engine.context import current
from replay.engine.provenance import now
from replay.engine.world import guard, sharing
from replay.engine.world.resource import MAX_CHANGES, PRIVATE_PATHS, Copy, Located, Resource, declared
from replay.engine.world.states import States
from replay_store.codec import places
from replay_store.codec.exceptions import summary
from replay_store.errors import InputError, ReplayError, StoreError
from replay_store.records import Change, Note, StopKind, Touch

if TYPE_CHECKING:
    from replay.engine.session import Session

NOTE = "world"
"""The kind of the notes that hold each resource's state at the `start` of a run and, if it was used while the
program was imported, at `import`. In place of a state, a note may have the `problem` with reading it."""


@dataclass(eq=False)
class Held:
    identity: Hashable
    key: str
    copy: Copy
    location: Path | None
    """Of the private copy."""
    state: str = ""
    made: bool = False
    """Until it is, only `state` moves on."""
    lost: bool = False
    shared: sharing.Shared | None = None


class World:
    """With a `folder`, the run works on private copies there. Without, on the real things."""

    def __init__(self, session: "Session", folder: Path | None = None, shared: Path | None = None) -> None:
        self.session = session
        self.folder = folder
        self.started = self._under_way = False
        store = session.journal.store_if_any
        self.states = States(store, session.journal.attempt)
        self.store_files = tuple(f"{store.path}{ending}" for ending in ("", "-wal", "-shm", ".lock")) if store else ()
        self._shared = shared or folder
        self._held: dict[Hashable, Held] = {}
        self._guard = threading.RLock()
        parent = session.plan.parent
        notes = store.notes(NOTE, run=parent) if store and parent else []
        self._recorded = {(note.key, body["at"]): body for note in notes if store and (body := store.plain(note.body))}

    def all(self) -> list[Held]:
        return [held for held in list(self._held.values()) if not held.lost]

    def named(self, key: str) -> Held | None:
        return next((held for held in self.all() if held.key == key), None)

    def covers(self, path: str) -> bool:
        """Whether a file lies among the private copies, or what they are made from."""
        return self.folder is not None and path.startswith((f"{self.folder}{os.sep}", f"{self._shared}{os.sep}"))

    # Joining

    def start(self) -> None:
        """The system is about to be called. Every resource joins now, since a swap may lead to any."""
        with self._guard:
            self.started = True
            for held in self.all():
                self._begin(held)
            for resource in list(declared.values()):
                self.hold(resource)
            self._under_way = True

    def hold(self, resource: Resource) -> Held:
        with self._guard:
            if resource._identity not in self._held:
                copy = resource._copy(self)
                twins = sum(held.copy.key == copy.key for held in self._held.values())
                namesakes = sum(held.copy.name == copy.name for held in self._held.values())
                file = f"{namesakes + 1}-" * bool(namesakes) + copy.name.replace("/", "_").lstrip(".")
                key = f"{copy.key} #{twins + 1}" if twins else copy.key
                held = Held(resource._identity, key, copy, self.folder and self.folder / (file or "resource"))
                if self.folder is None and copy.is_shareable and (store := self.session.journal.store_if_any):
                    held.shared = sharing.hold(store, held.identity, copy)
                    held.copy = held.shared.copy
                self._begin(held)
                self._held[held.identity] = held
                if isinstance(held.identity, Path):
                    if self.folder is not None:
                        guard.install()
                    paths = [str(path) for path in (held.identity, held.location) if path]
                    places.register(key, paths, lambda: str(self.reach(resource) or held.identity))
            return self._held[resource._identity]

    def _begin(self, held: Held) -> None:
        moment = "start" if self.started else "import"
        recorded = self._recorded.get((held.key, moment)) or self._recorded.get((held.key, "start"))
        # One that the run itself makes is made again, perhaps from a substitute.
        own = self._under_way and not held.copy.on_disk and held.copy.resource not in declared.values()
        with self._failing(held, at_start=True):
            self._refuse_overlap(held)
            if recorded is None or own:
                if self.session.plan.parent is not None and not own:
                    self.session.warn(f"The recording has no state of {held.copy.name}, so a copy of today's is used.")
                if not held.state and held.key in self.session.plan.today:
                    self.put(held, self.session.plan.today[held.key])
                elif not held.state or held.made:
                    self._scan(held)
                if held.location is not None and not held.copy.on_disk:
                    self.make(held)
            elif "problem" in recorded:
                raise InputError(f"The state of {held.copy.name} was not recorded. {recorded['problem']}")
            else:
                self.put(held, recorded["state"])
            if not self.has_noted(held.key):
                self._note(held.key, moment, state=held.state)

    def _refuse_overlap(self, held: Held) -> None:
        for other in self.all():
            for outer, inner in ((held, other), (other, held)):
                if outer is not inner and isinstance(inner.identity, Path) and outer.copy.covers(inner.identity):
                    raise InputError(
                        f"{inner.copy.name} lies inside {outer.copy.name}, so a run would have two copies of it. "
                        f"Declare only {outer.copy.name}, or give that ignore=[{inner.identity.name + '*'!r}]."
                    )

    def has_noted(self, key: str) -> bool:
        """Whether an earlier turn of an application's conversation has recorded its start."""
        journal = self.session.journal
        return journal.turn > 1 and any(note.key == key for note in journal.store.notes(NOTE, run=journal.run))

    def recorded_state(self, key: str) -> str | None:
        """For state that is no resource, and of which only the start is kept. So is `note_start`."""
        state: str | None = self._recorded.get((key, "start"), {}).get("state")
        return state

    def note_start(self, key: str, state: str) -> None:
        self._note(key, "start", state=state)

    def _note(self, key: str, moment: str, **body: str) -> None:
        journal = self.session.journal
        journal.attempt(
            lambda: journal.store.append(
                Note(
                    kind=NOTE,
                    key=key,
                    run=journal.run,
                    body=journal.store.keep({"at": moment} | body),
                    created_at=now(),
                )
            )
        )

    @contextmanager
    def _failing(self, held: Held, *, at_start: bool = False) -> Iterator[None]:
        """An application goes on without the resource being recorded. A run that a command started does not."""
        try:
            yield
        except Exception as error:
            reason = (
                str(error)
                if isinstance(error, ReplayError)
                else f"The resource {held.copy.name} failed: {summary(error)}"
            )
            if self.folder is None:
                held.lost = True
                self.session.warn(f"This run cannot be replayed. {reason}")
                self._note(held.key, "start", problem=reason)
                return
            frame = current()
            kind: StopKind = (
                "store"
                if isinstance(error, StoreError)
                else "input"
                if at_start or self.session.plan.strict
                else "blocked"
            )
            raise self.session.stop(kind, reason, frame.step if frame else None) from None

    # Reading and restoring

    def reach(self, resource: Resource) -> Path | None:
        """The program is about to use a resource. Gives where its private copy is, if it has one."""
        if self.session.closed and self.folder is None:
            return None
        if not self.started and not isinstance(resource, Located):
            return None
        held = self._held.get(resource._identity) or self.hold(resource)
        if not held.made:
            self.make(held)
        frame = current()
        if frame is not None and frame.step is not None and not self.session.closed:
            frame.step.footprint.touch(held)
        return held.location

    def make(self, held: Held) -> None:
        with self._guard, self._failing(held):
            if not held.made and held.location is not None:
                self._restore(held)
                if held.copy.on_disk:
                    paths = {str(h.identity): str(h.location) for h in [*self.all(), held] if h.made and h.copy.on_disk}
                    os.environ[PRIVATE_PATHS] = json.dumps(paths)

    def _restore(self, held: Held) -> None:
        assert held.location is not None and self._shared is not None
        held.copy.restore(held.state, self.states, held.location, self._shared)
        held.made = True

    def _scan(self, held: Held) -> None:
        if held.shared is None:
            held.state = self._state_of(held.copy, held.state)
        elif self.session.journal.writing:
            with held.shared.turn:
                before, held.shared.state = held.shared.state, ""  # Until what it sees now is in the store.
                held.state = self._state_of(held.copy, before)
                held.shared.state = held.state if self.session.journal.writing else ""

    def _state_of(self, copy: Copy, before: str) -> str:
        if not before:
            copy.forget()
        scan = copy.scan()
        return before if scan is None else self.states.keep(scan, self.states.manifest(before) if before else {})

    def look(self, held: Held) -> str:
        """Its state now. It is read again each time, as any code may have changed it."""
        with self._guard, self._failing(held):
            if (held.made or held.location is None) and not held.lost:
                self._scan(held)
        return held.state

    def put(self, held: Held, state: str) -> None:
        with self._guard, self._failing(held, at_start=not held.state):
            if not (held.made and self.look(held) == state):
                held.state = state
                if held.made or not held.copy.on_disk:
                    self._restore(held)

    def touch_of(self, held: Held, before: str) -> Touch:
        """What has become of a resource since it was in that state."""
        after = self.look(held)
        if after == before or held.lost:
            return Touch(held.copy.name, before)
        with self._guard, held.shared.turn if held.shared else nullcontext():
            changes = held.copy.changes(self.states.manifest(before), self.states.manifest(after), self.states)
        if len(changes) > MAX_CHANGES:
            changes[MAX_CHANGES:] = [Change("and more")]
        return Touch(held.copy.name, before, after, tuple(changes))

    def keep(self) -> None:
        """Leave the copies fit to be looked at."""
        for held in self.all():
            self.make(held)
            if held.location is not None:
                held.copy.leave(held.location)

    def close(self) -> None:
        for held in self._held.values():
            try:
                if held.shared is None:
                    held.copy.close()
            except Exception as error:
                self.session.warn(f"Cleaning up after {held.copy.name} failed: {summary(error)}")
