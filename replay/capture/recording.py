"""`replay.recording()`: records the runs of a live application, in its own process."""

import atexit
import importlib
import inspect
import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from replay.capture import entry_point, hooks, turns
from replay.capture.live_store import LiveStore
from replay.engine import provenance, run_end
from replay.engine.calls.replies import Reply
from replay.engine.calls.styles import ASYNC, SYNC, Style, drive
from replay.engine.context import Frame, current, inside
from replay.engine.conversations import as_turn
from replay.engine.journal import Journal
from replay.engine.plans import Plan
from replay.engine.session import Session
from replay.engine.systems import System
from replay.inputs.tasks import Task
from replay_store import processes
from replay_store.codec.decode import decode
from replay_store.codec.encode import Encoded, encode_result, from_tree
from replay_store.database import StorePath, locate
from replay_store.errors import DecodeError, StoreError
from replay_store.records import Run
from replay_store.store import Store

_IMPORTED_LATE = ("replay.engine.calls.functions", "replay.engine.calls.streams", "zstandard")
"""A process that is forked while another thread imports one of these would wait for that thread for ever."""


class Recording:
    """An open `replay.recording()` block."""

    def __init__(self, live: LiveStore | None) -> None:
        self.runs: list[int] = []
        """The runs recorded so far."""
        self._live = live
        self._gaps: set[str] = set()
        self._commit = provenance.commit(Path.cwd())

    @property
    def error(self) -> StoreError | None:
        """Why the recording last stopped, if it ever did. The application is not stopped with it."""
        return self._live.error if self._live else None

    @property
    def lost(self) -> int:
        """How many calls were not recorded whole."""
        return self._live.lost if self._live else 0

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
        live, session = self._live, None
        if live is None or (store := live.borrow()) is None:
            self._note_gap(system, given)
            yield None, task, system.function
            return
        try:
            if (session := self._begin(store, live.fail, system, given, encoded)) is None:
                yield None, task, system.function
            else:
                function = system.function if system.session is None else as_turn(system, session.journal.turn)
                yield session.root, task, function
        finally:
            if session is not None and not session.closed:
                session.end(run_end.interrupted("The call was abandoned."))
            if session is None or session.journal.failure or not isinstance(session.journal, turns.TurnJournal):
                self._note_gap(system, given)
            if self._gaps and session is not None and session.journal.failure is None:
                turns.note_gaps(store, self._gaps)
            live.give_back(store, session.journal if session else None)

    def _note_gap(self, system: System, given: Any) -> None:
        """If this call was a turn, its conversation lacks it."""
        if self._live and system.session is not None and (conversation := system.conversation_of(given)) is not None:
            self._gaps.add(turns.key_of(provenance.locate(system.function), conversation))

    def _begin(
        self, store: Store, fail: Callable[[StoreError], None], system: System, given: Any, task_input: Encoded
    ) -> Session | None:
        try:
            run = Run(
                system=provenance.locate(system.function),
                input=store.put(task_input if system.session is None else from_tree([task_input.tree])),
                process=processes.identify(os.getpid()),
                started_at=provenance.now(),
                setup=provenance.setup_of(system, Path.cwd(), store.path, self._commit),
            )
            conversation = None if system.session is None else system.conversation_of(given)
            turn = None if conversation is None else turns.next_turn(store, run, conversation, fail)
            journal = turn or Journal(store, store.append(run), fail)
        except StoreError as error:
            fail(error)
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


def _after_fork() -> None:
    for each in entry_point.recordings:
        if each._live is not None:
            each._live.start_afresh()


os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def recording(store: StorePath = None) -> Iterator[Recording]:
    """Record every call of a system, from any thread or forked process, while the block is open.

    The program acts on the real world, as it would unrecorded. If the store fails, the program
    goes on and is told through `logging`, and each later call tries the store again.
    Inside a run that a command started, this does nothing.
    """
    frame = current()
    if frame is not None and not (frame.session and frame.session.closed):
        yield Recording(None)
        return
    for module in _IMPORTED_LATE:
        importlib.import_module(module)
    opened = Recording(live := LiveStore(locate(store)))
    with ExitStack() as stack:
        stack.enter_context(hooks.installed())
        stack.callback(live.leave)
        entry_point.recordings.append(opened)
        stack.callback(entry_point.recordings.remove, opened)
        atexit.register(stack.close)  # A server's module may open the block and never leave it.
        stack.callback(atexit.unregister, stack.close)
        yield opened
