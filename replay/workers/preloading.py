"""Imports a program's libraries once, in the server, without letting runs share anything through them."""

import contextlib
import gc
import importlib
import os
import select
import selectors
import signal
import socket
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from replay.engine.context import INSIDE_REPLAY
from replay.engine.definitions import defined
from replay.engine.provenance import is_installed
from replay.engine.state import dice
from replay.engine.world.resource import PRIVATE_PATHS
from replay.workers.jobs import Program
from replay_store.codec import secrets

_OURS = ("replay", "replay_store")
_generators: list[Any] = []
_forgone = False


def forgo() -> None:
    """In a worker: importing a library has shown in the run's output, so every run must import it for itself."""
    global _forgone
    _forgone = True


def _changed_variables(before: dict[Any, Any]) -> set[str]:
    changed = {os.fsdecode(name) for name, _ in secrets.raw_environment().items() ^ before.items()}
    return changed - {INSIDE_REPLAY, PRIVATE_PATHS}


def _loaded_since(before: set[str]) -> list[str]:
    return [name for name in list(sys.modules) if name not in before]


def _own(modules: Iterable[str]) -> set[str]:
    """Those that are neither Python's nor an installed package's."""
    files = {name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") for name in modules}
    return {
        name
        for name, file in files.items()
        if isinstance(file, str) and not is_installed(file) and name.partition(".")[0] not in _OURS
    }


class Survey:
    """Watches what a worker imports."""

    def __init__(self, program: Program) -> None:
        self._named = {name.replace(":", ".").partition(".")[0] for name in (program.system, program.check) if name}
        self._modules = set(sys.modules)
        self._environment = dict(secrets.raw_environment())

    def third_party(self) -> tuple[str, ...]:
        """Nothing if the program changed its environment, which a library may have read on import."""
        if _forgone or _changed_variables(self._environment):
            return ()
        loaded = _loaded_since(self._modules)
        users = {name.partition(".")[0] for name in _own(loaded)}
        users |= {
            str(getattr(each.function, "__module__", "")).partition(".")[0]
            for each in list(defined)
            if each.view is None
        }
        users |= self._named
        return tuple(name for name in loaded if name.partition(".")[0] not in users)


def preload(modules: Sequence[str]) -> bool:
    """False if this process is no longer fit to fork from: it has a thread or some of the user's code, or a library
    has replaced what the server and its monitors rely on, as gevent does."""
    before, plumbing = set(sys.modules), _plumbing()
    gc.disable()  # What an import makes stays, so collecting meanwhile only takes time.
    with open(os.devnull, "w") as nowhere, open(os.dup(1), "w") as stdout:
        os.dup2(nowhere.fileno(), 1)  # Not `sys.stdout`, which a library may keep for its log.
        for name in modules:
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
        os.dup2(stdout.fileno(), 1)
    _generators.extend(dice.generators())
    gc.freeze()
    gc.enable()
    has_users_code = _own(_loaded_since(before)) or any(each.view is None for each in defined)
    return threading.active_count() == 1 and not has_users_code and plumbing <= _plumbing()


def _plumbing() -> set[tuple[str, int]]:
    functions = (each for module in (os, select, selectors, signal, socket) for each in vars(module).items())
    return {(name, id(function)) for name, function in functions if callable(function)}


def reseed() -> None:
    """A forked child has its parent's random generators, and would roll the same dice as its siblings."""
    dice.reseed(_generators)
