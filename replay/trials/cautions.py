"""Reasons to doubt a swap: what its target did besides replying, and what its substitute holds."""

import re
from collections.abc import Iterable
from typing import Any

from replay.engine import outages
from replay.engine.playback.divergence import without_fresh_parts
from replay.engine.session import how_to_classify
from replay.trials import staleness
from replay.trials.procedure import Findings
from replay.trials.subjects import Subject
from replay.values.differences import first_difference, leaves
from replay.wording import listing
from replay_store.records import Step


def out_of_reach(subject: Subject) -> str | None:
    """Why no trial could consume the substitute, if the verify already shows that."""
    for target in subject.targets:
        if target.step in subject.rehearsal.rehearsed:
            continue
        around = [step for step in subject.tree.ancestors(target.step) if step.step in subject.rehearsal.reused]
        if not around:
            return f"The substitute was never consumed: the replay does not get a reply from {target.name}."
        outer = around[-1]
        why, fix = (
            ("opaque", "remove opaque=True")
            if outer.kind == "agent"
            else ("irreversible", 'declare it effect="read" if it only reads')
        )
        return (
            f"The substitute was never consumed: {target.name} lies inside {outer.name} (step {outer.step}), which "
            f"is {why} and so is never entered. Swap --step {outer.step}, or {fix}."
        )
    return None


def wrote_state(subject: Subject, target: Step) -> str | None:
    """What the target did that stands, whatever its reply is replaced with."""
    inner = subject.tree.descendants(target.step)
    effects = subject.code.description.effects
    writers = [s for s in [target, *inner] if s.kind == "tool" and effects.get(s.name, s.opening.effect) != "read"]
    writers += [s for s in [target, *inner] if s.end and any(touch.after for touch in s.end.closing.world.values())]
    closing = target.end and target.end.closing
    if writers:
        did = f"wrote through {listing(dict.fromkeys(step.name for step in writers))}"
    elif variable := staleness.shared_variable(subject, target.name):
        did = f"changed `{variable}`, which other code reads"
    elif file := staleness.file_written(subject, target):
        did = f"wrote the file {file}, which a later step reads"
    elif closing and closing.changed_self and not (closing.only_counted and _is_no_number(subject, target)):
        did = "changed its own state, where it may keep its recorded reply"
    elif closing and closing.changed_arguments:
        did = "changed its arguments, where it may have left its recorded reply"
    else:
        return None
    limit = writers[0].event if writers else float("inf")
    deciders = [step for step in inner if step.kind in ("model", "agent") and step.end and step.end.event < limit]
    if deciders:
        advice = (
            f"Swap the {deciders[-1].kind} step inside it instead: --step {deciders[-1].step} ({deciders[-1].name})."
        )
    else:
        advice = "Swap the step that told it what to do, or record its decision as a @replay.model step."
    return f"{target.name} {did}, and that stands when its reply is replaced. {advice}"


def _is_no_number(subject: Subject, target: Step) -> bool:
    """So that a number which it keeps is a count, and not its reply."""
    return not any(type(leaf) in (int, float) for leaf in leaves(subject.store.plain(target.end and target.end.output)))


def lost_state(subject: Subject, found: Findings) -> str | None:
    """State that the substitute trials lacked, because the steps which make it were reused."""
    for seen, _ in found.pairs:
        if name := seen.run.end and seen.run.end.details.stale:
            return (
                f"{name} ran live on an object that the reused calls before it had not updated. Pass that state as "
                "an argument, or declare stateful=False if its answers do not depend on it."
            )
        for step in staleness.skipped_writers(subject, seen):
            return (
                f"{step.name} changes `{staleness.shared_variable(subject, step.name)}`, and was reused. Hold that in "
                "a replay.Memory, and name it in the tool's uses=."
            )
    return None


def swallowed_errors(subject: Subject, found: Findings) -> str | None:
    """An error, of the sort that malformed data causes, in every substitute trial and nowhere else."""

    def errors(steps: Iterable[Step]) -> set[str]:
        raised = (f"{step.name} raised {step.end.error}" for step in steps if step.end and step.end.error)
        return {error for error in raised if re.search(r" raised (Key|Type|Attribute|Index|Validation)Error", error)}

    usual = errors(subject.tree.steps.values()).union(*(errors(control.steps) for _, control in found.pairs))
    each = [errors(seen.steps) - usual for seen, _ in found.pairs]
    return (
        f"In every substitute trial a step failed as on malformed data: {min(each[0])}" if each and all(each) else None
    )


def stand_ins(subject: Subject, found: Findings) -> tuple[list[str], str | None]:
    """A warning if the trials used stand-ins; and why they were unfair, if one's reply became the output."""
    stood = [
        (seen, step)
        for pair in found.pairs
        for seen in pair
        for step in seen.steps
        if step.end and step.end.closing.stood_in
    ]
    if not stood:
        return [], None
    plain, recorded = subject.store.plain, subject.store.plain(subject.run.end and subject.run.end.output)
    for seen, step in stood:
        reply = plain(step.end and step.end.output)
        if holds(plain(seen.run.end and seen.run.end.output), reply) and not holds(recorded, reply):
            unfair = f"The output holds the reply of {step.name}'s stand-in, where the recording had the real one."
            return [unfair], unfair
    if all(
        subject.same_result(step.end, source.end)
        for _, step in stood
        if (source := subject.tree.steps.get(step.opening.source or 0))
    ):
        return [], None
    names = listing(dict.fromkeys(step.name for _, step in stood))
    return [f"The stand-in of {names} replied otherwise than the real tool did. The verdict is as true as it is."], None


