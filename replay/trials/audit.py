"""Which reused steps may have kept a substitute from having its effect."""

from collections.abc import Sequence

from replay.trials.subject import Observation, Reach, Subject
from replay_store.records import Step


def suspected(subject: Subject, pairs: Sequence[tuple[Observation, Observation | None]]) -> tuple[Reach, Reach]:
    """Those that may read state which the substitute changes, and those that would have written some."""
    readers: Reach = frozenset()
    for seen, control in pairs if subject.reusable is not None else ():
        readers |= {number for number in held(subject, seen) if not subject.tree.steps[number].opening.opaque}
        readers |= _file_readers(subject, seen) | (_stale_readers(seen, control) if control else frozenset())
    skipped = [step for seen, _ in pairs for step in skipped_writers(subject, seen)]
    return readers, frozenset(step.step for step in skipped if step.opening.effect in (None, "read"))


def held(subject: Subject, seen: Observation) -> Reach:
    """Agents that had no steps inside, ended after the target began, and were reused."""
    return frozenset(
        step.step
        for step in _reused(subject, seen)
        if step.kind == "agent" and not subject.tree.children.get(step.step) and step.step not in subject.inside
        if step.end and subject.targets and step.end.event > subject.targets[0].event
    )


def _reused(subject: Subject, seen: Observation) -> list[Step]:
    """The recorded steps that a trial reused, without those inside them."""
    whole = {step.step for step in seen.steps if step.origin == "reused"}
    outermost = (step for step in seen.steps if step.step in whole and step.parent not in whole)
    return [source for step in outermost if (source := subject.source_of(step))]


def _stale_readers(substitute: Observation, control: Observation) -> Reach:
    """Models and tools that were reused in both arms, though what they could see differed."""
    in_control = {step.opening.source: step.opening.sees for step in control.steps if step.origin == "reused"}
    return frozenset(
        source
        for step in substitute.steps
        if (source := step.opening.source) and step.origin == "reused"
        if step.opening.sees and in_control.get(source) not in (None, step.opening.sees)
    )


def _file_readers(subject: Subject, seen: Observation) -> Reach:
    """Steps that read a file which the run writes, and which may hold the substitute."""
    return frozenset(
        step.step
        for step in _reused(subject, seen)
        if step.end and subject.after_target(step) and any(not file.updated for file in step.end.closing.files)
        if not step.opening.opaque and step.opening.effect != "irreversible"
    )


def skipped_writers(subject: Subject, seen: Observation) -> list[Step]:
    """Recorded steps that were reused, and so did not change the shared variable that they change."""
    names = {step.name for step in subject.tree.steps.values() if step.end and step.end.closing.wrote_shared}
    return [
        s for s in _reused(subject, seen) if s.name in names and not s.opening.opaque and s.step not in subject.inside
    ]
