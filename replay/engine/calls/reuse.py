"""Ends a step with what was recorded, in place of running it."""

import time
from typing import Any

from msgspec.structs import replace

from replay.engine.calls.live import end_ran
from replay.engine.calls.replies import Reply
from replay.engine.calls.steps import OpenStep
from replay.engine.context import Stop
from replay.engine.playback.pacer import SLACK
from replay.engine.state import mutations
from replay.engine.world.footprints import recorded_footprint
from replay_store.codec.decode import decode
from replay_store.errors import DecodeError
from replay_store.records import Step, StepEnd


def recorded_reply(step: OpenStep) -> Reply | None:
    """The recorded reply, rebuilt. If that cannot be done, the step turns to running and this is None."""
    recorded = step.reusing
    if recorded is None:
        return None
    try:
        return rebuild(step, recorded)
    except DecodeError as error:
        step.give_up_reuse("unstorable", f"Its stored result cannot be rebuilt: {error}.")
        return None


def rebuild(step: OpenStep, recorded: Step) -> Reply:
    end, store = recorded.end, step.session.journal.store
    if end is None:
        return Reply()
    error = decode(store.tree(end.exception))
    if error is not None:
        if not isinstance(error, BaseException):
            raise DecodeError("what is stored as its exception is none")
        step.session.note_replayed_error(error)
    return Reply(decode(store.tree(end.output), step.definition.returns), error)


async def wait_for_cancellation(step: OpenStep) -> None:
    """The recording has no result: the step was cancelled, or the run ended first. If this returns,
    neither has happened in time, and the result is wanted after all."""
    playback, recorded = step.session.playback, step.recorded
    assert playback is not None and recorded is not None
    run_end = playback.run.end.ended_at if playback.run.end else recorded.started_at
    took = run_end - recorded.started_at if recorded.seconds is None else recorded.seconds
    deadline = step.began + 1.5 * took + SLACK
    sleeper = step.style.sleeper()
    while sleeper is not None and (left := deadline - time.monotonic()) > 0:
        step.session.raise_if_stopped(step.parent)
        if step.session.returned:
            end_reused(step)
            raise Stop("over", "The run has ended.")
        await sleeper.sleep(min(left, 0.05))


def redo_edits(step: OpenStep) -> bool:
    """Change the arguments as the recorded call did. False if the step must run instead."""
    playback, recorded = step.session.playback, step.recorded
    if playback is None or recorded is None or recorded.end is None or recorded.end.closing.edits is None:
        return True
    if playback.pacer.disturbed and recorded.step in playback.pacer.overlapped:
        if step.definition.effect != "irreversible":
            # A parallel step may have made these changes, and they could undo the substitute's.
            step.give_up_reuse("reach")
            return False
    try:
        mutations.apply(decode(playback.store.tree(recorded.end.closing.edits)), step.call.arguments)
    except DecodeError as error:
        step.give_up_reuse("unstorable", f"What it changed in its arguments cannot be rebuilt: {error}.")
        return False
    return True


def end_reused(step: OpenStep, **changes: Any) -> None:
    session, playback, recorded = step.session, step.session.playback, step.recorded
    assert playback is not None and recorded is not None
    inner = playback.tree.descendants(recorded.step)
    playback.note_reused(each.step for each in [recorded, *inner])
    if inner:
        playback.note_met(each.step for each in inner)
        session.journal.copy_inside(step.number, [_as_reused(each) for each in inner])  # The replay is a whole run.
    if (end := _reused_end(recorded)) is not None:
        closing = end.closing
        world = recorded_footprint(playback.tree, recorded)
        if not (step.held and step.footprint.differs(world)):  # The recorded state would undo what has changed since.
            step.footprint.redo(world)
        session.note_used(step, closing.used)
        playback.objects.reused(step.call, closing)
        if session.clock is not None:
            session.clock.advance(closing.clock or end.ended_at)
        session.journal.end(step.number, replace(end, **changes))
    elif changes:
        session.journal.end(step.number, StepEnd(**changes))
    step.passed()


def _as_reused(step: Step) -> Step:
    return replace(step, began_as="reused", opening=replace(step.opening, source=step.step), end=_reused_end(step))


def _reused_end(step: Step) -> StepEnd | None:
    """It keeps how long the step took, and the time at which it ended, when it ran."""
    if (end := step.end) is None:
        return None
    closing = replace(end.closing, took=step.seconds, clock=end.closing.clock or end.ended_at)
    return replace(end, origin="reused", closing=closing)


def end_cancelled(step: OpenStep, error: BaseException) -> None:
    """End a step that was cancelled while it waited."""
    end = step.recorded and step.recorded.end
    if step.reusing and (end is None or end.ending == "cancelled"):
        end_reused(step)
    else:
        end_ran(step, Reply(error=error), None)
