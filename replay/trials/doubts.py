"""What a trial shows, against its recording, that makes it a poor witness."""

import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from replay.engine.plans import Swap, callee_of
from replay.engine.playback.divergence import without_fresh_parts
from replay.trials import side_effects
from replay.trials.determinism import reads_the_same, same_result
from replay.trials.evidence import Concern, Doubt
from replay.trials.subject import Observation, Subject, files_of
from replay.values.differences import holds, leaves
from replay_store.records import FileUse, Step

_DISTINCTIVE = 20
"""Characters. Text of this length does not turn up twice by chance."""
_MOST_PARTS = 20

# Trouble: anything that the recording did not show


def death(subject: Subject, seen: Observation) -> Doubt | None:
    end, recorded = seen.run.end, subject.run.end
    if end is None or end.status == "finished" or end.error is None:
        return None
    same = recorded is not None and (end.error == recorded.error or end.status == recorded.status == "timeout")
    return None if same else Doubt(Concern.DIED, detail=end.error)


def new_error(subject: Subject, seen: Observation, excused: Collection[str | None] = ()) -> Doubt | None:
    """Even one that the program swallowed. One that a retry with the same input made good is none."""

    def errors(steps: Sequence[Step]) -> Iterator[tuple[tuple[str, str], str]]:
        sound = {(s.name, s.digest): s.event for s in steps if s.end and not (s.end.error or s.end.closing.troubles)}
        for step in steps:
            if (end := step.end) and sound.get((step.name, step.digest), 0) < end.event:
                yield from (((step.name, trouble), f"met {trouble}") for trouble in end.closing.troubles)
                if end.error_type and end.error_type not in excused:
                    yield (step.name, end.error_type), f"raised {end.error}"

    usual = dict(errors(subject.recording.steps))
    return next(
        (Doubt(Concern.NEW_ERROR, kind[0], what) for kind, what in errors(seen.steps) if kind not in usual), None
    )


def stand_in(subject: Subject, seen: Observation) -> Doubt | None:
    """Unless it was asked and answered just as the real tool was, the check may miss what that would have done."""
    for step in seen.steps:
        if step.end and step.end.closing.stood_in:
            source = subject.source_of(step)
            if not (source and source.digest == step.digest and same_result(subject.store, step.end, source.end)):
                return Doubt(Concern.STAND_IN, step.name)
    return None


def fired(subject: Subject, seen: Observation) -> Doubt | None:
    """An effect that left the private copy, where later trials of either arm may read it."""
    for step in seen.steps:
        if step.origin == "live" and subject.is_irreversible(step) and not (step.end and step.end.closing.stood_in):
            if step.name in subject.allowed:
                return Doubt(Concern.FIRED, step.name)
    return None


def held_back(subject: Subject, seen: Observation) -> Doubt | None:
    """A trial that may fire nothing came to an irreversible call which the recording does not have."""
    sources = ((step, subject.source_of(step)) for step in seen.steps if step.origin == "reused")
    held = any(was and was.step in subject.irreversible and was.digest != now.digest for now, was in sources)
    return Doubt(Concern.BLOCKED, run=seen.run.id) if held or seen.run.status == "blocked" else None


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


def unauditable(subject: Subject, seen: Observation, control: Observation | None) -> Doubt | None:
    """An irreversible tool that was reused, though a variable that it names or a file that it read had changed."""
    in_control = {step.opening.source: step.opening.sees for step in control.steps} if control else {}
    recorded = files_of(subject.run)
    rewritten = {
        os.path.basename(path)
        for path, use in seen.files.items()
        if use.written and (use.digest is None or use.digest != recorded.get(path, FileUse()).digest)
    }
    for step in seen.steps:
        if step.origin == "reused" and subject.is_irreversible(step) and step.opening.source not in subject.inside:
            if step.opening.sees and in_control.get(step.opening.source) not in (None, step.opening.sees):
                return Doubt(Concern.CANNOT_BE_AUDITED, step.name, "a variable")
            read = {file.name for reader, file in subject.files_read if reader == step.opening.source}
            if read & rewritten:
                return Doubt(Concern.CANNOT_BE_AUDITED, step.name, f"the file {min(read & rewritten)}")
    return None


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


def unanswered_call(subject: Subject, seen: Observation, swaps: Sequence[Swap]) -> Doubt | None:
    """Where every call was to be replaced: one kept its own reply, or got a value that was meant for another input."""
    callees, fixed = set(map(callee_of, subject.targets)), {swap.step for swap in swaps if swap.value is not None}
    for step in seen.steps:
        if step.end and callee_of(step) in callees:
            source = subject.source_of(step)
            is_stale = source is not None and source.step in fixed and source.digest != step.digest
            if is_stale or not (step.origin == "swapped" or step in seen.replies):
                return Doubt(Concern.UNANSWERED_CALL, step.name, run=seen.run.id)
    return None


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
    return [subject.store.plain(each) for each in (subject.run.input, reply.input, *outputs)]


# Bias


def fired_in_one_arm(subject: Subject, seen: Observation, control: Observation) -> Doubt | None:
    """An allowed tool fires for the substitute, while the control reuses its recorded reply. If the reply is then
    another, that alone may be what turned the trial."""
    reused = {step.opening.source for step in control.steps if step.origin == "reused"}
    for step in seen.steps:
        recorded = subject.source_of(step)
        if recorded and step.kind == "tool" and step.origin == "live" and recorded.step in reused:
            if own_words(subject, step) != own_words(subject, recorded):
                return Doubt(Concern.FIRED_IN_ONE_ARM, step.name)
    return None


def recording_left_file(subject: Subject, seen: Observation) -> Doubt | None:
    made = (path for path, use in files_of(subject.run).items() if use.digest is not None and not use.found)
    path = next((path for path in made if seen.files.get(path, FileUse()).found), None)
    return None if path is None else Doubt(Concern.RECORDING_LEFT_FILE, detail=path, run=seen.run.id)


def own_words(subject: Subject, step: Step) -> str:
    """A reply without what merely echoes its input, and without fresh ids and times."""
    text = str(step.end and (step.end.error or list(leaves(subject.store.plain(step.end.output)))))
    for given in sorted(map(str, leaves(subject.store.plain(step.input))), key=len, reverse=True):
        text = text.replace(given, "")
    return without_fresh_parts(text)
