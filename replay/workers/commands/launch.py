"""Runs a command once, as a system: with its input, in its folder, and keeping what it prints."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from replay.engine.session import Session
from replay.engine.systems import System
from replay.engine.unmarked.effects import PROGRAM
from replay.workers.commands import command
from replay.workers.commands.command import INPUT
from replay.workers.exits import flush_files
from replay.workers.jobs import Program
from replay_store.codec import places
from replay_store.errors import InputError

BLIND = "is not Python that replay can run inside, so its files, processes and connections cannot be seen"

_COMPLAINT = re.compile(r"^(?:[\w.]*(?:Error|Exception)\b|panic:).*", re.M)
_TAIL = 4000
"""Characters of its standard error that are kept if it fails."""
_INSTALLED = ("node_modules", "pyvenv.cfg")


class ExitStatus(Exception):
    __module__ = "builtins"  # So that it is named without its module.


class Launch:
    def __init__(self, program: Program, session: Session, folder: str) -> None:
        """`folder` is the run's own. Raises InputError if the command is not there."""
        self._session, self._folder = session, Path(folder)
        self._home = Path(program.directory)
        self._workdir = None if program.workdir is None else (self._home / program.workdir).resolve()
        self._words = command.words_of(program.system)
        self.is_python = program.interpreter is not None
        self.printed: str | None = None
        self.complaint: str | None = None
        """The end of its standard error, if it exited with another status than 0."""
        self._refuse_missing()
        if not self.is_python:
            from replay.workers.commands import child

            child.refuse_hidden_providers(self._words, self._workdir or self._home)
        digest = command.digest_of(self._words, self._source)
        self.system = System(self._run, command.prints_expected, digest=digest)

    @property
    def _source(self) -> Path:
        """The folder in which its script is."""
        return self._workdir if self._workdir and command.files_named(self._words, self._workdir) else self._home

    def _refuse_missing(self) -> None:
        name = self._words[0]
        if self._workdir is not None and not self._workdir.is_dir():
            raise InputError(f"--workdir takes a folder, and there is none at {self._workdir}.")
        if INPUT not in name and command.executable(self._words, self._source) is None:
            if (self._source / name).is_file():
                raise InputError(f"{name} cannot be started by itself. Name what runs it, as in: -- python {name}")
            raise InputError(f"There is no command {name!r} on the PATH. Install it, or give its whole path.")
        python = command.as_python(self._words, self._source)
        script = python.rest[0] if python else self._words[1] if name.endswith("node") and self._words[1:] else "-"
        if "." in script and script[0] != "-" and INPUT not in script and not (self._source / script).exists():
            raise InputError(f"There is no file {script} in {self._source}. Run from its folder, or give its path.")

    def _run(self, input: Any) -> str:
        text, session = command.text_of(input), self._session
        given = self._words if self._workdir is None else self._in_private_copy(self._workdir)
        words = [word.replace(INPUT, text) for word in given]
        lines = "" if any(INPUT in word for word in given) or input is None else text.removesuffix("\n") + "\n"
        try:
            with self._streams(lines):
                if self.is_python and (python := command.as_python(given, Path.cwd())):
                    from replay.workers.commands import script

                    rest = [word.replace(INPUT, text) for word in python.rest]
                    status = script.run(rest, session, os.getcwd() if self._workdir else None)
                else:
                    from replay.workers.commands import child

                    session.witness.blind = BLIND
                    status = child.run(words, session)
        finally:
            self.printed = self._read("stdout").removesuffix("\n")
            errors = self._read("stderr")
            with suppress(OSError, ValueError):
                sys.stderr.write(errors)
        if session.playback is None and not any(each.kind == "model" for each in session.seen):
            session.warn(self._no_model_call())
        if status != 0:
            self.complaint = errors[-_TAIL:] or None
            ended = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
            raise ExitStatus(": ".join([f"The command {ended}", *_COMPLAINT.findall(errors)[-1:]]))
        return self.printed

    def _no_model_call(self) -> str:
        if self.is_python:
            fix = "put that call in a @replay.model function, or declare its API with replay.model_endpoint"
        else:
            fix = (
                "it ignores the base-URL variables, such as OPENAI_BASE_URL and ANTHROPIC_BASE_URL, and under --allow "
                f"{PROGRAM} a replay would call that model too. Have it take its provider's address from them"
            )
        return f"The command made no model call that was recorded. If it did call a model, {fix}."

    def _in_private_copy(self, real: Path) -> list[str]:
        """Move into a copy of the folder. Gives the command's words, naming the same files from there."""
        copy, store = self._folder / "workdir", self._session.world.store_files

        def left_out(folder: str, names: list[str]) -> set[str]:
            paths = {name: Path(folder, name) for name in names}
            linked = {n for n, path in paths.items() if n in _INSTALLED or os.path.exists(path / _INSTALLED[1])}
            links.extend(paths[name] for name in linked)
            ours = {n for n, path in paths.items() if str(path) in store or self._folder.is_relative_to(path)}
            return linked | ours | {"__pycache__"}

        links: list[Path] = []
        try:
            shutil.copytree(real, copy, ignore=left_out, ignore_dangling_symlinks=True)
            for path in links:
                (copy / path.relative_to(real)).symlink_to(path)
        except OSError as error:
            raise self._session.stop("input", f"--workdir {real} cannot be copied: {str(error)[:300]}") from None
        places.register("workdir", [str(copy)], lambda: str(copy))
        os.chdir(copy)
        os.environ["PWD"] = str(copy)
        sys.path.insert(0, str(copy))

        def moved(word: str) -> str:
            path = Path(os.path.abspath(self._home / word))
            if word.isidentifier() and os.path.isdir(path) and path != real:
                return word  # A module, or a mode such as `test`, that a folder happens to be named after.
            if not (word and os.path.exists(path)) or (os.path.exists(real / word) and not os.path.isabs(word)):
                return word
            return str(copy / path.relative_to(real) if path.is_relative_to(real) else path)

        first, *others = self._words
        return [moved(first) if os.sep in first else first, *map(moved, others)]

    @contextmanager
    def _streams(self, given: str) -> Iterator[None]:
        """By descriptor, which children and C libraries write to as well."""
        with ExitStack() as stack:
            (self._folder / ".stdin").write_bytes(given.encode(errors="backslashreplace"))
            for number, name in enumerate(("stdin", "stdout", "stderr")):
                before = os.dup(number)
                stack.callback(os.close, before)
                stack.callback(os.dup2, before, number)
                with open(self._folder / f".{name}", "ab" if number else "rb") as file:
                    os.dup2(file.fileno(), number)
            stack.callback(flush_files)
            yield

    def _read(self, stream: str) -> str:
        file = self._folder / f".{stream}"
        return file.read_bytes().decode(errors="backslashreplace") if file.exists() else ""
