"""Makes threads, thread pools and asyncio tasks carry the frame of the code that started them."""

import concurrent.futures
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from replay.capture.patches import patched
from replay.engine import context
from replay.engine.context import Frame, Stop
from replay.engine.state import waits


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
                # A process pool's thread lives as long as the pool, and is done when it has no jobs.
                frame.session.wait_for(lambda: not (thread.is_alive() and getattr(thread, "pending_work_items", True)))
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
        frame.session.follow_job(future, function)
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
def carrying_frames() -> Iterator[None]:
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
