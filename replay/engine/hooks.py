"""What is patched while anything is being recorded, and only then.

Threads, thread pools and asyncio tasks are made to carry the frame of the code that started them. HTTP
clients are captured, and `replay.instrument` adds a hook for each framework.
"""

import concurrent.futures
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from replay.capture import context
from replay.capture.context import Frame, Stop
from replay.engine.watching import waits

if TYPE_CHECKING:
    from replay.engine.session import Session

Hook = Callable[[], AbstractContextManager[None]]


@contextmanager
def patched(owner: Any, name: str, replace: Callable[[Any], Any]) -> Iterator[None]:
    """Replace an attribute with `replace(original)`. If another has patched over it since, it stays."""
    original, own = getattr(owner, name), vars(owner).get(name)
    replacement = functools.wraps(original)(replace(original))
    setattr(owner, name, staticmethod(replacement) if isinstance(own, staticmethod | classmethod) else replacement)
    try:
        yield
    finally:
        if getattr(owner, name) is replacement:
            if own is None:
                delattr(owner, name)  # It was inherited.
            else:
                setattr(owner, name, own)


def _spawned() -> Frame | None:
    frame = context.variable.get()
    return frame.spawn() if frame is not None and frame.session is not None else None


def _thread_start(original: Any) -> Any:
    def start(thread: threading.Thread) -> None:
        frame = _spawned()
        if frame is not None and frame.session is not None:
            body = thread.run

            def run() -> None:
                context.variable.set(frame)
                try:
                    body()
                except Stop:
                    pass  # Latched: the run's other threads raise it too.
                finally:
                    vars(thread).pop("run", None)

            vars(thread)["run"] = run
            if not thread.daemon:
                frame.session.background.append(lambda: not thread.is_alive())
        original(thread)

    return start


def _pool_submit(original: Any) -> Any:
    def submit(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        frame = _spawned()
        if frame is None or frame.session is None:
            return original(pool, function, *args, **kwargs)

        def work() -> Any:
            with context.inside(frame):
                return function(*args, **kwargs)

        with context.inside(None):  # A thread that the pool starts now will serve other steps later.
            future: Future[Any] = original(pool, work)
        frame.session.background.append(future.done)
        waits.follow(future, function, frame.session.given_up)
        return future

    return submit


def _create_task(original: Any) -> Any:
    def create_task(loop: Any, coroutine: Any, **options: Any) -> Any:
        frame = _spawned()
        if frame is None or options.get("context") is not None:
            return original(loop, coroutine, **options)
        with context.inside(frame):  # The task copies the context that it is created in.
            return original(loop, coroutine, **options)

    return create_task


@contextmanager
def _spawning() -> Iterator[None]:
    import asyncio

    with (
        patched(threading.Thread, "start", _thread_start),
        patched(ThreadPoolExecutor, "submit", _pool_submit),
        patched(Future, "result", waits.result),
        patched(concurrent.futures, "wait", waits.wait),
        patched(concurrent.futures, "as_completed", waits.as_completed),
        patched(asyncio.BaseEventLoop, "create_task", _create_task),
    ):
        yield


def _traffic() -> AbstractContextManager[None]:
    from replay.traffic.installing import capturing

    return capturing()


HOOKS: list[Hook] = [_spawning, _traffic]

REVIEWS: "list[Callable[[Session], None]]" = []
"""Each looks over a run as it ends, and may warn."""

_guard = threading.RLock()
_users = 0
_installed = ExitStack()


def add(hook: Hook) -> None:
    """Install a hook in every recording from now on, and in those that are open."""
    with _guard:
        if _users:
            _installed.enter_context(hook())
        HOOKS.append(hook)


@contextmanager
def reviewing(review: "Callable[[Session], None]") -> Iterator[None]:
    REVIEWS.append(review)
    try:
        yield
    finally:
        REVIEWS.remove(review)


@contextmanager
def installed() -> Iterator[None]:
    global _users
    try:
        with _guard:
            _users += 1
            if _users == 1:
                for hook in HOOKS:
                    _installed.enter_context(hook())
        yield
    finally:
        with _guard:
            _users -= 1
            if _users == 0:
                _installed.close()
