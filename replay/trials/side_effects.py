"""What a swap's target did besides replying. That stands when its reply is replaced."""

import json
from contextlib import suppress

from replay.engine.plans import Carrier
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Subject
from replay.values.differences import leaves, path_to
from replay.wording import listing
from replay_store.records import Step


def of(subject: Subject, target: Step) -> Doubt | None:
    """All that a swap leaves standing. What the target keeps of its reply is replaced too, if it has a carrier."""
    return _wrote(subject, target) or (None if carrier(subject, target) else _kept(subject, target))


def _wrote(subject: Subject, target: Step) -> Doubt | None:
    steps, effects = [target, *subject.tree.descendants(target.step)], subject.code.description.effects
    writers = [s for s in steps if s.kind == "tool" and effects.get(s.name, s.opening.effect) != "read"]
    writers += [s for s in steps if s.end and any(touch.after for touch in s.end.closing.world.values())]
    if not writers:
        return None
    tools = listing(dict.fromkeys(step.name for step in writers))
    return Doubt(Concern.WROTE_THROUGH_TOOL, target.name, tools, other=decider(subject, target, writers[0].event))


def _kept(subject: Subject, target: Step) -> Doubt | None:
    closing, detail = target.end and target.end.closing, ""
    if variable := shared_variable(subject, target.name):
        concern, detail = Concern.WROTE_VARIABLE, variable
    elif file := file_written(subject, target):
        concern, detail = Concern.WROTE_FILE, file
    elif closing and closing.changed_self and not (closing.only_counted and _is_no_number(subject, target)):
        concern = Concern.KEPT_IN_SELF
    elif closing and closing.changed_arguments:
        concern = Concern.CHANGED_ARGUMENTS
    else:
        return None
    return Doubt(concern, target.name, detail, other=decider(subject, target))


def decider(subject: Subject, target: Step, before: float = float("inf")) -> tuple[int, str] | None:
    """The last model or agent inside the target to reply before that event."""
    inner = (s for s in subject.tree.descendants(target.step) if s.kind in ("model", "agent"))
    return next(((s.step, s.name) for s in reversed(list(inner)) if s.end and s.end.event < before), None)


def carrier(subject: Subject, target: Step) -> tuple[int, Carrier] | None:
    """For an agent that keeps a history: its last step, if that is a model whose reply it gave as its own."""
    inner, plain = subject.tree.children.get(target.step), subject.store.plain
    if target.kind != "agent" or target.opening.opaque or not inner or _kept(subject, target) is None:
        return None
    last = inner[-1]
    if last.kind != "model" or not (last.end and target.end) or last.end.error or target.end.error:
        return None
    reply, said = plain(target.end.output), plain(last.end.output)
    if reply and (path := path_to(reply, said)) is not None:
        return last.step, Carrier(target.step, path)
    for text in leaves(said):
        with suppress(ValueError, TypeError, RecursionError):
            if reply and json.loads(text) == reply:
                return last.step, Carrier(target.step, path_to(text, said) or (), as_json=True)
    return None


def _is_no_number(subject: Subject, target: Step) -> bool:
    """So that a number which it keeps is a count, and not its reply."""
    return not any(type(leaf) in (int, float) for leaf in leaves(subject.store.plain(target.end and target.end.output)))


def shared_variable(subject: Subject, name: str) -> str | None:
    """The one that the step of this name was seen to change. Only its first call in a run is watched."""
    ends = (step.end for step in subject.tree.steps.values() if step.name == name)
    return next((end.closing.wrote_shared for end in ends if end and end.closing.wrote_shared), None)


def file_written(subject: Subject, target: Step, *, updated: bool = False) -> str | None:
    """A file that the target, or a step inside it, wrote for other code to read. With `updated`, one that the
    reader writes too, and that may only be bookkeeping."""
    own = {step.step for step in [target, *subject.tree.descendants(target.step)]}
    files = (file for reader, file in subject.files_read if reader not in own and file.updated == updated)
    return next((file.name for file in files if not own.isdisjoint(file.writers)), None)
