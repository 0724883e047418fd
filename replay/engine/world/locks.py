"""Tools take turns with a resource, across threads and tasks. A step inside one that holds it may take it too."""

import os
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING

from replay.engine.calls.styles import Sleeper

if TYPE_CHECKING:
    from replay.engine.calls.steps import OpenStep

_guard = threading.RLock()
_holders: "dict[Hashable, list[OpenStep]]" = {}
_waiting: "dict[OpenStep, tuple[Sequence[Hashable], Sleeper]]" = {}


def _forget() -> None:
    """A forked process has none of the threads that hold them."""
    global _guard
    _guard = threading.RLock()
    _holders.clear()
    _waiting.clear()


os.register_at_fork(after_in_child=_forget)


def _line(step: "OpenStep | None") -> "Iterator[OpenStep]":
    while step is not None:
        yield step
        step = step.parent


def _blockers(step: "OpenStep", wanted: Sequence[Hashable]) -> "list[OpenStep]":
    line = list(_line(step))
    return [stack[-1] for key in wanted if (stack := _holders.get(key)) and stack[-1] not in line]


def _would_deadlock(step: "OpenStep", wanted: Sequence[Hashable]) -> bool:
    """Whether those it waits for wait, through steps inside them, for a step around it."""
    line, pending, seen = set(_line(step)), _blockers(step, wanted), set()
    while pending:
        holder = pending.pop()
        if holder in line:
            return True
        if holder not in seen:
            seen.add(holder)
            for waiter, (keys, _) in _waiting.items():
                pending += _blockers(waiter, keys) if holder in _line(waiter) else ()
    return False


async def acquire(step: "OpenStep", wanted: Sequence[Hashable], sleeper: Sleeper | None) -> bool:
    """Take all at once. False, with none taken, if waiting could never end."""
    try:
        while True:
            with _guard:
                if not _blockers(step, wanted):
                    for key in wanted:
                        _holders.setdefault(key, []).append(step)
                    return True
                if sleeper is None or _would_deadlock(step, wanted):
                    return False
                _waiting[step] = wanted, sleeper
            await sleeper.sleep(0.25)
            step.session.raise_if_stopped(step.parent)
    finally:
        with _guard:
            _waiting.pop(step, None)


def release(step: "OpenStep") -> None:
    with _guard:
        for key, stack in list(_holders.items()):
            if step in stack:
                stack.remove(step)
                if not stack:
                    del _holders[key]
        for _, sleeper in _waiting.values():
            sleeper.wake()
