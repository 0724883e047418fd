"""What a trial shows, against its recording, that makes it a poor witness."""

from replay.engine.playback.divergence import without_fresh_parts
from replay.trials import audit, side_effects
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Observation, Subject
from replay.values.differences import holds, leaves
from replay_store.records import Step

_MALFORMED = ("KeyError", "TypeError", "AttributeError", "IndexError", "ValidationError")


def death(subject: Subject, seen: Observation) -> Doubt | None:
    end, recorded = seen.run.end, subject.run.end
    if end is None or end.status == "finished" or end.error is None:
        return None
    same = recorded is not None and (end.error == recorded.error or end.status == recorded.status == "timeout")
    return None if same else Doubt(Concern.DIED, detail=end.error)


def trouble(subject: Subject, seen: Observation) -> Doubt | None:
    return lost_state(subject, seen) or _new_error(subject, seen) or stand_in(subject, seen)


def lost_state(subject: Subject, seen: Observation) -> Doubt | None:
    """State that the trial lacked, because the steps which make it were reused."""
    if name := seen.run.end and seen.run.end.details.stale:
        return Doubt(Concern.STALE_OBJECT, name)
    for step in audit.skipped_writers(subject, seen):
        return Doubt(Concern.SKIPPED_WRITER, step.name, side_effects.shared_variable(subject, step.name) or "")
    return None


def _new_error(subject: Subject, seen: Observation) -> Doubt | None:
    usual = {(step.name, step.end.error) for step in subject.tree.steps.values() if step.end}
    for step in seen.steps:
        if (end := step.end) and end.error_type in _MALFORMED and (step.name, end.error) not in usual:
            return Doubt(Concern.NEW_ERROR, step.name, end.error or "")
    return None


def stand_in(subject: Subject, seen: Observation) -> Doubt | None:
    output, recorded = (subject.store.plain(run.end and run.end.output) for run in (seen.run, subject.run))
    for step in seen.steps:
        if step.end and step.end.closing.stood_in:
            reply = subject.store.plain(step.end.output)
            if holds(output, reply) and not holds(recorded, reply):
                return Doubt(Concern.STAND_IN, step.name)
    return None


def fired_in_one_arm(subject: Subject, seen: Observation, control: Observation) -> Doubt | None:
    """An allowed tool fires for the substitute, while the control reuses its recorded reply. If the reply is then
    another, that alone may be what turned the trial."""
    reused = {step.opening.source for step in control.steps if step.origin == "reused"}
    for step in seen.steps:
        recorded = subject.source_of(step)
        if recorded and step.kind == "tool" and step.origin == "live" and recorded.step in reused:
            if _own_words(subject, step) != _own_words(subject, recorded):
                return Doubt(Concern.FIRED_IN_ONE_ARM, step.name)
    return None


def _own_words(subject: Subject, step: Step) -> str:
    """A reply without what merely echoes its input, and without fresh ids and times."""
    text = str(step.end and (step.end.error or list(leaves(subject.store.plain(step.end.output)))))
    for given in sorted(map(str, leaves(subject.store.plain(step.input))), key=len, reverse=True):
        text = text.replace(given, "")
    return without_fresh_parts(text)
