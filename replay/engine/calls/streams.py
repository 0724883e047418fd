"""A recorded call of a generator: one step, whose output is the list of its items.

The step starts when the first item is asked for. Items pass through as they come, and are committed when
the generator ends or is abandoned.
"""

import inspect
from collections import deque
from collections.abc import Generator, Iterable
from typing import Any

from replay.engine.calls import live, reuse
from replay.engine.calls.arguments import Call
from replay.engine.calls.replies import Reply
from replay.engine.calls.steps import OpenStep
from replay.engine.calls.styles import ASYNC, SYNC, Style, drive, is_cancellation
from replay.engine.calls.substitution import Substitution
from replay.engine.context import Frame, Stop, inside
from replay.engine.definitions import Definition
from replay.engine.playback import divergence
from replay_store.codec.decode import decode
from replay_store.codec.encode import digest_of, encode_result, from_tree
from replay_store.codec.exceptions import summary
from replay_store.errors import DecodeError
from replay_store.records import Ending

_CLOSE = Reply(error=GeneratorExit())


def stream(
    definition: Definition, frame: Frame, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Generator[Any, Any, Any]:
    opened, given = _Stream(SYNC, frame, Call(definition, args, kwargs)), Reply()
    while not (reply := drive(opened.advance(given))).is_last:
        try:
            given = Reply((yield reply.value))
        except BaseException as error:
            given = Reply(error=error)
    return reply.deliver()


class AsyncStream:
    """The part of an async generator that `wrappers.delegating` drives."""

    def __init__(self, definition: Definition, frame: Frame, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._opened = _Stream(ASYNC, frame, Call(definition, args, kwargs))

    async def _next(self, given: Reply) -> Any:
        reply = await self._opened.advance(given)
        if reply.done:
            raise StopAsyncIteration
        return reply.deliver()

    async def asend(self, value: Any) -> Any:
        return await self._next(Reply(value))

    async def athrow(self, error: BaseException) -> Any:
        if is_cancellation(error):  # How an event loop that shuts down closes a generator that was left unread.
            await self.aclose()
            raise error
        return await self._next(Reply(error=error))

    async def aclose(self) -> None:
        (await self._opened.advance(_CLOSE)).deliver()


class _Stream:
    def __init__(self, style: Style, frame: Frame, call: Call) -> None:
        self.style = style
        self.step = OpenStep(style, frame, call)
        self.started = False
        self.ended = False
        self.generator: Any = None
        self.queued: deque[Any] = deque()
        self.last = Reply(done=True)
        """How the queued items end."""
        self.trees: list[Any] = []
        """The items so far, encoded as they came unless they are to be packed."""
        self.tail: deque[Any] = deque(maxlen=4)
        """The last items, which is where providers report usage."""
        self.sent: dict[str, Any] = {}
        """What the consumer sent or threw in, by how many items it had by then."""
        self.recorded_sent: dict[str, Any] = {}
        self.substitution = None if self.step.swap is None else Substitution(self.step, stream=True)

    async def advance(self, given: Reply) -> Reply:
        try:
            if not self.started:
                self.started = True
                await self._open()
            reply = await self._next(given)
        except BaseException as error:
            self.step.footprint.leave()
            if isinstance(given.error, GeneratorExit) and self.step.number:  # Its closing was itself cut off.
                self._end(Reply(), "abandoned")
            elif is_cancellation(error) and self.step.number:
                self._end(Reply(error=error), "cancelled")
            self.step.session.stream_ended(self)
            raise
        if isinstance(given.error, GeneratorExit):
            self._end(reply, "abandoned")
        elif reply.is_last:
            self._end(reply, None)
            self.step.session.raise_if_stopped(self.step.parent)
        else:
            self.trees.append(reply.value if self.step.definition.pack else encode_result(reply.value).tree)
            self.tail.append(reply.value)
        return reply

    async def _open(self) -> None:
        step = self.step
        await step.begin(stream=True)
        step.session.stream_opened(self, lambda: self._end(Reply(), "abandoned"))
        if self.substitution is not None:
            await self.substitution.prepare()
        if (reply := reuse.recorded_reply(step)) is not None:
            self._queue_recorded(reply)
        if step.reusing is None:
            await self._start_body()
        if self.substitution is not None:
            await self._substitute(self.substitution)

    async def _start_body(self) -> None:
        with inside(self.step.frame):
            made = await SYNC.run(live.body(self.step))
        if inspect.isgenerator(made.value) or inspect.isasyncgen(made.value):
            self.generator = made.value
        else:  # A stand-in's plain value, or an error in the arguments.
            self.queued = deque([] if made.error else _as_items(made.value))
            self.last = Reply(error=made.error, done=made.error is None)

    def _queue_recorded(self, reply: Reply) -> None:
        end = self.step.recorded and self.step.recorded.end
        exchange = (end and self.step.session.journal.store.tree(end.closing.exchange)) or {}
        try:
            self.last = Reply(decode(exchange.get("returned")), reply.error, done=reply.error is None)
        except DecodeError as error:
            self.step.give_up_reuse("unstorable", f"What it returned cannot be rebuilt: {error}.")
        else:
            self.queued, self.recorded_sent = self._items(reply.value), exchange.get("sent", {})

    def _items(self, output: Any) -> deque[Any]:
        return deque(() if output is None else self.step.definition.unpack(output))

    async def _substitute(self, substitution: Substitution) -> None:
        """The target first runs as far as it did when recorded. A verify leaves it to its consumer."""
        end = self.step.recorded and self.step.recorded.end
        if substitution.rehearsal:
            try:
                items = reuse.rebuild(self.step, self.step.recorded).value if self.step.recorded else []
            except DecodeError:
                items = []
            substitution.replace(Reply(items))
            return
        if self.step.rerouted_by is self.step and not substitution.rewords:
            return
        pack = self.step.definition.pack
        if self.generator is not None:
            store = self.step.session.journal.store
            wanted = len(store.tree(end.output) or ()) if end and end.ending == "abandoned" and not pack else None
            with inside(self.step.frame):
                while wanted is None or len(self.queued) < wanted:
                    reply = await self.style.advance(self.generator, Reply())
                    if reply.is_last:
                        self.last = reply
                        break
                    self.queued.append(reply.value)
                await self.style.advance(self.generator, _CLOSE)
            self.generator = None
            self.step.session.raise_if_stopped(self.step)
        if replaced := substitution.replace(Reply((pack or list)(list(self.queued)))):
            self.queued = self._items(replaced.value)
            self.last = Reply(self.last.value, replaced.error, done=replaced.error is None)

    @property
    def _swapped(self) -> bool:
        return self.substitution is not None and self.substitution.swapped

    async def _next(self, given: Reply) -> Reply:
        closing = isinstance(given.error, GeneratorExit)
        at = str(len(self.trees))
        if not closing and (given.error is not None or given.value is not None):
            self.sent[at] = encode_result(summary(given.error) if given.error else given.value).tree
        if self.generator is not None:
            with inside(self.step.frame):
                reply = await self.style.advance(self.generator, given)
            if self.step.requests is not None and self.step.requests.settle(reply.error):
                return await self._reuse_audited(given)
            if reply.is_last and not closing and not isinstance(reply.error, Stop):
                await self.step.wait_turn()
            return reply
        if closing:
            return Reply(done=True)
        if self.step.reusing and not self._swapped:
            if digest_of(self.sent.get(at)) != digest_of(self.recorded_sent.get(at)):
                raise divergence.overrun(self.step, "it was sent something other than it was when recorded")
        elif given.error is not None:
            return given
        return Reply(self.queued.popleft()) if self.queued else await self._run_out()

    async def _reuse_audited(self, given: Reply) -> Reply:
        with inside(self.step.frame):
            await self.style.advance(self.generator, _CLOSE)
        self.generator = None
        if (reply := reuse.recorded_reply(self.step)) is not None:
            self._queue_recorded(reply)
        if self.step.reusing is None:
            await self._start_body()
        return await self._next(given)

    async def _run_out(self) -> Reply:
        step = self.step
        end = step.recorded and step.recorded.end
        if step.reusing and not self._swapped and (end is None or end.ending in ("cancelled", "abandoned")):
            if end is None or end.ending == "cancelled":
                await reuse.wait_for_cancellation(step)
            raise divergence.overrun(step, "the program reads more of it than was read when it was recorded")
        await step.wait_turn()
        if step.reusing and not reuse.redo_edits(step):
            raise divergence.overrun(step, "what it changed in its arguments cannot be changed again")
        return self.last

    def _end(self, reply: Reply, ending: Ending | None) -> None:
        if self.ended:
            return
        self.ended = True
        step = self.step
        step.session.stream_ended(self)
        pack = step.definition.pack
        output = encode_result(pack(self.trees)) if pack else from_tree(self.trees)
        if step.reusing is None:
            returned = encode_result(reply.value).tree
            exchange = (
                from_tree({"sent": self.sent, "returned": returned}) if self.sent or returned is not None else None
            )
            live.end_ran(
                step, reply, output, swapped=self._swapped, ending=ending, exchange=exchange, chunks=list(self.tail)
            )
        elif self._swapped or (ending is not None and self.queued):
            changes = {"output": step.session.journal.put(output), "error": None, "exception": None}
            reuse.end_reused(
                step, origin="swapped" if self._swapped else "reused", ending=ending or "returned", **changes
            )
        else:
            reuse.end_reused(step)


def _as_items(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
