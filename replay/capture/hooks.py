"""What is patched while anything is being recorded, and only then: threads, HTTP clients, and each framework that
`replay.instrument` has named."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from replay.capture.http import clients
from replay.capture.threads import carrying_frames

Hook = Callable[[], AbstractContextManager[None]]

HOOKS: list[Hook] = [carrying_frames, clients.capturing]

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
