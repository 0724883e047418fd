"""Signs that a trial went by state which no argument shows: in objects, variables, files or a resource."""

import os
from typing import Any

from replay.trials import side_effects
from replay.trials.determinism import reads_the_same
from replay.trials.doubts import own_words
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Observation, Subject, files_of, is_shared_name
from replay.values.differences import holds, leaves
from replay_store.records import FileUse, Step

_DISTINCTIVE = 20
"""Characters. Text of this length does not turn up twice by chance."""
_MOST_PARTS = 20


def lost_state(subject: Subject, seen: Observation) -> Doubt | None:
    """State that the trial lacked, because the steps which make it were reused, and an audit cannot run them."""
    if name := seen.run.end and seen.run.end.details.stale:
        return Doubt(Concern.STALE_OBJECT, name)
    for step in seen.reused:
        if step.opening.effect not in (None, "read") and (variable := side_effects.shared_variable(subject, step.name)):
            return Doubt(Concern.SKIPPED_WRITER, step.name, variable)
    return None


def outside_write(subject: Subject, control: Observation | None) -> Doubt | None:
    """The first step at which a control parts from the recording is a read of a resource."""
    for step in control.steps if control and not control.was_reworded else ():
        was = subject.source_of(step)
        if step.kind in ("model", "tool") and step.origin == "live" and step.end:
            if was is None or was.digest != step.digest:
                break
            if own_words(subject, step) != own_words(subject, was):
                if step.opening.effect == "read" and step.end.closing.world != (was.end and was.end.closing.world):
                    return Doubt(Concern.OUTSIDE_WRITE, step.name)
                if step.kind == "model":
                    break
    return None


def unauditable(
    subject: Subject, seen: Observation, control: Observation | None, *, of_fix: bool = False
) -> Doubt | None:
    """An irreversible tool that was reused, though a variable that it names or a file that it read had changed. A fix
    cannot rest on one that gives no reply."""
    in_control = {step.opening.source: step.opening.sees for step in control.steps} if control else {}
    recorded = files_of(subject.run)
    rewritten = {
        os.path.basename(path)
        for path, use in seen.files.items()
        if use.writers and (use.digest is None or use.digest != recorded.get(path, FileUse()).digest)
    }
    for step in seen.steps:
        if step.origin == "reused" and subject.is_irreversible(step) and step.opening.source not in subject.inside:
            if of_fix and step.end and not step.end.error and subject.store.plain(step.end.output) is None:
                continue
            if step.opening.sees and in_control.get(step.opening.source) not in (None, step.opening.sees):
                return Doubt(Concern.CANNOT_BE_AUDITED, step.name, "a variable")
            read = {file.name for reader, file in subject.files_read if reader == step.opening.source}
            if read & rewritten:
                return Doubt(Concern.CANNOT_BE_AUDITED, step.name, f"the file {min(read & rewritten)}")
    return None


def stale_files(subject: Subject, seen: Observation) -> dict[str, tuple[int, ...]]:
    """Files that the recording made, with their writers, which a trial went by and did not make. That is sound only if
    the writers were reused and the file is still as they left it. One that the program looks for first is its cache."""
    reused = {step.opening.source for step in seen.steps if step.origin == "reused"}
    return {
        path: made.writers
        for path, made in files_of(subject.run).items()
        if made.writers and not made.sought and seen.may_have_found(path) and is_shared_name(path)
        if (now := seen.files.get(path)) and now.digest is not None
        if not (reused.issuperset(made.writers) and now.digest == made.digest)
    }


def stale_file(subject: Subject, seen: Observation) -> Doubt | None:
    return next((Doubt(Concern.STALE_FILE, detail=path, run=seen.run.id) for path in stale_files(subject, seen)), None)


