"""Imports a program's libraries once, in the server, without letting runs share anything through them."""

import contextlib
import gc
import importlib
import io
import os
import re
import sys
import threading
from collections.abc import Sequence
from typing import Any

from replay.engine.context import INSIDE_REPLAY
from replay.engine.definitions import defined
from replay.engine.provenance import is_installed
from replay.engine.state import dice
from replay.engine.world.resource import PRIVATE_PATHS
from replay.workers.jobs import Program

_OURS = ("replay", "replay_store")
_generators: list[Any] = []


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in (INSIDE_REPLAY, PRIVATE_PATHS)}


def _own_modules() -> set[str]:
    """Loaded modules that are neither Python's nor an installed package's."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {
        name
        for name, file in files.items()
        if isinstance(file, str) and not is_installed(file) and name.partition(".")[0] not in _OURS
    }


class Survey:
    """Watches what a worker imports."""

    def __init__(self, program: Program) -> None:
        self._named = {re.split(r"[.:]", name)[0] for name in (program.system, program.check) if name}
        self._modules = set(sys.modules)
        self._environment = _environment()

    def third_party(self) -> tuple[str, ...]:
        """Nothing if the program changed its environment, which a library may have read on import."""
        if _environment() != self._environment:
            return ()
        users = {name.partition(".")[0] for name in _own_modules()}
        users |= {
            str(getattr(each.function, "__module__", "")).partition(".")[0]
            for each in list(defined)
            if each.view is None
        }
        users |= self._named
        return tuple(n for n in list(sys.modules) if n not in self._modules and n.partition(".")[0] not in users)


def preload(modules: Sequence[str]) -> bool:
    """False if this process is no longer fit to fork from: it has a thread, or some of the user's code."""
    own = _own_modules()
    with contextlib.redirect_stdout(io.StringIO()):
        for name in modules:
            with contextlib.suppress(Exception, SystemExit):
                importlib.import_module(name)
    gc.unfreeze()
    _generators[:] = dice.generators()
    gc.freeze()
    return threading.active_count() == 1 and _own_modules() == own and not any(d.view is None for d in defined)


def reseed() -> None:
    """A forked child has its parent's random generators, and would roll the same dice as its siblings."""
    dice.reseed(_generators)
