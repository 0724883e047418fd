"""Which reused steps may have kept a substitute from having its effect."""

from replay.trials.subjects import Observation, Reach, Subject
from replay_store.records import Step


def stale_readers(substitute: Observation, control: Observation) -> Reach:
    """Models and tools that were reused in both arms, though what they could see differed."""
    in_control = {step.opening.source: step.opening.sees for step in control.steps if step.origin == "reused"}
    return frozenset(
        source
        for step in substitute.steps
        if (source := step.opening.source) and step.origin == "reused"
        if step.opening.sees and in_control.get(source) not in (None, step.opening.sees)
    )


def file_readers(subject: Subject, seen: Observation) -> Reach:
    """Steps that were reused, though they read a file which the run writes, and which may hold the substitute."""
    reused = {step.opening.source for step in seen.steps if step.origin == "reused"}
    return frozenset(
        step.step
        for step in subject.tree.steps.values()
        if step.step in reused and step.end and subject.after_target(step)
        if any(not file.updated for file in step.end.closing.files)
        if not step.opening.opaque and step.opening.effect != "irreversible"
    )


def file_written(subject: Subject, target: Step, *, updated: bool = False) -> str | None:
    """A file that the target, or a step inside it, wrote for a later step to read. With `updated`, one that the
    reader writes too, and that may only be bookkeeping."""
    own = {step.step for step in [target, *subject.tree.descendants(target.step)]}
    later = (step.end for step in subject.tree.steps.values() if step.end and step.step not in own)
    files = (file for end in later for file in end.closing.files if file.updated == updated)
    return next((file.name for file in files if not own.isdisjoint(file.writers)), None)


def skipped_writers(subject: Subject, seen: Observation) -> list[Step]:
    """Recorded steps that were reused, and so did not change the shared variable that they change."""
    recorded, targets = subject.tree.steps, {target.step for target in subject.targets}
    names = {step.name for step in recorded.values() if step.end and step.end.closing.wrote_shared}
    whole = {step.step for step in seen.steps if step.origin == "reused"}
    reused = (step for step in seen.steps if step.step in whole and step.parent not in whole and step.name in names)
    found = [recorded[source] for step in reused if (source := step.opening.source)]
    return [
        s for s in found if not s.opening.opaque and targets.isdisjoint(a.step for a in subject.tree.ancestors(s.step))
    ]


def shared_variable(subject: Subject, name: str) -> str | None:
    """The one that the step of this name was seen to change. Only its first call in a run is watched."""
    ends = (step.end for step in subject.tree.steps.values() if step.name == name)
    return next((end.closing.wrote_shared for end in ends if end and end.closing.wrote_shared), None)
