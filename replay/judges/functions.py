"""A judge that is the user's Python function."""

import asyncio
import hashlib
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TypeVar

from replay.engine.provenance import is_installed
from replay.judges.answers import read_value
from replay.judges.cases import Answer, JudgeTask, NoAnswer, Question
from replay.workers import programs
from replay.workers.budget import Budget
from replay.workers.programs import Function
from replay_store.codec.exceptions import summary

T = TypeVar("T")


class FunctionJudge:
    """Its version covers the whole file that it is in, and the user's modules that importing it brought in."""

    def __init__(
        self,
        task: JudgeTask,
        name: str,
        function: Callable[..., Any],
        files: list[str],
        budget: Budget,
        timeout: float | None,
    ) -> None:
        self.name, self._function, self._timeout = name, function, timeout
        self._budget, self._lock = budget, threading.Lock()
        inner = inspect.unwrap(function)
        code = getattr(inner, "__code__", None)
        bound = [cell.cell_contents for cell in getattr(inner, "__closure__", None) or ()]
        facts = [task, name, code and code.co_firstlineno, [x for x in bound if isinstance(x, str | float | int)]]
        digest = hashlib.sha256(repr(facts).encode())
        for file in sorted({*files, code.co_filename if code else ""}):
            if os.path.isfile(file):
                digest.update(Path(file).read_bytes())
        self.version = digest.hexdigest()[:8]

    def ask(self, question: Question) -> Answer:
        with self._lock:  # It may well call a model, so each question counts as a call.
            if refusal := self._budget.refusal():
                raise NoAnswer(refusal)
        said = started(self._call, question, in_thread=self._timeout is not None)
        try:
            return read_value(said.result(self._timeout), question)
        except TimeoutError:
            raise NoAnswer(f"{self.name} did not answer in {self._timeout:g} s. Raise --timeout.", "outage") from None

    def _call(self, question: Question) -> Any:
        try:
            value = self._function(question)
            return asyncio.run(value) if inspect.iscoroutine(value) else value
        except (Exception, SystemExit) as error:
            raise NoAnswer(f"{self.name} raised {summary(error)}") from None


def started(ask: Callable[[Question], T], question: Question, *, in_thread: bool) -> Future[T]:
    """The thread is a daemon, unlike an executor's: a judge that hangs must not outlast Ctrl-C or a time-out."""
    said: Future[T] = Future()

    def call() -> None:
        try:
            said.set_result(ask(question))
        except Exception as error:
            said.set_exception(error)

    if in_thread:
        threading.Thread(target=call, daemon=True).start()
    else:
        call()
    return said


@contextmanager
def loaded(task: JudgeTask, function: Function, budget: Budget, timeout: float | None) -> Iterator[FunctionJudge]:
    """The user's modules are imported afresh and forgotten afterwards, so that a version names the code that ran.
    What they print goes to standard error."""
    modules, path, caching = set(sys.modules), list(sys.path), sys.dont_write_bytecode

    def imported() -> dict[str, str]:
        files = {name: getattr(sys.modules[name], "__file__", None) for name in sys.modules.keys() - modules}
        ours = ("replay", "replay_store", "replay_cli")
        return {n: f for n, f in files.items() if f and not is_installed(f) and n.partition(".")[0] not in ours}

    try:
        with redirect_stdout(sys.stderr):
            if isinstance(function, str):
                sys.path.insert(0, os.getcwd())
                sys.dont_write_bytecode = True
                importlib.invalidate_caches()
                found = programs.load(function, "judge")
                name = f"{Path(function.partition(':')[0].removesuffix('.py')).name}:{function.partition(':')[2]}"
            else:
                found, name = function, f"{function.__module__}:{getattr(function, '__name__', 'judge')}"
            yield FunctionJudge(task, name, found, list(imported().values()), budget, timeout)
    finally:
        sys.path[:], sys.dont_write_bytecode = path, caching
        for each in imported() if isinstance(function, str) else ():
            del sys.modules[each]
