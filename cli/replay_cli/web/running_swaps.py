"""Swaps that the page has started. Each is `replay.swap` on a thread of its own, watched through the store."""

import secrets
import threading
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import replay
from replay import InputError, ReplayError
from replay.causes.results import SwapResult
from replay.causes.stored_swaps import own_experiment
from replay.workers.progress import Progress
from replay_store.store import Store


class _Cancelled(Exception):
    pass


@dataclass
class RunningSwap:
    run: int
    step: int
    newest_run: int
    """In the store, when the job began."""
    name: str = field(default_factory=lambda: secrets.token_hex(4))
    activity: str = "Starting"
    notices: list[str] = field(default_factory=list)
    experiment: int | None = None
    result: SwapResult | None = None
    failure: str | None = None
    cancelled: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    def hear(self, progress: Progress) -> None:
        if self.cancelled.is_set():
            raise _Cancelled
        if progress.notice:
            self.notices.append(progress.text)
        elif progress.text:
            self.activity = progress.text

    def find_experiment(self, store: Store) -> int | None:
        self.experiment = self.experiment or own_experiment(store, self.run, self.newest_run)
        return self.experiment


class RunningSwaps:
    """`settings` are keywords of `replay.swap` from the command line. Only they may name code or files."""

    def __init__(self, store: Path, settings: dict[str, Any]) -> None:
        self._store, self._settings = store, settings
        self._jobs: dict[str, RunningSwap] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def estimate(self, run: int, step: int, substitute: Any) -> SwapResult:
        def hear(_: Progress) -> None:
            if self._closed.is_set():
                raise ReplayError("The server is stopping.")

        settings: dict[str, Any] = {**self._settings, "progress": hear}
        return replay.swap(run, step=step, substitute=substitute, store=self._store, dry_run=True, **settings)

    def start(
        self, store: Store, run: int, step: int, substitute: Any, max_calls: int | None, *, going_on: bool = False
    ) -> RunningSwap:
        """A request may lower the server's limit on calls, and never raise it."""
        limits = [each for each in (max_calls, self._settings.get("max_calls")) if each is not None]
        given = {"max_calls": min(limits, default=None), "continue_": going_on}
        with self._lock:
            if self._closed.is_set():
                raise ReplayError("The server is stopping.")
            if other := self.running(run):
                raise InputError(f"A swap of step {other.step} of run {run} is going on. Wait for it, or cancel it.")
            job = RunningSwap(run, step, store.runs(last=1)[0].id)
            self._jobs[job.name] = job
        threading.Thread(target=self._conduct, args=(job, substitute, self._settings | given), daemon=True).start()
        return job

    def _conduct(self, job: RunningSwap, substitute: Any, settings: dict[str, Any]) -> None:
        try:
            job.result = replay.swap(
                job.run, step=job.step, substitute=substitute, store=self._store, progress=job.hear, **settings
            )
        except _Cancelled:
            job.failure = "The swap was cancelled, so there is no verdict. The trials that finished are kept."
        except ReplayError as error:
            job.failure = str(error)
        except Exception as error:
            traceback.print_exc()
            job.failure = f"The swap failed: {error!r}. The server's terminal has the details."
        finally:
            try:
                with Store(self._store) as store:  # Now, before a later swap of this run could be taken for it.
                    job.find_experiment(store)
            finally:
                job.ended.set()

    def get(self, name: str) -> RunningSwap:
        if name not in self._jobs:
            raise InputError("The server was restarted since that swap began. Go on with it under Experiments.")
        return self._jobs[name]

    def running(self, run: int) -> RunningSwap | None:
        return next((job for job in list(self._jobs.values()) if job.run == run and not job.ended.is_set()), None)

    def close(self) -> None:
        """Cancel them all, and wait until each has marked its unfinished trials as interrupted."""
        with self._lock:
            self._closed.set()
        for job in self._jobs.values():
            job.cancelled.set()
        for job in self._jobs.values():
            job.ended.wait()
