"""What besides a change of code can make a recheck's trials end as they do.

`swaps.cautions` compares two arms of one code. Here the code has changed, and the other arm may be the recording.
"""

from collections.abc import Iterator

from replay.causes.recheck.reruns import Attempt, Rerun
from replay.engine import outages
from replay.engine.playback.divergence import without_fresh_parts
from replay.trials.cautions import holds
from replay.trials.subjects import same_result
from replay.values.differences import text_of
from replay.wording import listing
from replay_store.records import Step

_USE_OLD_CODE = "--before FOLDER runs the old code too, which tells the two apart."


def of_a_turn(rerun: Rerun) -> str | None:
    """Why the run may have had another outcome than the recording, whatever was changed."""
    if name := _fired_in_one_arm(rerun):
        return (
            f"{name} fired for the new code and gave another reply, but the controls reused its recorded one, so the "
            'difference may be its luck. Declare it effect="read" if it only reads, or give it a stand_in=.'
        )
    if rerun.control == "old_code":
        return None
    case = rerun.case
    if case.run.failed and (outage := outages.unmended([s for s in case.tree.steps.values() if s.step in case.live])):
        return f"The recording had an outage, which may simply be over: {outage.rstrip('.')}. {_USE_OLD_CODE}"
    if not rerun.changes and (tools := _drifted(rerun)):
        return (
            f"No change shows in the code, and {listing(tools)} gave another reply to the same input. {_USE_OLD_CODE}"
        )
    return None


def of_a_failure(rerun: Rerun, failing: Attempt) -> str | None:
    """Why a trial may have failed only because it was a replay."""
    plain, end, recorded = rerun.store.plain, failing.run.end, rerun.case.run.end
    if name := end and end.details.stale:
        return (
            f"{name} ran live on an object that the reused calls before it had not updated. Pass that state as an "
            "argument, or `record` the tasks again."
        )
    for step in failing.steps:
        if step.origin == "reused" and not step.opening.opaque and (variable := rerun.case.shared.get(step.name)):
            return (
                f"{step.name} changes `{variable}`, and was reused. Make that a resource, and name it in the "
                "tool's uses=."
            )
        reply = plain(step.end.output) if step.end and step.end.closing.stood_in else None
        if holds(plain(end and end.output), reply) and not holds(plain(recorded and recorded.output), reply):
            return f"The output holds the reply of {step.name}'s stand-in, where the recording had the real one."
    return None


def warnings(rerun: Rerun) -> Iterator[str]:
    """What leaves a verdict standing, and should be known."""
    stood_in = [s.name for each in rerun.attempts for s in each.steps if s.end and s.end.closing.stood_in]
    for name in dict.fromkeys(stood_in):
        yield f"The stand-in of {name} replied in place of the real tool. The verdicts are as true as it is."
    for name in _drifted(rerun) if rerun.reading == "turned" and rerun.control != "old_code" else ():
        yield f"{name} gave another reply to the same input, so its data may have changed too. {_USE_OLD_CODE}"


def _live_tools(rerun: Rerun, attempt: Attempt) -> Iterator[tuple[Step, Step]]:
    """Each after its recorded counterpart."""
    for step in attempt.steps:
        recorded = rerun.case.tree.steps.get(step.opening.source or 0)
        if recorded and step.kind == "tool" and step.origin == "live" and step.end and not step.end.closing.stood_in:
            yield recorded, step


def _drifted(rerun: Rerun) -> list[str]:
    """In a deterministic system, tools that replied otherwise though nothing of theirs is seen to have changed.
    One that uses a resource answers to what was written before it."""
    names = (
        step.name
        for attempt in rerun.attempts[:1]
        for recorded, step in _live_tools(rerun, attempt)
        if (step.digest, step.opening.code) == (recorded.digest, recorded.opening.code)
        if step.end and not step.end.closing.world and not same_result(rerun.store, step.end, recorded.end)
    )
    return list(dict.fromkeys(names)) if rerun.exact else []


def _fired_in_one_arm(rerun: Rerun) -> str | None:
    def words(step: Step) -> str:
        return without_fresh_parts(text_of(step.end and (step.end.error or rerun.store.plain(step.end.output))))

    for attempt, control in () if rerun.exact else rerun.pairs:
        reused = {step.opening.source for step in control.steps if step.origin == "reused"} & rerun.case.live
        for recorded, step in _live_tools(rerun, attempt):
            if recorded.step in reused & rerun.case.irreversible and words(step) != words(recorded):
                return step.name
    return None
