"""`doctor`: read every row and every value of a store, and name the runs that are damaged or hold a key."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import msgspec
from msgspec import Struct

from replay.display import Displayed
from replay.engine.world.states import digest_in
from replay.engine.world.world import NOTE as WORLD
from replay.wording import Suggestion, count, listing
from replay.workers.progress import Progress
from replay_store.codec.scrubber import blanked, may_be_scrubbed, scrub_cell, scrub_json
from replay_store.database import StorePath, locate
from replay_store.errors import DamagedStore, StoreError
from replay_store.records import Ref, Run, Step
from replay_store.store import Store

DamagedPart = Literal["file", "run", "step", "resource", "label", "note", "experiment", "content"]

_BATCH = 1000


class Damage(Struct, frozen=True, kw_only=True):
    part: DamagedPart
    run: int | None = None
    step: int | None = None
    what: str


class Leak(Struct, frozen=True, kw_only=True):
    """A place that holds what looks like a key. The key is not repeated."""

    part: DamagedPart
    run: int | None = None
    step: int | None = None
    what: str


class DoctorResult(Struct, Displayed, frozen=True, kw_only=True):
    healthy: bool
    answer: str
    affected: list[int] = []
    """Runs of which something cannot be read back as it was written."""
    damage: list[Damage] = []
    interrupted: list[int] = []
    """Runs that were cut short. That is not damage: their steps so far are whole."""
    keys: list[Leak] = []
    """Places that hold what looks like a key. They are not damage."""
    runs: int = 0
    steps: int = 0
    contents: int = 0
    store: str
    next: list[Suggestion] = []


def doctor(*, store: StorePath = None, progress: Callable[[Progress], None] | None = None) -> DoctorResult:
    """Check the file, every digest, and that all which a run refers to is there, and look for keys. Changes nothing."""
    path = locate(store)
    try:
        opened = Store(path)
    except DamagedStore as error:
        answer = "The store is too damaged to open, so every run is affected."
        return DoctorResult(
            healthy=False, answer=answer, damage=[Damage(part="file", what=str(error))], store=str(path)
        )
    with opened:
        opened.database.rows("BEGIN")  # One moment of a store that others may be writing to.
        return _Examination(opened, progress or (lambda _: None)).result()


class _Examination:
    def __init__(self, store: Store, progress: Callable[[Progress], None]) -> None:
        self.store, self.progress = store, progress
        self.damage: list[Damage] = []
        self.interrupted: list[int] = []
        self.runs = self.steps = self.contents = 0
        self._bad_contents: set[int] = set()
        self._blamed: set[int] = set()
        self._states: dict[str, bool] = {}
        self._states_with_keys: set[str] = set()
        self._parts_with_keys: dict[int, bool] = {}
        self._keys: dict[Leak, None] = {}
        self._place = Leak(part="file", what="")
        """What is being read."""

    def result(self) -> DoctorResult:
        for check in (self._file, self._contents, self._runs, self._experiments):
            with self._reading("file", "A table cannot be read to its end"):
                check()
        for row in sorted(self._bad_contents - self._blamed):
            self._found("content", f"Content {row} does not match its digest.")
        affected = sorted({each.run for each in self.damage if each.run is not None})
        return DoctorResult(
            healthy=not self.damage,
            answer=self._answer(affected),
            affected=affected,
            damage=self.damage,
            interrupted=self.interrupted,
            keys=list(self._keys),
            runs=self.runs,
            steps=self.steps,
            contents=self.contents,
            store=str(self.store.path),
            next=self._next(affected),
        )

    def _answer(self, affected: list[int]) -> str:
        if not self.damage:
            return "No damage was found."
        if affected:
            return f"The store is damaged, in {len(affected)} of {count(self.runs, 'run')}: {listing(affected)}."
        return "The store is damaged, but not in any run that could be read."

    def _next(self, affected: list[int]) -> list[Suggestion]:
        if self.damage:
            return [
                Suggestion("Restore the store from a copy. Until then, record nothing more into it."),
                Suggestion("With no copy, move the other runs to a new store with `replay export runs --runs ...`."),
            ]
        if self._keys:
            return [
                Suggestion("If those are real keys, change them. Nothing is ever removed from a store."),
                Suggestion("Copy the runs to a new store without them", "replay export runs --out clean.db"),
            ]
        return [Suggestion("Check that the runs replay with today's code", "replay verify --all")] if self.runs else []

    def _found(self, part: DamagedPart, what: str, run: int | None = None, step: int | None = None) -> None:
        self.damage.append(Damage(part=part, run=run, step=step, what=what))

    @contextmanager
    def _reading(self, part: DamagedPart, what: str, run: int | None = None, step: int | None = None) -> Iterator[None]:
        self._place = Leak(part=part, run=run, step=step, what=what)
        try:
            yield
        except (StoreError, msgspec.MsgspecError, ValueError, TypeError, AttributeError) as error:
            cause = str(error).replace(f" of {self.store.path}", "").replace(f" {self.store.path}", "")
            self._found(part, f"{what}: {cause.partition('. ')[0].rstrip('.')}.", run, step)

    # The file, and large values

    def _file(self) -> None:
        for (line,) in self.store.database.rows("PRAGMA integrity_check(20)"):
            if line != "ok":
                self._found("file", f"SQLite reports: {' '.join(line.split())[:200]}")

    def _last(self, table: str, column: str = "id", shift: int = 0) -> int:
        """Rows are numbered from 1 with no gaps, since none is ever deleted. 0 if the table cannot be read."""
        with self._reading("file", f"The table {table} cannot be read"):
            [(size,)] = self.store.database.rows(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )
            query = f"SELECT coalesce(max({column}), 0) FROM {table} WHERE {column} < ?"
            last = int(self.store.database.rows(query, [min(size << shift, 2**63 - 1)])[0][0])
            if self.store.database.rows(f"SELECT 1 FROM {table} WHERE {column} > ? LIMIT 1", [last]):
                self._found("file", f"The table {table} has a row whose number cannot be right.")
            return last >> shift
        return 0

    def _contents(self) -> None:
        """Oldest first, so that each is one patch on a base that was just read."""
        self.contents = self._last("contents")
        for row in range(1, self.contents + 1):
            if row % _BATCH == 0:
                self.progress(Progress(row, self.contents, "Checking digests"))
            try:
                self.store.contents.get(row)
            except (StoreError, ValueError, TypeError):
                self._bad_contents.add(row)

    def _value(self, ref: Ref | None) -> Any:
        if isinstance(ref, int) and ref in self._bad_contents:
            self._blamed.add(ref)
            raise StoreError(f"content {ref} does not match its digest")
        tree = self.store.tree(ref)
        if ref is not None and scrub_json(text := self.store.text(ref)) != text:
            self._keys[self._place] = None
        return tree

    def _look_for_keys(self, *cells: object) -> None:
        """In a row's free text and documents."""
        texts = (cell.encode() if isinstance(cell, str) else msgspec.json.encode(cell) for cell in cells if cell)
        if any(scrub_cell(text) != text.decode() for text in texts):
            self._keys[self._place] = None

    # Runs

    def _runs(self) -> None:
        self.runs = last = max(self._last("runs"), self._last("run_ends", "run"), self._last("step_starts", shift=32))
        for number in range(1, last + 1):
            self.progress(Progress(number, last, "Checking runs"))
            with self._reading("run", "It cannot be read", number):
                if self.store.is_draft(number):
                    self.runs -= 1
                elif self.store.database.rows("SELECT 1 FROM runs WHERE id = ?", [number]):
                    self._run(self.store.run(number))
                else:
                    self._found("run", "Its row is missing.", number)

    def _run(self, run: Run) -> None:
        if run.status == "interrupted":
            self.interrupted.append(run.id)
        for name, ref in (
            ("input", run.input),
            ("expected answer", run.expected),
            ("output", run.end and run.end.output),
        ):
            with self._reading("run", f"Its {name}", run.id):
                self._value(ref)
        with self._reading("run", "Its settings or its error", run.id):
            self._look_for_keys(run.task, run.setup, run.end and run.end.error, run.end and run.end.details)
        steps = self.store.steps(run.id)
        self.steps += len(steps)
        if gap := _gap(run, steps, self._last_end(run.id)):
            self._found("run", gap, run.id)
        for step in steps:
            self._step(run, step)
        for label in self.store.labels(run.id):
            with self._reading("label", f"The substitute of {label.author}'s label", run.id, label.step):
                self._value(label.substitute)
            with self._reading("label", f"The note of {label.author}'s label", run.id, label.step):
                self._look_for_keys(label.note, label.details)
        for note in self.store.notes(run=run.id):
            with self._reading("note", f"A note of the kind {note.kind}", run.id, note.step):
                body = self._value(note.body)
                if note.kind == WORLD and not self._is_whole(body.get("state")):
                    self._found("resource", f"The state in which it found {note.key} is damaged.", run.id)
                elif note.kind == WORLD and body.get("state") in self._states_with_keys:
                    self._keys[Leak(part="resource", run=run.id, what=f"The state in which it found {note.key}")] = None

    def _last_end(self, run: int) -> int:
        query = "SELECT coalesce(max(id) & 0xFFFFFFFF, 0) FROM step_ends WHERE id > ? AND id < ?"
        return int(self.store.database.rows(query, [run << 32, (run + 1) << 32])[0][0])

    def _step(self, run: Run, step: Step) -> None:
        with self._reading("step", "Its input", run.id, step.step):
            given = self._value(step.input)
            self._look_for_keys(step.name)
            if step.digest and not _has_digest(given, step.digest):
                self._found("step", "Its input does not match its digest.", run.id, step.step)
        if (end := step.end) is None:
            return
        with self._reading("step", "Its result", run.id, step.step):
            for ref in (end.output, end.exception, end.closing.edits, end.closing.exchange):
                self._value(ref)
            self._look_for_keys(end.error, end.closing.used)
        for touch in end.closing.world.values():
            if not (self._is_whole(touch.before) and self._is_whole(touch.after)):
                self._found("resource", f"The state of {touch.resource} is damaged.", run.id, step.step)
            elif touch.after in self._states_with_keys:
                what = f"The state of {touch.resource}"
                self._keys[Leak(part="resource", run=run.id, step=step.step, what=what)] = None

    def _is_whole(self, state: str | None) -> bool:
        """Whether a resource's state has its manifest and all its parts."""
        if state and state not in self._states:
            try:
                manifest = json.loads(self.store.contents.get(self._row(state)))
                rows = list(map(self._row, filter(None, map(digest_in, manifest.values()))))
                self._states[state] = True
                if any(map(self._holds_a_key, rows)):
                    self._states_with_keys.add(state)
            except (StoreError, ValueError):
                self._states[state] = False
        return not state or self._states[state]

    def _holds_a_key(self, row: int) -> bool:
        if row not in self._parts_with_keys:
            self._parts_with_keys[row] = blanked(data := self.store.contents.get(row)) != data
        return self._parts_with_keys[row]

    def _row(self, digest: str) -> int:
        row = self.store.contents.find(bytes.fromhex(digest))
        if row is None or row in self._bad_contents:
            self._blamed.add(row or 0)
            raise StoreError("a part is missing or damaged")
        return row

    def _experiments(self) -> None:
        for experiment in self.store.experiments():
            with self._reading("experiment", f"Experiment {experiment.id} ({experiment.kind})"):
                self._value(experiment.result)
                if not _has_digest(self._value(experiment.plan), experiment.digest):
                    raise StoreError("its plan does not match its digest")


def _has_digest(tree: Any, digest: str) -> bool:
    """Not through `digest_of`, which hides today's secrets: text that has since become one is not damage.

    A digest is taken before the scrubber runs, so a value that it changed cannot be checked.
    """
    text = msgspec.json.encode(tree, order="sorted")
    return hashlib.sha256(text).hexdigest()[:32] == digest or may_be_scrubbed(text)


def _gap(run: Run, steps: list[Step], last_end: int) -> str | None:
    """Steps are numbered in one sequence, and their starts and ends in another, which in a trace may have gaps."""
    missing = next((at for at, step in enumerate(steps, 1) if step.step != at), None)
    if missing is not None or last_end > len(steps):
        return f"Step {missing or len(steps) + 1} is missing."
    events = sorted([step.event for step in steps] + [step.end.event for step in steps if step.end])
    is_whole = run.purpose == "import" or events == list(range(1, len(events) + 1))
    return None if is_whole else "The end of one of its steps is missing."
