"""Runs a Python command in the worker's own process, as its `__main__`."""

import _posixsubprocess
import atexit
import math
import os
import runpy
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.machinery import SourceFileLoader
from typing import Any, NoReturn

from replay.capture.ambient import unrecorded
from replay.capture.patches import patched
from replay.engine.calls.styles import SYNC, drive
from replay.engine.provenance import is_installed
from replay.engine.session import Session
from replay.engine.unmarked.watch import NATIVE_CLIENTS, Watch, loaded
from replay.workers import preloading
from replay.workers.exits import end_if_forked, status_of

_globals: list[dict[str, Any]] = []
"""Held, since its decorated functions are asked about after it has ended."""


class _Abrupt(SystemExit):
    """In place of `os._exit`, which would take the recording with it."""


def run(words: list[str], session: Session, workdir: str | None) -> int:
    """Gives its exit status. An exception that it does not handle is raised."""
    watch, pid = Watch(workdir), os.getpid()

    def exiting(original: Callable[[int], NoReturn]) -> Callable[[int], NoReturn]:
        def exit_(status: int) -> NoReturn:
            if os.getpid() != pid or sys._getframe(1).f_globals.get("__name__", "").startswith("replay."):
                original(status)
            raise _Abrupt(status)

        return exit_

    def spawning(original: Any) -> Any:
        """multiprocessing starts its processes with no audit event."""

        def fork_exec(arguments: list[Any], *rest: Any) -> Any:
            watch.starting(os.fsdecode(arguments[0]))
            return original(arguments, *rest)

        return fork_exec

    with ExitStack() as stack:
        stack.enter_context(patched(SourceFileLoader, "exec_module", partial(_outside_the_run, session)))
        stack.enter_context(patched(_posixsubprocess, "fork_exec", spawning))
        stack.enter_context(patched(os, "_exit", exiting))
        try:
            if session.playback is not None and not session.playback.ended:
                for name in sys.modules.keys() & NATIVE_CLIENTS:  # Imported before the worker was forked.
                    loaded(name, session)
            return _to_its_end(words, session)
        finally:
            session.witness.blind = watch.blind_spot(has_resources=bool(session.world.all()))


def _to_its_end(words: list[str], session: Session) -> int:
    """As Python does, it waits for the script's threads and calls its exit handlers, however it ended."""
    grace, process = math.inf, os.getpid()
    try:
        ended = drive(SYNC.run(partial(_main, words)))
        end_if_forked(process, ended.error)
        _globals.append(ended.deliver())
    except _Abrupt as exit_:
        grace = 0
        atexit._clear()
        return int(exit_.code or 0)
    except SystemExit as exit_:
        return status_of(exit_)
    finally:
        session.await_background(grace)
        atexit._run_exitfuncs()
    return 0


def _main(words: list[str]) -> dict[str, Any]:
    first = words[0]
    if first == "-m":
        sys.argv[:] = words[1:]
        return runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    if first == "-c":
        sys.argv[:] = [first, *words[2:]]
        exec(compile(words[1], "<string>", "exec"), names := {"__name__": "__main__"})
        return names
    sys.argv[:] = words
    sys.path.insert(0, os.path.dirname(os.path.realpath(first)))
    return runpy.run_path(os.path.abspath(first), run_name="__main__")


def _outside_the_run(session: Session, original: Any) -> Any:
    """What a library does as it is imported is no step, since most runs find it imported already."""

    def exec_module(loader: SourceFileLoader, module: Any) -> Any:
        if not is_installed(loader.path):
            return original(loader, module)
        printed = os.fstat(1).st_size
        with unrecorded():
            original(loader, module)
        if os.fstat(1).st_size != printed:
            preloading.forgo()
        loaded(module.__name__, session)
        return None

    return exec_module
