"""Wraps a function in one of the same sort, which is a plain call outside a run."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from replay.engine.context import current, inside
from replay.engine.definitions import Definition


def _sort_of(function: Any, test: Callable[[Any], bool]) -> bool:
    return test(function) or (not inspect.isroutine(function) and test(type(function).__call__))


@functools.cache
def _calls() -> Any:
    """The engine is imported by the first call in a run, and not with the decorators."""
    from replay.engine.calls import functions

    return functions


def wrap(definition: Definition) -> Any:
    function = definition.function
    # A plain decorator over an `async def` hands the coroutine on. One that runs it cannot be called in a loop.
    hides_coroutine = inspect.iscoroutinefunction(inspect.unwrap(function))

    def plain(*args: Any, **kwargs: Any) -> Any:
        frame = current()
        if frame is None:
            return function(*args, **kwargs)
        if frame.lets_through(definition):
            with inside(frame.passing(definition)):
                return frame.call_unrecorded(definition, args, kwargs)
        functions = _calls()
        if hides_coroutine and functions.loop_is_running():
            return functions.call_async(definition, frame, args, kwargs)
        return functions.call(definition, frame, args, kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        frame = current()
        if frame is None:
            return await function(*args, **kwargs)
        if frame.lets_through(definition):
            with inside(frame.passing(definition)):
                result = frame.call_unrecorded(definition, args, kwargs)
                return await result if inspect.isawaitable(result) else result
        return await _calls().call_async(definition, frame, args, kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        frame = current()
        if frame is None:
            return (yield from function(*args, **kwargs))
        if frame.lets_through(definition):
            return (yield from frame.call_unrecorded(definition, args, kwargs))
        from replay.engine.calls import streams

        return (yield from streams.stream(definition, frame, args, kwargs))

    def open_async(*args: Any, **kwargs: Any) -> Any:
        frame = current()
        if frame is None:
            return function(*args, **kwargs)
        if frame.lets_through(definition):
            return frame.call_unrecorded(definition, args, kwargs)
        from replay.engine.calls import streams

        return streams.AsyncStream(definition, frame, args, kwargs)

    wrapper: Callable[..., Any] = plain
    if _sort_of(function, inspect.isasyncgenfunction):
        wrapper = delegating(open_async)
    elif _sort_of(function, inspect.isgeneratorfunction):
        wrapper = generator
    elif _sort_of(function, inspect.iscoroutinefunction):
        wrapper = coroutine
    vars(wrapper)["__replay_step__"] = True
    return functools.wraps(function)(wrapper)


def send_unwatched(generator: Any, value: Any = None) -> Any:
    """Ask an async generator for an item, unknown to the event loop. Its wrapper closes it, and a
    loop that shuts down would otherwise close both at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(value)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def delegating(open_inner: Callable[..., Any]) -> Callable[..., AsyncGenerator[Any, Any]]:
    """The `yield from` that async generators lack."""

    async def outer(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = open_inner(*args, **kwargs)
        pending = send_unwatched(inner)
        while True:
            try:
                item = await pending
            except StopAsyncIteration:
                return
            try:
                sent = yield item
            except GeneratorExit:
                await inner.aclose()
                raise
            except BaseException as error:
                pending = inner.athrow(error)
            else:
                pending = inner.asend(sent)

    return outer
