"""A command's side of its worker processes."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from replay.engine.context import INSIDE_REPLAY
from replay.workers import interpreters
from replay.workers.budget import Budget
from replay.workers.commands.command import is_command
from replay.workers.jobs import (
    Exited,
    Folder,
    Imported,
    Job,
    MayCall,
    Permission,
    Preload,
    Report,
    Spent,
    StartMonitor,
)
from replay.workers.lines import Line, hang_up, open_line, receive, send
from replay.workers.scratch import Scratch
from replay_store.codec import known_keys
from replay_store.errors import ReplayError

IMPORT_TIMEOUT = 60.0
"""Under a shorter time limit, importing still gets this long."""


class JobEnd(NamedTuple):
    ticket: int
    report: Report | None
    """None if the worker did not live to give one."""
    timed_out: bool = False
    exit_code: int | None = None

    def checked(self) -> Report | None:
        """Its report. Raises what the worker refused its job with."""
        if self.report is not None and self.report.refusal is not None:
            raise self.report.refusal.error()
        return self.report

    @property
    def death(self) -> str:
        """Why there is no report."""
        code = self.exit_code
        if self.timed_out:
            return "it ran out of time"
        if code is not None and code < 0:
            return f"its process was killed by signal {-code} ({signal.strsignal(-code)})"
        return "its process ended without a word" if code is None else f"its process exited with status {code}"


class WorkerPool(Protocol):
    def submit(self, ticket: int, job: Job, timeout: float | None) -> None: ...

    def collect(self) -> list[JobEnd]:
        """Jobs that have ended. Waits a moment for one, so the list may be empty."""

    def close(self) -> None:
        """End any job that is still running."""


@dataclass
class _Worker:
    ticket: int
    line: Line
    monitor: Line
    timeout: float | None
    deadline: float | None
    report: Report | None = None
    timed_out: bool = False
    last_of_its_monitor: bool = False

    def kill(self) -> None:
        self.last_of_its_monitor = True
        hang_up(self.monitor)


class ProcessPool:
    def __init__(self, budget: Budget, environment: dict[str, str] | None = None) -> None:
        """`environment` is given to the workers on top of this process's."""
        self._budget = budget
        self._environment = environment or {}
        self._server: tuple[subprocess.Popen[bytes], Line] | None = None
        self._idle: list[Line] = []
        """Monitors of today's server that have no worker."""
        self._interpreter: tuple[str, ...] = ()
        self._workers: list[_Worker] = []
        self._scratch: Scratch | None = None
        self._surveys_left = 2 if sys.platform == "linux" else 0
        """The first job may only import the program; the second sees what running it imports."""
        self._surveys_an_ask = sys.platform == "linux"
        """The first question for a helper model imports its client. It does not run a command, which alone would show
        whether that may be preloaded."""
        self._to_preload: tuple[str, ...] = ()
        self._source_digests: dict[str, str] = {}

    def submit(self, ticket: int, job: Job, timeout: float | None) -> None:
        try:
            self._scratch = self._scratch or Scratch()
            shared = self._scratch.path
            if (interpreter := job.program.interpreter or ()) != self._interpreter:
                self._stop_server()
                self._interpreter = interpreter
            if self._to_preload:
                self._preload(shared)
            monitor = self._take_monitor(shared)
            line = open_line(monitor)
            folder = tempfile.mkdtemp(prefix=f"replay-run-{job.run}-", dir=None if job.keep else shared)
            job = replace(job, folder=os.path.realpath(folder), shared_folder=str(shared), keys=known_keys.met())
            send(monitor, Folder(job.folder, job.keep))
            asks = self._surveys_an_ask and job.ask is not None and not is_command(job.program.system)
            self._surveys_an_ask &= not asks
            send(line, replace(job, survey=asks or self._surveys_left > 0, source_digests=self._source_digests))
        except OSError as error:
            raise ReplayError(f"Could not start a process for a run: {error}.") from None
        self._surveys_left -= 1
        deadline = timeout and time.monotonic() + max(timeout, IMPORT_TIMEOUT)
        self._workers.append(_Worker(ticket, line, monitor, timeout, deadline))

    def _take_monitor(self, shared: Path) -> Line:
        while self._idle:
            if not (monitor := self._idle.pop()).poll():
                return monitor
            monitor.close()  # It was killed.
        return self._ask_server(StartMonitor(), shared)

    def _ask_server(self, request: StartMonitor | Preload, shared: Path) -> Line:
        self._server = self._server or _start_server(shared, self._environment, self._interpreter)
        send(line := open_line(self._server[1]), request)
        return line

    def _dismiss_monitors(self) -> None:
        """Each is a copy of the server as it was."""
        for monitor in self._idle:
            monitor.close()
        self._idle.clear()
        for worker in self._workers:
            worker.last_of_its_monitor = True

    def _preload(self, shared: Path) -> None:
        modules, self._to_preload = self._to_preload, ()
        self._dismiss_monitors()
        with self._ask_server(Preload(modules), shared) as line:
            if receive(line) != Exited(0):
                self._stop_server()
                self._surveys_left, self._surveys_an_ask = 0, False

    def collect(self) -> list[JobEnd]:
        now = time.monotonic()
        pause = min([0.25, *(worker.deadline - now for worker in self._workers if worker.deadline)])
        lines = [line for worker in self._workers for line in (worker.line, worker.monitor) if not line.closed]
        ready = wait(lines, max(pause, 0))
        outcomes = []
        for worker in list(self._workers):
            self._listen(worker)
            if worker.monitor in ready:
                outcomes.append(self._retire(worker))
            elif worker.deadline and time.monotonic() > worker.deadline:
                worker.timed_out, worker.deadline = True, None
                worker.kill()
        return outcomes

    def _listen(self, worker: _Worker) -> None:
        while not worker.line.closed and worker.line.poll():
            match receive(worker.line):
                case None:
                    worker.line.close()
                case Imported():
                    worker.deadline = worker.timeout and time.monotonic() + worker.timeout
                case MayCall(tool):
                    with suppress(OSError):
                        send(worker.line, Permission(self._budget.refusal(tool)))
                case Spent(model, input_tokens, output_tokens):
                    self._budget.spend(model, input_tokens, output_tokens)
                case Report() as report:
                    worker.report, worker.deadline = report, time.monotonic() + IMPORT_TIMEOUT
                    self._to_preload += report.imported
                    self._source_digests |= report.source_digests

    def _retire(self, worker: _Worker) -> JobEnd:
        exited = receive(worker.monitor)
        self._listen(worker)
        worker.line.close()
        if exited != Exited(0) or worker.last_of_its_monitor:
            worker.monitor.close()
        else:
            self._idle.append(worker.monitor)
        self._workers.remove(worker)
        return JobEnd(worker.ticket, worker.report, worker.timed_out, exited and exited.code)

    def _stop_server(self) -> None:
        self._dismiss_monitors()
        if self._server is not None:
            process, control = self._server
            self._server = None
            process.kill()  # First: once its line closes, it removes the shared folder.
            process.wait()
            control.close()

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()
        for worker in list(self._workers):
            if worker.monitor.poll(10):
                self._retire(worker)
        if self._scratch is not None:
            self._scratch.close()  # First: if this process is killed meanwhile, the server does the rest.
            self._scratch = None
        self._stop_server()


def _start_server(
    shared: Path, given: dict[str, str], interpreter: tuple[str, ...]
) -> tuple[subprocess.Popen[bytes], Line]:
    ours, theirs = Pipe()
    with theirs:
        return spawn_server(theirs.fileno(), shared, server_environment(given), interpreter), ours


def server_environment(given: dict[str, str]) -> dict[str, str]:
    # One hash seed for all runs, so that a set of strings has the same order in a replay.
    environment = {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"} | dict(os.environ) | given
    environment.pop(INSIDE_REPLAY, None)
    return environment


def spawn_server(
    control: int, shared: Path, environment: dict[str, str], interpreter: tuple[str, ...] = ()
) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        interpreters.server_command(interpreter, control, shared),
        stdin=subprocess.DEVNULL,
        stdout=2,  # What the program prints must not mix with a command's result.
        env=environment,
        pass_fds=[control],
        start_new_session=True,
    )
