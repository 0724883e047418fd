"""Keys that the store does not keep and the environment does not hold: a replay gets them again, or stops."""

from functools import partial
from typing import TYPE_CHECKING

from replay.engine.calls.replies import Reply
from replay.engine.context import inside
from replay.engine.definitions import Definition
from replay_store.codec import key_shapes, known_keys, secrets
from replay_store.codec.encode import encode_result
from replay_store.codec.scrubber import scrub_json
from replay_store.records import StepEnd
from replay_store.store import Store

if TYPE_CHECKING:
    from replay.engine.calls.steps import OpenStep

ADVICE = (
    "Put the key in an environment variable, such as MY_KEY, for a replay to find it. If it is no key, record with "
    "REPLAY_KEEP_LOOKALIKES=1."
)
GIVEN_A_MARK = f"The program was given a mark in place of a key that the store does not keep. {ADVICE}"


def can_give_again(definition: Definition, end: StepEnd, store: Store) -> bool:
    """Whether a recorded reply lacks a key, and the call can be repeated without harm."""
    if definition.kind not in ("tool", "value") or definition.effect != "read":
        return False
    changed = end.closing.changed_arguments or end.closing.changed_self
    return not changed and secrets.lacks_a_key(_reply_in(end, store))


async def fetch(step: "OpenStep", end: StepEnd) -> None:
    """Call a reused tool aside, only for the keys in its reply. A verify needs none, since nothing in it runs."""
    session, call = step.session, step.call
    if session.plan.strict or not can_give_again(step.definition, end, session.journal.store):
        return
    step.footprint.prepare()
    with inside(step.frame.hide()):
        reply = await step.style.run(partial(step.definition.function, *call.args, **call.kwargs))
    if reply.error is not None and not isinstance(reply.error, Exception):
        raise reply.error
    take_from(step, reply)


def take_from(step: "OpenStep", reply: Reply) -> None:
    """Its body has run, and the recorded reply may be given in place of this one."""
    end = step.recorded and step.recorded.end
    if end and secrets.lacks_a_key(stored := _reply_in(end, step.session.journal.store)):
        fresh = scrub_json(encode_result(reply.error or reply.value).text)
        if step.definition.kind in ("tool", "value") and step.match.exact:
            _renew(secrets.digest_names(stored), secrets.digest_names(fresh))


def _reply_in(end: StepEnd, store: Store) -> bytes:
    return store.text(end.exception or end.output or "")


def _renew(recorded: list[str], granted: list[str]) -> None:
    """A login grants another token each time, which then stands in for the recorded one."""
    for old, new in zip(recorded, granted, strict=True) if len(recorded) == len(granted) else ():
        if known_keys.value_of(old) is None and (key := known_keys.value_of(new)) and not key_shapes.is_words(key):
            known_keys.meet(key, old)


def refuse_marks(step: "OpenStep") -> None:
    """For a call that is about to run. A tool would fail with a mark for its key, and that would pass for a result."""
    if not (lost := secrets.handed_out()):
        return
    session, call = step.session, step.call
    given = next((name for name in lost if name.encode() in call.input.text), None)
    if given and step.definition.kind == "tool":
        reason = f"{call.name} would run with <secret:{given}> in place of a key that the store does not keep."
        raise session.stop("blocked", f"{reason} {ADVICE}", step.parent)
    if step.definition.effect == "irreversible" and session.plan.fire and call.name not in session.plan.allow:
        reason = f"{call.name} is irreversible, and was not fired, since the program may have gone by a mark."
        raise session.stop("blocked", f"{reason} {GIVEN_A_MARK}", step.parent)
