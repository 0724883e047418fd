"""What a swap's target did besides replying. That stands when its reply is replaced."""

from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Subject
from replay.values.differences import leaves
from replay.wording import listing
from replay_store.records import Step


def of(subject: Subject, target: Step) -> Doubt | None:
    """With the step inside it that decided what it did, if there is one."""
    inner, effects = subject.tree.descendants(target.step), subject.code.description.effects
    writers = [s for s in [target, *inner] if s.kind == "tool" and effects.get(s.name, s.opening.effect) != "read"]
    writers += [s for s in [target, *inner] if s.end and any(touch.after for touch in s.end.closing.world.values())]
    closing, detail = target.end and target.end.closing, ""
    if writers:
        concern, detail = Concern.WROTE_THROUGH_TOOL, listing(dict.fromkeys(step.name for step in writers))
    elif variable := shared_variable(subject, target.name):
        concern, detail = Concern.WROTE_VARIABLE, variable
    elif file := file_written(subject, target):
        concern, detail = Concern.WROTE_FILE, file
    elif closing and closing.changed_self and not (closing.only_counted and _is_no_number(subject, target)):
        concern = Concern.KEPT_IN_SELF
    elif closing and closing.changed_arguments:
        concern = Concern.CHANGED_ARGUMENTS
    else:
        return None
    limit = writers[0].event if writers else float("inf")
    deciders = [(s.step, s.name) for s in inner if s.kind in ("model", "agent") and s.end and s.end.event < limit]
    return Doubt(concern, target.name, detail, other=deciders[-1] if deciders else None)


def _is_no_number(subject: Subject, target: Step) -> bool:
    """So that a number which it keeps is a count, and not its reply."""
    return not any(type(leaf) in (int, float) for leaf in leaves(subject.store.plain(target.end and target.end.output)))


def shared_variable(subject: Subject, name: str) -> str | None:
    """The one that the step of this name was seen to change. Only its first call in a run is watched."""
    ends = (step.end for step in subject.tree.steps.values() if step.name == name)
    return next((end.closing.wrote_shared for end in ends if end and end.closing.wrote_shared), None)


def file_written(subject: Subject, target: Step, *, updated: bool = False) -> str | None:
    """A file that the target, or a step inside it, wrote for a later step to read. With `updated`, one that the
    reader writes too, and that may only be bookkeeping."""
    own = {step.step for step in [target, *subject.tree.descendants(target.step)]}
    later = (step.end for step in subject.tree.steps.values() if step.end and step.step not in own)
    files = (file for end in later for file in end.closing.files if file.updated == updated)
    return next((file.name for file in files if not own.isdisjoint(file.writers)), None)
