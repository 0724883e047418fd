"""Notices that a program stopped waiting for a job in a thread pool.

Such a time-out happens in the waiting code, and so no step raises it. Each function but `follow` takes its namesake
in `concurrent.futures`, and gives what stands in for that during a recording.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ALL_COMPLETED, Future
from typing import Any

_JOB = "_replay_job"


def follow(future: Future[Any], function: Any, given_up: dict[object, str]) -> None:
    """`given_up` is to hold the job, with its function's name, while the last wait for it was in vain."""
    vars(future)[_JOB] = given_up, getattr(function, "__name__", type(function).__name__)


def _note(futures: Iterable[Future[Any]], *, timed_out: bool) -> None:
    for future in futures:
        given_up, name = vars(future).get(_JOB, ({}, ""))
        if future.done():
            given_up.pop(future, None)
        elif timed_out:
            given_up[future] = name


def result(original: Any) -> Any:
    def waiting(future: Future[Any], timeout: float | None = None) -> Any:
        try:
            return original(future, timeout)
        finally:
            _note([future], timed_out=timeout is not None)

    return waiting


def wait(original: Any) -> Any:
    def waiting(fs: Iterable[Future[Any]], timeout: float | None = None, return_when: str = ALL_COMPLETED) -> Any:
        done, pending = found = original(fs, timeout, return_when)
        _note(done | pending, timed_out=timeout is not None and (return_when == ALL_COMPLETED or not done))
        return found

    return waiting


def as_completed(original: Any) -> Any:
    def waiting(fs: Iterable[Future[Any]], timeout: float | None = None) -> Iterator[Future[Any]]:
        futures = list(fs)
        try:
            for future in original(futures, timeout):
                _note([future], timed_out=False)
                yield future
        except TimeoutError:
            _note(futures, timed_out=True)
            raise

    return waiting
