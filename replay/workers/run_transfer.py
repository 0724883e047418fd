"""Copies runs from one store to another, whole: steps, values, resources, labels, grades and notes.

Nothing in the source is trusted. Every value is parsed before it is stored, and every number that names a run,
a step or a row is checked or replaced.
"""

import math
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from replay.engine.world.world import NOTE as WORLD
from replay.inputs.secret_marks import Disowner
from replay.workers.state_transfer import copy_world
from replay_store.codec.encode import digest_of, from_tree
from replay_store.codec.plain import plain
from replay_store.codec.scrubber import blanked
from replay_store.errors import Malformed
from replay_store.records import Label, Ref, Run, Step
from replay_store.store import Store

_RUN_FIELDS = ("run", "from")
"""The fields in which a note names a run."""


class Copier:
    def __init__(self, source: Store, target: Store, *, foreign: bool = False) -> None:
        """The secrets that a `foreign` source names are someone else's."""
        self.source, self.target = source, target
        self.disowner = Disowner() if foreign else None
        """That of the run last copied."""
        self.numbers: dict[Any, int] = {}
        """Each run's number in the target, by its number in the source."""

    def copy_run(self, run: Run, origin: dict[str, Any]) -> int:
        """The copy is marked as foreign, so that the code it names is never run unasked. Gives its steps' count."""
        self.disowner = self.disowner and Disowner()
        copy = replace(
            run,
            id=0,
            input=self._value(run.input),
            expected=self._value(run.expected),
            parent=self.numbers.get(run.parent),
            experiment=None,
            slot=None,
            process=None,
            setup=replace(
                run.setup,
                directory=".",
                settings=self._safe(run.setup.settings),
                from_run=self.numbers.get(run.setup.from_run),
                foreign=origin,
            ),
        )
        number = self.numbers[run.id] = self.target.append(copy)
        return self.copy_record(run, number)

    def copy_record(self, run: Run, number: int) -> int:
        """All that a run did, for one that the target has begun as `number`. Gives its steps' count."""
        steps = self.source.steps(run.id)
        _check(run, steps)
        change = self.disowner.part if self.disowner else blanked if self.source.leaves_keys_out else bytes
        states = copy_world(self.source, self.target, run.id, number, change)
        for step in steps:
            self._copy_step(number, step, states)
        if end := run.end:
            details = replace(end.details, kept=None)
            self.target.append(replace(end, run=number, output=self._optional(end.output), details=details))
        for note in self.source.notes(run=run.id):
            if note.kind != WORLD:
                body = self.source.tree(note.body)
                if isinstance(body, dict):
                    body |= {key: self.numbers.get(body[key]) for key in _RUN_FIELDS if type(body.get(key)) is int}
                    body.pop("experiment", None)
                self.target.append(replace(note, id=0, run=number, body=self._keep(self._safe(body))))
        return len(steps)

    def _copy_step(self, run: int, step: Step, states: dict[str, str]) -> None:
        recorded = self.source.tree(step.input)
        given = self.disowner.arguments(recorded) if self.disowner else recorded
        digest = step.digest if given == recorded else digest_of(given)
        self.target.append(replace(step, run=run, digest=digest, input=self._keep(given)))
        if end := step.end:
            closing = replace(
                end.closing,
                used=self._safe(end.closing.used),
                edits=self._optional(end.closing.edits),
                exchange=self._optional(end.closing.exchange),
                world={
                    name: replace(touch, before=states[touch.before], after=touch.after and states[touch.after])
                    for name, touch in end.closing.world.items()
                },
            )
            output, exception = self._optional(end.output), self._optional(end.exception)
            self.target.append(replace(end, run=run, output=output, exception=exception, closing=closing))

    def copy_opinions(self, run: int) -> int:
        """Add the labels and grades that are newer than the target's own. Gives the count of labels."""
        number, steps = self.numbers[run], {step.step for step in self.source.steps(run)}
        latest = {(label.source, label.author): label.created_at for label in self.target.labels(number)}
        labels = [x for x in self.source.labels(run) if x.created_at > latest.get((x.source, x.author), -math.inf)]
        for label in labels:
            if label.step is not None and label.step not in steps:
                raise Malformed(f"a label names step {label.step}, which the run does not have")
            _check_times([label.created_at])
            self.target.append(self._label(label, number))
        graded = max((grade.created_at for grade in self.target.grades(number)), default=-math.inf)
        for grade in self.source.grades(run):
            if grade.created_at > graded:
                self.target.append(replace(grade, id=0, run=number))
        return len(labels)

    def _label(self, label: Label, run: int) -> Label:
        details = {key: value for key, value in label.details.items() if key != "experiment"}
        return replace(label, id=0, run=run, substitute=self._optional(label.substitute), details=details)

    def _optional(self, ref: Ref | None) -> Ref | None:
        return None if ref is None else self._value(ref)

    def _value(self, ref: Ref) -> Ref:
        return self._keep(self._safe(self.source.tree(ref)))

    def _safe(self, tree: Any) -> Any:
        return self.disowner.value(tree) if self.disowner else tree

    def _keep(self, tree: Any) -> Ref:
        plain(tree)  # What cannot be shown is refused now.
        return self.target.put(from_tree(tree, complete=True))


def _check(run: Run, steps: list[Step]) -> None:
    _check_times([run.started_at, run.end.ended_at if run.end else 0])
    for position, step in enumerate(steps, 1):
        end = step.end
        if step.step != position or (end is not None and end.step != position):
            raise Malformed(f"step {position} is missing or misnumbered")
        if step.parent is not None and not 0 < step.parent < position:
            raise Malformed(f"step {position} lies inside step {step.parent}, which did not start before it")
        _check_times([step.started_at, end.ended_at if end else 0])


def _check_times(times: Iterable[float]) -> None:
    if not all(0 <= time < 2**35 for time in times):
        raise Malformed("it holds a time that cannot be")
