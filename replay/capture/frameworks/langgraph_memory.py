"""LangGraph's checkpointers and stores that outlive the process.

What a thread or a namespace holds is recorded when a run first touches it. A run that a command started then works on
a copy in memory, so it never writes to the real one.
"""

import inspect
import sys
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import UTC
from typing import Any

import msgspec
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore, Item, SearchOp
from langgraph.store.memory import InMemoryStore

from replay.capture.patches import patched
from replay.engine.calls.styles import collect, drive
from replay.engine.context import Frame, current
from replay.engine.session import Session
from replay.engine.world.states import Scan
from replay_store.codec.decode import decode
from replay_store.codec.encode import encode_result
from replay_store.codec.exceptions import summary

MAX_ITEMS = 10_000
"""Of one thread or namespace."""

_reading: ContextVar[bool] = ContextVar("replay_reading_memory", default=False)
"""We are, so the real methods serve."""
_held: "weakref.WeakKeyDictionary[Session, dict[str, _Held]]" = weakref.WeakKeyDictionary()
_BACKENDS = ("langgraph.store.", "langgraph.checkpoint.")
_NO_DATA = ("config_specs", "get_next_version", "with_allowlist")


class _Held:
    """The checkpointers or the stores of one class, in one run. A part is a thread or a namespace."""

    copy: Any

    def __init__(self, real: Any) -> None:
        self.name = type(real).__name__
        self.loaded: set[tuple[str, ...]] = set()

    def parts_in(self, method: str, arguments: dict[str, Any]) -> list[tuple[str, ...]]:
        raise NotImplementedError

    async def read(self, real: Any, part: tuple[str, ...], *, awaiting: bool) -> list[Any]:
        raise NotImplementedError

    def fill(self, items: list[Any]) -> None:
        raise NotImplementedError

    def has(self, part: tuple[str, ...]) -> bool:
        return any(part[:length] in self.loaded for length in range(len(part) + 1))


class _Threads(_Held):
    def __init__(self, real: Any) -> None:
        super().__init__(real)
        self.copy = InMemorySaver(serde=real.serde)

    def parts_in(self, method: str, arguments: dict[str, Any]) -> list[tuple[str, ...]]:
        settings = (arguments.get("config") or {}).get("configurable", {})
        threads = [each for name, each in (arguments | settings).items() if name.endswith("thread_id")]
        return [(str(thread),) for thread in threads] or [()]

    async def read(self, real: Any, part: tuple[str, ...], *, awaiting: bool) -> list[Any]:
        config, limit = {"configurable": {"thread_id": part[0]}} if part else None, MAX_ITEMS + 1
        found = await collect(real.alist(config, limit=limit)) if awaiting else list(real.list(config, limit=limit))
        return [list(each) for each in reversed(found)]

    def fill(self, items: list[Any]) -> None:
        for config, checkpoint, metadata, parent, writes in items:
            if not self.has((config["configurable"]["thread_id"],)):
                after = parent or {"configurable": config["configurable"] | {"checkpoint_id": None}}
                self.copy.put(after, checkpoint, metadata, checkpoint["channel_versions"])
                for task in dict.fromkeys(task for task, _, _ in writes or ()):
                    self.copy.put_writes(config, [(name, value) for by, name, value in writes if by == task], task)


class _NewestFirst(InMemoryStore):  # type: ignore[misc]
    """As LangGraph's stores on SQLite and PostgreSQL search."""

    def batch(self, ops: Any) -> Any:
        others = super().batch
        return [self._search(op) if isinstance(op, SearchOp) else others([op])[0] for op in ops]

    async def abatch(self, ops: Any) -> Any:
        return self.batch(ops)

    def _search(self, op: Any) -> list[Any]:
        [found] = super().batch([op._replace(offset=0, limit=sys.maxsize)])
        found.sort(key=lambda item: item.updated_at.replace(tzinfo=item.updated_at.tzinfo or UTC), reverse=True)
        return list(found[op.offset : op.offset + op.limit])


class _Namespaces(_Held):
    def __init__(self, real: Any) -> None:
        super().__init__(real)
        self.copy = _NewestFirst()
        self.ranks = bool(getattr(real, "index_config", None))

    def parts_in(self, method: str, arguments: dict[str, Any]) -> list[tuple[str, ...]]:
        asked = [op._asdict() for op in arguments["ops"]] if "ops" in arguments else [arguments]
        return [tuple(each.get("namespace") or each.get("namespace_prefix") or ()) for each in asked]

    async def read(self, real: Any, part: tuple[str, ...], *, awaiting: bool) -> list[Any]:
        found = (real.asearch if awaiting else real.search)(part, limit=MAX_ITEMS + 1, refresh_ttl=False)
        items = await found if awaiting else found
        return [[each.namespace, each.key, each.value, each.created_at, each.updated_at] for each in items]

    def fill(self, items: list[Any]) -> None:
        for namespace, key, value, created, updated in items:
            if not self.has(namespace := tuple(namespace)):
                item = Item(value=value, key=key, namespace=namespace, created_at=created, updated_at=updated)
                self.copy._data[namespace][key] = item


