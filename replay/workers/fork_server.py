"""Forks a process for each job, so that no run pays for starting Python or importing its libraries.

    command ── server ── monitor ── worker

Only a worker imports the user's code. Its monitor outlives it to report how it exited, and kills it when the command
hangs up: on a time-out, and also when the command itself is killed. The monitor then ends whatever the worker left
running, and waits for the next job.
"""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import msgspec
from msgspec.structs import replace

from replay.engine import clock
from replay.engine.calls.usage import Usage
from replay.engine.definitions import source_digest, source_digests
from replay.workers import children, exits, preloading, scratch, worker
from replay.workers.jobs import (
    Exited,
    Imported,
    MayCall,
    Preload,
    Report,
    Spent,
    StartMonitor,
    WorkerMessage,
)
from replay.workers.lines import Line, receive, receive_line, send
from replay_store.codec import known_keys, secrets
from replay_store.tables import TABLES

STOP_GRACE = 2.0
"""Seconds that a stopped program gets to unwind."""


def serve() -> None:
    """Each request is a line, on which comes what is wanted: modules to preload, or a monitor."""
    warm_up()
    secrets.current()
    sys.dont_write_bytecode = True  # A cached module can hide an edit made within the same second.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control: Line = Connection(int(sys.argv[1]))
    shared = sys.argv[2]
    del sys.argv[1:]
    gc.freeze()
    while (line := receive_line(control)) is not None:
        with line:
            match receive(line):
                case Preload(modules):
                    fit = preloading.preload(modules)
                    with suppress(OSError):  # The command may be killed at any moment. Its folder must go even so.
                        send(line, Exited(0 if fit else 1))
                case StartMonitor() if os.fork() == 0:
                    control.close()
                    _never_return(_monitor, line)
    with suppress(ChildProcessError):
        os.wait()  # Returns when the last monitor has gone.
    scratch.remove(shared)
    os._exit(0)


def warm_up() -> None:
    """Do once what every worker would otherwise do first."""
    import zstandard  # noqa: F401

    from replay.engine.calls import (
        functions,  # noqa: F401
        streams,  # noqa: F401
    )

    clock.time_machine()
    source_digest(serve)  # Compiles the tokenizer's patterns.
    for decoded in (WorkerMessage, *TABLES):
        msgspec.json.Decoder(decoded)  # Resolves its annotations.


def _never_return(function: Callable[..., None], *arguments: Any) -> NoReturn:
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _monitor(command: Line) -> None:
    """Each request is a worker's line, and then its folder. The job itself goes straight to the worker."""
    family = children.Family()
    while (line := receive_line(command)) is not None and (folder := receive(command)) is not None:
        if (pid := family.fork()) == 0:
            command.close()
            _never_return(_work, line)
        line.close()
        exited = family.wait_for(pid, kill_on=command.fileno())
        if not (folder.keep and os.listdir(folder.path)):
            scratch.remove(folder.path)
        with suppress(OSError):
            send(command, exited)


def _work(connection: Line) -> None:
    if (job := receive(connection)) is None:
        return
    preloading.reseed()
    source_digests.update(job.source_digests)
    for key in job.keys:
        known_keys.meet(key)
    sys.setrecursionlimit(6 * sys.getrecursionlimit())  # Each recorded call takes several frames of ours.
    link = _Link(connection, preloading.Survey(job.program) if job.survey else None)
    link.end(lambda: worker.perform(job, link))


class _Link:
    def __init__(self, connection: Line, survey: preloading.Survey | None) -> None:
        self._connection = connection
        self._survey = survey
        self._pid = os.getpid()
        self._speaking = threading.RLock()

    def imported(self) -> None:
        send(self._connection, Imported())

    def refusal(self, tool: str | None = None) -> str | None:
        with self._speaking:
            send(self._connection, MayCall(tool))
            permission = receive(self._connection)
        return permission.refusal if permission else "The command has ended."

    def spend(self, usage: Usage) -> None:
        with self._speaking:
            for each in usage.by_model or (usage,):
                send(self._connection, Spent(each.model, each.input_tokens, each.output_tokens))

    def end_soon(self, report: Callable[[], Report]) -> None:
        timer = threading.Timer(STOP_GRACE, _never_return, [self.end, report])
        timer.daemon = True
        timer.start()

    def end(self, make_report: Callable[[], Report]) -> None:
        """Report, and do what Python does at exit that a program may count on."""
        report = make_report()
        if os.getpid() != self._pid:
            return  # A child that the program forked has run off its end.
        self._speaking.acquire()  # For good: only one thread ends the process.
        if self._survey is not None and report.refusal is None:
            report = replace(report, imported=self._survey.third_party())
        with suppress(OSError):
            send(self._connection, replace(report, source_digests=source_digests.copy()))
        children.wind_up_pools(worker.BACKGROUND_GRACE)
        exits.wind_up()