def one_sided_dice(subject: Subject, found: Findings) -> str | None:
    """An allowed tool fires for the substitute, while a control reuses its recorded reply. If the reply
    is then another, that alone may be what changed the outcome."""
    for seen, control in found.pairs if not found.exact else ():
        reused = {step.opening.source for step in control.steps if step.origin == "reused"} & found.reach
        for step in seen.steps:
            recorded = subject.tree.steps.get(step.opening.source or 0)
            if recorded and step.kind == "tool" and step.origin == "live" and recorded.step in reused:
                if _own_words(subject, step) != _own_words(subject, recorded):
                    return (
                        f"{step.name} fired in the substitute trials and gave another reply, but the controls reused "
                        'its recorded one, so the difference may be its luck. Declare it effect="read" if it only '
                        "reads, or give it a stand_in=."
                    )
    return None


def _own_words(subject: Subject, step: Step) -> str:
    """A reply without what merely echoes its input, and without fresh ids and times."""
    text = str(step.end and (step.end.error or list(leaves(subject.store.plain(step.end.output)))))
    for given in sorted(map(str, leaves(subject.store.plain(step.input))), key=len, reverse=True):
        text = text.replace(given, "")
    return without_fresh_parts(text)


def idle_substitute(subject: Subject, found: Findings) -> str | None:
    """Of several, one may lead the run past another, which then has no part in what changed."""
    turned = [seen for seen, _ in found.pairs if seen.run.passed != subject.passed]
    if any(len(seen.substitutes) >= len(subject.swaps) for seen in turned) or len(subject.swaps) == 1:
        return None
    return "No trial whose outcome changed consumed all the substitutes."


def new_deaths(subject: Subject, found: Findings) -> str | None:
    """How the substitute trials ended, if all died in a way that the recording did not."""
    recorded = subject.run.end and subject.run.end.error
    ends = [substitute.run.end for substitute, _ in found.pairs]
    if ends and all(end and end.error and end.status != "finished" for end in ends):
        errors = [end.error for end in ends if end and end.error]
        same_hang = subject.run.status == "timeout" and any(end and end.status == "timeout" for end in ends)
        if not same_hang and recorded not in errors:
            return errors[0]
    return None


def about_substitute(subject: Subject, target: Step, substitute: Any) -> list[str]:
    """`substitute` is plain JSON."""
    store, warnings = subject.store, []
    raised = target.end is None or target.end.error is not None
    recorded = store.plain(target.end and target.end.output)
    if not raised and first_difference(recorded, substitute) is None:
        warnings.append("The substitute equals the recorded output, so it changes nothing.")
    if not raised and None not in (recorded, substitute) and _sort(recorded) != _sort(substitute):
        warnings.append(f"The substitute is {_sort(substitute)}, but the recorded reply is {_sort(recorded)}.")
    if isinstance(recorded, dict) and isinstance(substitute, dict) and (lacking := recorded.keys() - substitute.keys()):
        warnings.append(f"The substitute lacks {listing(sorted(lacking))}, which the recorded reply has.")
    expected = store.plain(subject.run.expected)
    if holds(substitute, expected) and not holds(recorded, expected):
        warnings.append(
            "The substitute holds the task's expected answer, and the recorded output does not. A fix may only "
            f"show that the answer was handed over, not that {target.name} could have found it."
        )
    return warnings


def _sort(value: Any) -> str:
    return {str: "text", list: "a list", dict: "an object", bool: "true or false"}.get(type(value), "a number")


def holds(value: Any, expected: Any) -> bool:
    """Whether each part of the expected answer appears in a plain value, as whole words or numbers."""
    parts = [_normal(part) for part in leaves(expected) if part is not None and str(part).strip()]
    text = "\n".join(_normal(leaf) for leaf in leaves(value))
    return bool(parts) and all(re.search(rf"(?<!\w)(?<!\d\.){re.escape(part)}(?!\w|\.\d)", text) for part in parts)


def _normal(leaf: Any) -> str:
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", str(leaf).strip().lower())
    return re.sub(r"(?<=\d)\.0+\b", "", text)


def about_run(subject: Subject) -> list[str]:
    warnings = []
    if outage := outages.unmended(list(subject.tree.steps.values())):
        warnings.append(f"Run {subject.run.id} itself had an outage, which may be why it ended as it did: {outage}")
    known = subject.code.description
    later = [step for step in subject.tree.steps.values() if step.kind == "tool" and subject.after_target(step)]
    unsafe = {
        step.name
        for step in later
        if step.name in known.irreversible or (step.name not in known.effects and step.opening.effect == "irreversible")
    }
    if unsafe := unsafe - subject.allowed:
        warnings.append(
            f"After the target come irreversible tools with no stand-in: {listing(sorted(unsafe))}. A trial that "
            f"calls one with other arguments is blocked. {how_to_classify()}"
        )
    return warnings


def about_acquittal(subject: Subject, found: Findings) -> list[str]:
    """Ways in which the substitute may not have got through."""
    warnings, trials = [], [substitute for substitute, _ in found.pairs]
    if not any(seen.missed - found.reach or _changed_input(subject, seen.steps) for seen in trials):
        if all(subject.same_result(seen.run.end, subject.run.end) for seen in trials):
            warnings.append(
                "No later step got another input and the output is the same, so the reply may not be read at all. "
                "If the agents talk through shared state, swap the step inside the target that decides what is written."
            )
    for target in subject.targets:
        if file := staleness.file_written(subject, target, updated=True):
            warnings.append(
                f"{target.name} wrote the file {file}, which a later step reads and updates. It was taken for "
                "bookkeeping. If agents talk through it, the substitute never reached them and this verdict is wrong."
            )
    return warnings


def _changed_input(subject: Subject, steps: list[Step]) -> bool:
    recorded = subject.tree.steps
    return any(step.opening.source is None or recorded[step.opening.source].digest != step.digest for step in steps)