def recording_left_file(subject: Subject, seen: Observation) -> Doubt | None:
    made = (path for path, use in files_of(subject.run).items() if use.writers and not use.found)
    path = next((path for path in made if seen.files.get(path, FileUse()).found), None)
    return None if path is None else Doubt(Concern.RECORDING_LEFT_FILE, detail=path, run=seen.run.id)


def may_read_anything(subject: Subject, seen: Observation) -> Doubt | None:
    """A reused irreversible tool whose reply the program went by, where it must have read more than its arguments, or
    where the substitute went nowhere that can be seen."""
    plain = subject.store.plain
    for step in seen.reused:
        if step.step in subject.irreversible and subject.after_target(step) and step.end and is_unwatched(step):
            later = [subject.run.end and subject.run.end.output]
            later += [each.input for each in subject.recording.steps if each.event > step.end.event]
            said = [leaf for leaf in leaves(plain(step.end.output)) if leaf is not None]
            matters = any(isinstance(leaf, bool) or holds(list(map(plain, later)), leaf) for leaf in said[:_MOST_PARTS])
            if matters and (not plain(step.input) or (subject.changed_nothing(seen) and _differs(subject, seen))):
                return Doubt(Concern.MAY_READ_ANYTHING, step.name)
    return None


def is_unwatched(step: Step) -> bool:
    """Its body is the user's own, and is not known to go by a resource."""
    return not (step.opening.captured or (step.end and (step.end.closing.world or step.end.closing.stood_in)))


def _differs(subject: Subject, seen: Observation) -> bool:
    sources = ((step, subject.source_of(step)) for step in seen.replies)
    return not all(was and reads_the_same(subject.store, step.end, was.end) for step, was in sources)


def old_reply_got_through(subject: Subject, seen: Observation) -> Doubt | None:
    """A part of the recorded reply that the substitute lacks turns up in a later step, as when the target has also put
    it into a library's memory. A short part counts only if the substitute changed nothing, or a tool echoes it."""
    plain, unread = subject.store.plain, subject.changed_nothing(seen)
    own = {subject.tree.steps[number].name for number in subject.inside}
    later = [
        (step, "\n".join(map(str, leaves([plain(step.input), plain(step.end and step.end.output)]))))
        for step in seen.steps
        if (source := subject.source_of(step)) and subject.after_target(source) and step.name not in own
        if step.origin != "reused" or not subject.can_be_audited(source) or step.opening.captured  # Else audited.
        if not step.opening.opaque
    ]
    for reply in seen.replies if later else ():
        target = subject.tree.steps[reply.opening.source or 0]
        for part in leaves(plain(target.end and target.end.output)):
            if not isinstance(part, str):
                continue
            holding = (step for step, text in later if part in text and holds(text, part))
            counts = unread or len(part) >= _DISTINCTIVE
            reader = next((step for step in holding if counts or _echoes(subject, step, part)), None)
            if reader and not holds(_known_to(subject, seen, reply, own), part):
                return Doubt(Concern.OLD_REPLY_GOT_THROUGH, reader.name, other=side_effects.decider(subject, target))
    return None


def _echoes(subject: Subject, step: Step, part: str) -> bool:
    was, plain = subject.source_of(step), subject.store.plain
    unprompted = step.kind == "tool" and step.origin == "live" and was is not None and was.digest == step.digest
    said = set(leaves(plain(step.end and step.end.output)))
    return unprompted and said == {part} and not holds(plain(step.input), part)


def _known_to(subject: Subject, seen: Observation, reply: Step, names: set[str]) -> list[Any]:
    """Where else a later step could have had a part from: the substitute, what came before, or another such call."""
    peers = (s for s in seen.steps if s.name in names and (s in seen.replies or s.opening.source not in subject.inside))
    before = (step for step in seen.steps if step.end and step.end.event < reply.event)
    outputs = [step.end.output for step in [*peers, *before] if step.end]
    asked = [turn.input for turn in subject.turns[: subject.turns_before]] or [subject.run.input]
    return [subject.store.plain(each) for each in (*asked, reply.input, *outputs)]
