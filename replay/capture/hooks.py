"""What is patched while anything is being recorded, and only then: threads, HTTP clients, and each framework that
`replay.instrument` has named."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from replay.capture.http import clients
from replay.capture.import_hook import when_imported
from replay.capture.threads import carrying_frames

Hook = Callable[[], AbstractContextManager[None]]


@contextmanager
def _keeping_memory() -> Iterator[None]:
    """A replay must not write to a graph's lasting memory, whether or not its nodes are recorded."""
    with ExitStack() as stack:

        def capture(_: object) -> None:
            from replay.capture.frameworks import langgraph_memory

            stack.enter_context(langgraph_memory.capturing())

        stack.enter_context(when_imported(["langgraph.graph"], capture))
        yield


HOOKS: list[Hook] = [carrying_frames, clients.capturing, _keeping_memory]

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
