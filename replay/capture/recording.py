"""`replay.recording()`: records the runs of a live application, in its own process."""

import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from replay.capture import entry_point, hooks, turns
from replay.engine import provenance, run_end
from replay.engine.calls.replies import Reply
from replay.engine.calls.styles import ASYNC, SYNC, Style, drive
from replay.engine.context import Frame, current, inside
from replay.engine.conversations import as_turn
from replay.engine.journal import Journal, report_loss
from replay.engine.plans import Plan
from replay.engine.session import Session
from replay.engine.systems import System
from replay.engine.world import sharing
from replay.inputs.tasks import Task
from replay_store import processes
from replay_store.codec.decode import decode
from replay_store.codec.encode import Encoded, encode_result, from_tree
from replay_store.database import StorePath
from replay_store.errors import DecodeError, StoreError
from replay_store.records import Run
from replay_store.store import Store


class Recording:
    """An open `replay.recording()` block."""

    def __init__(self, store: Store | None) -> None:
        self.runs: list[int] = []
        """The runs recorded so far."""
        self.error: StoreError | None = None
        """Why the recording stopped, if it did. The application is not stopped with it."""
        self._store = store
        self._pid = os.getpid()
        self._commit = provenance.commit(Path.cwd())
        self._open: set[Session] = set()
        self._left = False

    def call(self, system: System, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return drive(self._call(SYNC, system, args, kwargs)).deliver()

    async def call_async(self, system: System, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return (await self._call(ASYNC, system, args, kwargs)).deliver()

    async def _call(self, style: Style, system: System, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Reply:
        with self._run(system, args, kwargs) as (frame, task, function):
            with inside(frame):
                reply = await style.run(lambda: function(*args, **kwargs))
            await self._conclude(style, frame, system, task, reply)
            return reply

    def stream(self, system: System, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A system that yields: its output is the list of what it yielded."""

        def items() -> Generator[Any, Any, Any]:
            with self._run(system, args, kwargs) as (frame, task, function):
                inner, seen, sent = function(*args, **kwargs), list[Any](), None
                while True:
                    with inside(frame):
                        reply = drive(SYNC.advance(inner, Reply(sent)))
                    if reply.is_last:
                        drive(self._conclude(SYNC, frame, system, task, Reply(seen, reply.error)))
                        return reply.deliver()
                    seen.append(reply.value)
                    sent = yield reply.value

        async def async_items() -> AsyncGenerator[Any, Any]:
            with self._run(system, args, kwargs) as (frame, task, function):
                inner, seen, sent = function(*args, **kwargs), list[Any](), None
                while True:
                    with inside(frame):
                        reply = await ASYNC.advance(inner, Reply(sent))
                    if reply.is_last:
                        await self._conclude(ASYNC, frame, system, task, Reply(seen, reply.error))
                        reply.deliver()
                        return
                    seen.append(reply.value)
                    sent = yield reply.value

        return async_items() if inspect.isasyncgenfunction(system.function) else items()

    @contextmanager
    def _run(
        self, system: System, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[tuple[Frame | None, Task, Callable[..., Any]]]:
        given = system.input_of(args, kwargs)
        encoded = encode_result(given)
        try:
            task = Task(decode(encoded.tree))  # The system may change its own copy.
        except DecodeError:
            task = Task(given)
        session = self._begin(system, given, encoded)
        if session is None:
            yield None, task, system.function
            return
        self._open.add(session)
        try:
            yield (
                session.root,
                task,
                system.function if system.session is None else as_turn(system, session.journal.turn),
            )
        finally:
            if not session.closed:
                session.end(run_end.interrupted("The call was abandoned."))
            self._open.discard(session)
            self._close_when_idle()

    def _begin(self, system: System, given: Any, task_input: Encoded) -> Session | None:
        store = self._store
        if store is None or self.error is not None or os.getpid() != self._pid:
            return None
        try:
            run = Run(
                system=provenance.locate(system.function),
                input=store.put(task_input if system.session is None else from_tree([task_input.tree])),
                process=processes.identify(self._pid),
                started_at=provenance.now(),
                setup=provenance.setup_of(system, Path.cwd(), store.path, self._commit),
            )
            conversation = None if system.session is None else system.conversation_of(given)
            turn = None if conversation is None else turns.next_turn(store, run, conversation, self.lose)
            journal = turn or Journal(store, store.append(run), self.lose)
        except StoreError as error:
            self.lose(error)
            return None
        if journal.run is not None and (turn is None or journal.run not in self.runs):
            self.runs.append(journal.run)
        session = Session(journal, Plan(fire=True), system=system.function)
        if conversation is not None and turn is None:
            session.warn(f"A turn of conversation {conversation} was still going on, so this is a run of its own.")
        session.world.start()
        return session

    async def _conclude(self, style: Style, frame: Frame | None, system: System, task: Task, reply: Reply) -> None:
        if frame is not None and frame.session is not None:
            frame.session.end(await run_end.conclude(frame.session, style, system.check, task, reply))

    def lose(self, error: StoreError) -> None:
        if self.error is None:
            self.error = error
            report_loss(error)

    def leave(self) -> None:
        self._left = True
        self._close_when_idle()

    def _close_when_idle(self) -> None:
        """A run that outlives the block is still recorded to its end."""
        if self._left and not self._open and (store := self._store) is not None:
            self._store = None
            sharing.release(store)
            store.close()


@contextmanager
def recording(store: StorePath = None) -> Iterator[Recording]:
    """Record every call of a system, from any thread, while the block is open.

    The program acts on the real world, as it would unrecorded. If the store fails, the program
    goes on and is told through `logging`. Inside a run that a command started, this does nothing.
    """
    frame = current()
    if frame is not None and not (frame.session and frame.session.closed):
        yield Recording(None)
        return
    try:
        opened = Recording(Store(store, "create"))
    except StoreError as error:
        opened = Recording(None)
        opened.lose(error)
    with ExitStack() as stack:
        stack.enter_context(hooks.installed())
        stack.callback(opened.leave)
        entry_point.recordings.append(opened)
        stack.callback(entry_point.recordings.remove, opened)
        yield opened
