"""What one run's trials say of a change: fixed, the same deviation, or moved."""

from typing import Any

from replay.causes.recheck import confounds
from replay.causes.recheck.reruns import Attempt, Rerun
from replay.causes.results import Rechecked
from replay.labels.annotate import agent_of
from replay.trials.subjects import same_result, same_value
from replay.wording import glimpse
from replay_store.records import Label, Step

Outcome = tuple[Any, str, Attempt | None]
"""The verdict, its reason, and a run that shows it."""


def rechecked(rerun: Rerun, label: Label | None) -> Rechecked:
    run, target = rerun.case.run, rerun.case.target
    if rerun.broken is not None:
        verdict, reason, example = "inconclusive", rerun.broken, None
    else:
        verdict, reason, example = _of_failure(rerun, target, label) if target else _of_pass(rerun)
        if example is not None and (confound := _confound(rerun, verdict, example)):
            outcome = "passes" if example.run.passed else "fails"
            verdict, reason = "inconclusive", f"It {outcome}{_counts(rerun)}, but that is no verdict. {confound}"
        elif example is not None and verdict in ("moved", "broken") and example.run.end and example.run.end.error:
            reason += f" It ends with {glimpse(example.run.end.error)}"
    return Rechecked(
        run=run.id,
        task=run.task,
        verdict=verdict,  # type: ignore[arg-type]
        reason=reason,
        step=target and target.step,
        agent=target and agent_of(target),
        new_run=example and example.run.id,
        control=rerun.control,
        attempts=len(rerun.attempts),
        passes=sum(attempt.run.passed is True for attempt in rerun.attempts),
        control_passes=sum(control.run.passed is True for _, control in rerun.pairs) if rerun.pairs else None,
        trials=rerun.ledger.trials(),
    )


def _confound(rerun: Rerun, verdict: str, example: Attempt) -> str | None:
    """A deviation that is repeated word for word stands, whatever came after it."""
    of_turn = confounds.of_a_turn(rerun) if verdict in ("fixed", "broken") else None
    return of_turn or (confounds.of_a_failure(rerun, example) if verdict in ("moved", "broken") else None)


def _counts(rerun: Rerun) -> str:
    """In brackets, with a space before. A deterministic system needs none."""
    if rerun.exact:
        return ""
    text = f"{sum(each.run.passed is True for each in rerun.attempts)} of {len(rerun.attempts)} pass"
    if rerun.pairs:
        control = "with the old code" if rerun.control == "old_code" else "with the recorded reply kept"
        text += f"; {sum(each.run.passed is True for _, each in rerun.pairs)} of {len(rerun.pairs)} {control}"
    return f" ({text})"


def _typical(rerun: Rerun, *, turned: bool) -> Attempt | None:
    return next((each for each in rerun.attempts if rerun.turned(each) == turned), None)


def _reply(attempt: Attempt, target: Step) -> Step | None:
    return next((step for step in attempt.steps if step.opening.source == target.step), None)


def _as_recorded(rerun: Rerun, attempt: Attempt, target: Step) -> bool:
    step = _reply(attempt, target)
    return step is not None and same_result(rerun.store, step.end, target.end)


def _shows_a_change(rerun: Rerun) -> bool:
    """Whether a difference from the recording can be put down to the code, and not only to chance."""
    return rerun.exact or rerun.control == "old_code" or bool(rerun.changes)


def _of_failure(rerun: Rerun, target: Step, label: Label | None) -> Outcome:
    counts, passing = _counts(rerun), _typical(rerun, turned=True)
    if rerun.reading == "not_turned":
        return _still_fails(rerun, target, label)
    if rerun.reading == "turned" and passing and _shows_a_change(rerun):
        if _as_recorded(rerun, passing, target):
            return "fixed", f"It passes{counts}, though {target.name} replies as before: a later step changed.", passing
        return "fixed", f"It passes{counts}.", passing
    if rerun.reading == "turned":
        return "inconclusive", f"It passes{counts}, but no change shows in this run, so that may be luck.", passing
    if rerun.reading == "turns_anyway" and rerun.control == "old_code":
        return "luck", f"It passes with or without the change{counts}: the change is not what mended it.", passing
    if rerun.reading == "turns_anyway":
        why = "Either the failure was bad luck in a later step, or a later step has changed"
        return "inconclusive", f"It passes whatever {target.name} replies{counts}. {why}.", passing
    return "inconclusive", f"The trials cannot tell a fix from luck{counts}.", rerun.attempts[0]


def _still_fails(rerun: Rerun, target: Step, label: Label | None) -> Outcome:
    failing = [each for each in rerun.attempts if not rerun.turned(each)]
    same = [each for each in failing if _as_recorded(rerun, each, target)]
    fails = f"it still fails{_counts(rerun)}"
    if 2 * len(same) >= len(failing):
        return "same_deviation", f"{target.name} gives the same reply, and {fails}.", same[0]
    example = next(each for each in failing if each not in same)
    if not _shows_a_change(rerun):
        return "inconclusive", f"{target.name}'s reply varies, no change shows in this run, and {fails}.", example
    step = _reply(example, target)
    if step is None:
        return "moved", f"That call of {target.name} is no longer made, but {fails}.", example
    if (
        label
        and label.substitute is not None
        and step.end
        and same_value(rerun.store, step.end.output, label.substitute)
    ):
        return "moved", f"{target.name} now replies as the label says it should, but {fails}.", example
    return "moved", f"{target.name} replies differently, but {fails}. The new reply may be wrong too.", example


def _of_pass(rerun: Rerun) -> Outcome:
    counts, failing = _counts(rerun), _typical(rerun, turned=True)
    if rerun.reading == "turned" and _shows_a_change(rerun):
        return "broken", f"It passed, and now fails{counts}.", failing
    if rerun.reading == "not_turned" and (failing is None or rerun.control == "old_code"):
        return "still_passes", f"It still passes{counts}.", _typical(rerun, turned=False)
    if rerun.reading == "turns_anyway":
        return "luck", f"It fails with or without the change{counts}: the change is not what broke it.", failing
    return "inconclusive", f"It fails at times{counts}, and the trials cannot tell that from luck.", failing
