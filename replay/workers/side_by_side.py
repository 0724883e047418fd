"""Lets procedures that wait for runs go on side by side, so that `--jobs` has work.

A swap of one run asks for a trial or two, and must read them before it asks for more. Each such procedure gets a
thread, but only one thread ever runs: it goes on until it has to wait, and then hands back. So the procedures are
written as plain loops, and share the runner and the store without locks.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class _Abandoned(BaseException):
    """Unwinds a strand, because another has failed or the command was interrupted."""


class Strands:
    def __init__(self, collect: Callable[[], None]) -> None:
        """`collect` waits a moment for runs to end."""
        self._collect = collect
        self._changed = threading.Condition()
        self._turn: Future[Any] | None = None
        self._abandoned = False

    def wait(self) -> None:
        """Let the runs, and the other strands, get on."""
        if (strand := self._turn) is None:
            self._collect()
            return
        if not self._abandoned:
            self._hand(None, until=strand)
        if self._abandoned:
            raise _Abandoned

    def run(self, works: Iterable[Callable[[], T]], at_once: int) -> list[T]:
        """Each work's result, in order. An earlier one is first in line for a job. An error ends them all."""
        if at_once == 1:
            return [work() for work in works]
        waiting = deque((Future[T](), work) for work in works)
        strands, going = [strand for strand, _ in waiting], list[Future[T]]()
        try:
            while waiting or going:
                while waiting and len(going) < at_once:
                    strand, work = waiting.popleft()
                    threading.Thread(target=self._carry, args=(strand, work), daemon=True).start()
                    going.append(strand)
                for strand in going:
                    self._hand(strand, until=None)
                    if strand.done():
                        strand.result()
                if any(strand.done() for strand in going):
                    going = [strand for strand in going if not strand.done()]
                else:
                    self._collect()
        finally:
            self._abandon(going)
        return [strand.result() for strand in strands]

    def _carry(self, strand: Future[T], work: Callable[[], T]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._turn is strand)
        try:
            if self._abandoned:
                raise _Abandoned
            strand.set_result(work())
        except BaseException as error:
            strand.set_exception(error)
        with self._changed:
            self._turn = None
            self._changed.notify_all()

    def _hand(self, to: Future[Any] | None, *, until: Future[Any] | None) -> None:
        """None is the thread that called `run`."""
        with self._changed:
            self._turn = to
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._turn is until)

    def _abandon(self, going: list[Future[T]]) -> None:
        self._abandoned = True
        with self._changed:
            self._changed.wait_for(lambda: self._turn is None)  # Ctrl-C may have come during a strand's turn.
        for strand in going:
            if not strand.done():
                self._hand(strand, until=None)
        self._abandoned = False
