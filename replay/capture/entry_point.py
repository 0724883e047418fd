"""`@replay.system`: marks the function whose every call is one run."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, TypeVar, overload

from replay.engine.context import current
from replay.engine.systems import System
from replay.engine.wrappers import delegating
from replay.inputs.tasks import Check

if TYPE_CHECKING:
    from replay.capture.recording import Recording

F = TypeVar("F", bound=Callable[..., Any])


recordings: "list[Recording]" = []
"""The `replay.recording()` blocks that are open in this process."""


@overload
def system(function: F, /, *, check: Check | None = ..., deterministic: bool = ..., session: str | None = ...) -> F: ...
@overload
def system(*, check: Check | None = ..., deterministic: bool = ..., session: str | None = ...) -> Callable[[F], F]: ...
def system(
    function: Any = None, /, *, check: Check | None = None, deterministic: bool = False, session: str | None = None
) -> Any:
    """Mark the entry point.

    check
        Takes the task and the output. Returns a bool, or a mapping of metrics, with "passed" unless they are
        all scores.
    deterministic
        The same input always gives the same run, so that one pair of trials settles a swap.
    session
        The argument that joins calls into one run, as the turns of a conversation.
    """

    def decorator(target: Any) -> Any:
        wrapper = _wrap(told := System(target, check, deterministic, session))
        wrapper.__replay_system__ = told
        return wrapper

    return decorator if function is None else decorator(function)


def _recording() -> "Recording | None":
    """Who records a system's call made here. Inside a run, it is a plain call."""
    frame = current()
    if frame is None:
        return recordings[-1] if recordings else None
    if frame.session is not None and frame.session.importing:
        raise frame.session.stop(
            "input",
            'The module calls its system while being imported. Put that call under `if __name__ == "__main__":`.',
        )
    return recordings[-1] if recordings and frame.session is not None and frame.session.closed else None


def _wrap(told: System) -> Any:
    function = told.function

    def plain(*args: Any, **kwargs: Any) -> Any:
        recording = _recording()
        if recording is None:
            return function(*args, **kwargs)
        return recording.call(told, args, kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        recording = _recording()
        if recording is None:
            return await function(*args, **kwargs)
        return await recording.call_async(told, args, kwargs)

    def open_stream(*args: Any, **kwargs: Any) -> Any:
        recording = _recording()
        return function(*args, **kwargs) if recording is None else recording.stream(told, args, kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from open_stream(*args, **kwargs))

    wrapper: Callable[..., Any] = plain
    if inspect.isasyncgenfunction(function):
        wrapper = delegating(open_stream)
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.iscoroutinefunction(function):
        wrapper = coroutine
    return functools.wraps(function)(wrapper)
