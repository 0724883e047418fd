"""Replaces the reply of a swap's target, once the target has replayed as recorded."""

import copy
import inspect
import typing
from collections.abc import Callable
from typing import Any, final

import msgspec

from replay.engine.calls import reuse
from replay.engine.calls.replies import Reply
from replay.engine.calls.steps import OpenStep
from replay.engine.calls.styles import collect
from replay.engine.context import inside
from replay.values.conversion import MISSING, Mismatch, conform
from replay_store.codec.decode import decode
from replay_store.codec.encode import encode_result
from replay_store.codec.exceptions import summary
from replay_store.codec.plain import plain
from replay_store.errors import DecodeError, InputError
from replay_store.records import StopKind


@final
class Substitution:
    def __init__(self, step: OpenStep, *, stream: bool = False) -> None:
        assert step.swap is not None
        self._step = step
        self._swap = step.swap
        self._stream = stream
        self._given: Any = MISSING

    @property
    def rehearsal(self) -> bool:
        return self._step.session.plan.strict

    async def prepare(self) -> None:
        """Get the substitute. An oracle is asked before the target can change its arguments."""
        if self._swap.value is not None:
            tree = msgspec.json.decode(self._swap.value)
            try:
                self._given = decode(tree, self._step.definition.returns)
            except DecodeError:
                self._given = plain(tree)
        elif self._swap.oracle is not None and not self.rehearsal:
            session = self._step.session
            paid = None if session.salvage is None or self._stream else session.salvage.substitute_for(self._step)
            self._given = await self._ask(session.oracles[self._swap.oracle]) if paid is None else paid.value

    async def _ask(self, oracle: Callable[..., Any]) -> Any:
        step, session = self._step, self._step.session
        args = [_copy(arg) for arg in step.call.args_for(oracle)]
        kwargs = {name: _copy(arg) for name, arg in step.call.kwargs.items()}
        try:
            with inside(step.frame.hide("oracle")):
                given = oracle(*args, **kwargs)
                if inspect.isasyncgen(given):
                    given = collect(given)
                return list(given) if inspect.isgenerator(given) else await step.style.settle(given)
        except Exception as error:
            kind: StopKind = "outage" if session.is_new_outage(error) else "input"
            raise session.stop(kind, f"The oracle {self._swap.oracle} raised {summary(error)}", step) from None

    def replace(self, reply: Reply) -> Reply | None:
        """The reply to give in place of `reply`, or None to keep it. For a stream, values are lists."""
        step = self._step
        recorded = step.recorded
        as_recorded = self._swap.is_control or (self.rehearsal and recorded and recorded.origin == "swapped")
        replaced = None if self._given is MISSING else Reply(self._converted(reply))
        if self.rehearsal:
            step.session.note_rehearsed(self._swap.step, replaced and encode_result(replaced.value).text)
            replaced = None
        return self._recorded() if as_recorded else replaced

    def _recorded(self) -> Reply | None:
        """A control gets a rebuilt copy, as a substitute is a new object: neither shares anything."""
        recorded = self._step.recorded
        if self._step.reusing or recorded is None or recorded.end is None:
            return None
        try:
            return reuse.rebuild(self._step, recorded) if recorded.end.ending != "cancelled" else None
        except DecodeError:
            return None

    @property
    def swapped(self) -> bool:
        """Whether the step's reply counts as a substitute."""
        step = self._step
        kept = self._swap.is_control and step.recorded is not None and step.recorded.origin == "swapped"
        return not self.rehearsal and (self._given is not MISSING or step.rerouted or kept)

    def _converted(self, reply: Reply) -> Any:
        step, given = self._step, self._given
        like = MISSING if reply.error is not None else reply.value
        annotation = step.definition.returns
        if self._stream and step.definition.pack is None:
            annotation = list[next(iter(typing.get_args(annotation)), Any)]  # type: ignore[misc]
            given = [given] if isinstance(given, str) else given
        try:
            if step.definition.accept is not None:
                return step.definition.accept(given, None if like is MISSING else like)
            return conform(given, annotation, like)
        except (Mismatch, InputError) as error:
            recorded = f"--run {step.session.plan.parent} --step {self._swap.step}"
            reason = (
                f"The substitute does not fit what {step.call.name} returns: {str(error).rstrip('.')}. "
                f"`replay show {recorded} --output` prints the recorded reply, to start from."
            )
            raise step.session.stop("input", reason, step) from None


def _copy(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value
