"""Gives a continued run the results that its interrupted attempts have paid for.

The run is decided against its parent exactly as if it had never been interrupted. Only then, where a step is to
run live, an attempt's committed result takes the place of its body. So the step is still `live`, with its source
in the parent, and takes as long as it took: whoever reads the run sees the one that would have been made.
"""

import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from replay.engine.calls import lost_keys
from replay.engine.calls.replies import Reply
from replay.engine.calls.styles import SYNC
from replay.engine.playback.matcher import Match, Matcher
from replay.engine.playback.pacer import overlapping
from replay.engine.state import mutations
from replay.engine.world.footprints import recorded_footprint
from replay_store.codec.decode import decode
from replay_store.errors import DecodeError
from replay_store.records import Step, StepEnd
from replay_store.store import Store
from replay_store.trees import StepTree

if TYPE_CHECKING:
    from replay.engine.calls.steps import OpenStep


class Salvage:
    def __init__(self, store: Store, attempts: Sequence[int]) -> None:
        self._store = store
        # A call that ended in an outage is left out, so that it is matched with the retry which made it good.
        self._matchers = [
            Matcher(StepTree([s for s in store.steps(run) if s.kind in ("agent", "turn") or not _is_outage(s)]), store)
            for run in sorted(attempts, reverse=True)
        ]
        self._overlapped = [overlapping(matcher.tree) for matcher in self._matchers]
        self._changed_objects: dict[int, object] = {}

    def look_up(self, step: "OpenStep") -> list[Match]:
        """The step's counterpart in each attempt."""
        if step.parent is None:
            return [matcher.find(None, step.call, step.lane) for matcher in self._matchers]
        return [
            around if around.step is None else matcher.find(around.step.step, step.call, step.lane)
            for matcher, around in zip(self._matchers, step.parent.attempted, strict=True)
        ]

    def result_for(self, step: "OpenStep") -> "Salvaged | None":
        """None if the step's body has to run."""
        for match, matcher, overlapped in zip(step.attempted, self._matchers, self._overlapped, strict=True):
            paid, end = match.step, match.step and match.step.end
            if not (match.exact and paid and end) or self._is_stateful(step, end):
                continue
            if lost_keys.can_give_again(step.definition, end, self._store):
                continue
            if _serves(step, paid, end, matcher.tree) and not (end.closing.edits and paid.step in overlapped):
                try:
                    value = decode(self._store.tree(end.output), step.definition.returns)
                    error, edits = (decode(self._store.tree(ref)) for ref in (end.exception, end.closing.edits))
                except DecodeError:
                    continue
                return Salvaged(step, matcher.tree, paid, end, Reply(value, error), edits)
        return None

    def _is_stateful(self, step: "OpenStep", end: StepEnd) -> bool:
        """The calls that follow would run on an object that this one had not updated."""
        owner, stateful = step.call.owner, step.definition.stateful
        if owner is not None and (end.closing.changed_self if stateful is None else stateful):
            self._changed_objects[id(owner)] = owner
        return stateful is not False and id(owner) in self._changed_objects

    def substitute_for(self, step: "OpenStep") -> Reply | None:
        """What the step's oracle answered in an attempt."""
        for match in step.attempted:
            if match.exact and match.step and (end := match.step.end) and end.origin == "swapped":
                try:
                    return Reply(decode(self._store.tree(end.output), step.definition.returns))
                except DecodeError:
                    continue
        return None


def _is_outage(step: Step) -> bool:
    return step.end is not None and step.end.closing.outage


def _serves(step: "OpenStep", paid: Step, end: StepEnd, tree: StepTree) -> bool:
    definition, closing, inner = step.definition, end.closing, tree.descendants(paid.step)
    if step.off or (definition.kind == "agent" and not definition.opaque):
        return False  # An agent's code may set state that the agents after it read.
    if end.origin != "live" and not (end.origin == "swapped" and paid.began_as == "live" and step.swap):
        return False
    if end.ending not in ("returned", "raised") or closing.exchange or closing.unstorable or paid.opening.unstorable:
        return False
    visibly_rerouted = definition.kind == "model" and (definition.view is not None or "model" in step.call.arguments)
    if step.rerouted_by is not None and (inner or definition.kind == "model") and not visibly_rerouted:
        return False  # Only its body can tell whether it went to the other model.
    world = recorded_footprint(tree, paid)
    if world.left and not step.footprint.holds(world):
        return False
    return step.footprint.differs(world) is None


class Salvaged(NamedTuple):
    step: "OpenStep"
    tree: StepTree
    paid: Step
    end: StepEnd
    reply: Reply
    edits: Any

    def body(self) -> Callable[[], Any]:
        if self.paid.opening.stream:
            return self._items if self.step.style is SYNC else self._items_async
        return self._call if self.step.style is SYNC else self._call_async

    def _call(self) -> Any:
        time.sleep(max(self.paid.seconds or 0, 0))
        return self._redo().deliver()

    async def _call_async(self) -> Any:
        await self._wait()
        return self._redo().deliver()

    def _items(self) -> Iterator[Any]:
        time.sleep(max(self.paid.seconds or 0, 0))
        yield from self.step.definition.unpack(self._redo().value)
        self.reply.deliver()

    async def _items_async(self) -> AsyncIterator[Any]:
        await self._wait()
        for item in self.step.definition.unpack(self._redo().value):
            yield item
        self.reply.deliver()

    async def _wait(self) -> None:
        if sleeper := self.step.style.sleeper():
            await sleeper.sleep(max(self.paid.seconds or 0, 0))

    def _redo(self) -> Reply:
        """All that the body did, besides replying."""
        step, end, usage = self.step, self.end, self.step.usage
        if self.edits:
            mutations.apply(self.edits, step.call.arguments)
        self._copy_inside()
        step.footprint.redo(recorded_footprint(self.tree, self.paid))
        step.session.note_used(step, end.closing.used)
        usage.model, usage.input_tokens, usage.output_tokens = end.model, end.input_tokens, end.output_tokens
        step.paid_by = end.closing.salvaged or end.run
        if step.definition.kind == "model":
            step.reroute()
        if self.reply.error is not None:
            step.session.note_replayed_error(self.reply.error)
        return self.reply

    def _copy_inside(self) -> None:
        """With the origins and sources that they had."""
        session, inner = self.step.session, self.tree.descendants(self.paid.step)
        session.journal.copy_inside(self.step.number, [_as_salvaged(each) for each in inner])
        if session.playback is not None:
            session.playback.note_met(each.opening.source for each in inner if each.end)


def _as_salvaged(step: Step) -> Step:
    if (end := step.end) is None:
        return step
    closing = replace(end.closing, took=step.seconds, salvaged=end.closing.salvaged or end.run)
    return replace(step, end=replace(end, closing=closing))