@contextmanager
def capturing() -> Iterator[None]:
    with ExitStack() as stack:
        for base, in_memory, kind in (
            (BaseCheckpointSaver, InMemorySaver, _Threads),
            (BaseStore, InMemoryStore, _Namespaces),
        ):
            stack.enter_context(patched(base, "__getattribute__", _intercepting(base, in_memory, kind)))
        yield


def _intercepting(base: type, in_memory: type, kind: type[_Held]) -> Callable[[Any], Any]:
    """Each backend overrides the methods, and may be imported at any time. All look them up here."""
    methods = {name for name, each in vars(base).items() if callable(each) and name[0] != "_"} - set(_NO_DATA)

    def replace(original: Any) -> Any:
        def get(real: Any, name: str) -> Any:
            found = original(real, name)
            if name not in methods or isinstance(real, in_memory) or _reading.get():
                return found
            if (frame := current()) is None or frame.session is None:
                return found
            if sys._getframe(1).f_globals.get("__name__", "").startswith(_BACKENDS):  # As in a store's own task.
                return found
            if frame.session.closed and frame.session.world.folder is None:
                return found
            held = _held.setdefault(frame.session, {})
            held[type(real).__name__] = held.get(type(real).__name__) or kind(real)
            return _Access(frame, held[type(real).__name__], real, getattr(base, name), found).method()

        return get

    return replace


class _Access:
    """One call of a method."""

    def __init__(self, frame: Frame, held: _Held, real: Any, declared: Any, own: Any) -> None:
        assert frame.session is not None
        self._frame, self._session, self._held, self._real = frame, frame.session, held, real
        self._declared, self._is_private = declared, frame.session.world.folder is not None
        self._serving = getattr(held.copy, declared.__name__) if self._is_private else own

    def method(self) -> Callable[..., Any]:
        def plain(*args: Any, **kwargs: Any) -> Any:
            args = drive(self._prepare(args, kwargs, awaiting=False))
            return self._serving(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            args = await self._prepare(args, kwargs, awaiting=True)
            return await self._serving(*args, **kwargs)

        async def items(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            async for item in self._serving(*await self._prepare(args, kwargs, awaiting=True), **kwargs):
                yield item

        if inspect.isasyncgenfunction(self._declared):
            return items
        return coroutine if inspect.iscoroutinefunction(self._declared) else plain

    async def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, awaiting: bool) -> tuple[Any, ...]:
        """Load the parts that it touches. Gives its arguments, of which one may have been an iterator."""
        held, name = self._held, self._declared.__name__
        args = tuple(list(each) if isinstance(each, Iterator) else each for each in args)
        arguments = dict(zip(list(inspect.signature(self._declared).parameters)[1:], args, strict=False)) | kwargs
        if self._is_private and arguments.get("query") and getattr(held, "ranks", False):
            reason = f'A search of {held.name} by meaning cannot be replayed. Make it in a tool with effect="read".'
            if self._session.plan.parent is not None:
                raise self._frame.stop("blocked", reason)
            self._serving = object.__getattribute__(self._real, name)
        for part in held.parts_in(name, arguments):
            if not held.has(part):
                await self._load(part, awaiting=awaiting)
        return args

    async def _load(self, part: tuple[str, ...], *, awaiting: bool) -> None:
        held, world = self._held, self._session.world
        key = f"{held.name} {'/'.join(part)}"
        try:
            if self._is_private or not world.has_noted(key):
                state = world.recorded_state(key) or await self._read(part, awaiting=awaiting)
                world.note_start(key, state)
                if self._is_private:
                    entries = sorted(world.states.manifest(state).items(), key=lambda each: int(each[0]))
                    held.fill([decode(msgspec.json.decode(world.states.part(entry))) for _, entry in entries])
        except Exception as error:
            reason = f"The state of {key} cannot be {'restored' if self._is_private else 'recorded'}: {summary(error)}"
            if self._is_private:
                raise self._frame.stop("blocked", reason) from None
            self._session.warn(f"This run cannot be replayed. {reason}")
        held.loaded.add(part)

    async def _read(self, part: tuple[str, ...], *, awaiting: bool) -> str:
        token, scan = _reading.set(True), Scan({}, {})
        try:
            items = await self._held.read(self._real, part, awaiting=awaiting)
        finally:
            _reading.reset(token)
        if len(items) > MAX_ITEMS:
            raise ValueError(f"it holds more than {MAX_ITEMS:,} items")
        for at, encoded in enumerate(map(encode_result, items)):
            if encoded.unstorable:
                raise ValueError(encoded.unstorable)
            scan.add(str(at), encoded.text)
        if items and self._session.plan.parent is not None:
            self._session.warn(f"The recording has no state of {self._held.name} {'/'.join(part)}, so today's is used.")
        return self._session.world.states.keep(scan, {})
