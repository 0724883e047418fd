"""Notices a step that reads a file which its run wrote, and which is no resource.

Such a file is not part of a match, so the step can be reused although the file now holds the substitute. A swap
runs these steps live before it acquits anyone.
"""

import functools
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from replay.engine.context import current
from replay_store.records import FileRead

if TYPE_CHECKING:
    from replay.engine.calls.steps import OpenStep

WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_MAX_FILES = 10_000
_MAX_WRITERS = 100


class Files:
    """Those that one run has written, and who has read them since."""

    def __init__(self) -> None:
        self._writers: dict[str, dict[int, str]] = {}
        """By path, the numbers and names of the latest steps that wrote it. 0 is the system's own code."""
        self._read: dict[int, dict[str, tuple[int, ...]]] = {}

    def wrote(self, path: str, step: "OpenStep | None") -> None:
        if path in self._writers or len(self._writers) < _MAX_FILES:
            writers = self._writers.setdefault(path, {})
            writers[step.number if step else 0] = step.call.name if step else ""
            if len(writers) > _MAX_WRITERS:
                del writers[next(iter(writers))]

    def read(self, path: str, step: "OpenStep") -> None:
        """What a function wrote itself, as in a cache, is no message to it."""
        if others := [number for number, name in list(self._writers.get(path, {}).items()) if name != step.call.name]:
            self._read.setdefault(step.number, {})[path] = tuple(others)

    def read_by(self, step: int) -> tuple[FileRead, ...]:
        """Asked once, as the step ends."""
        if step not in self._read:
            return ()
        return tuple(
            FileRead(os.path.basename(path), writers, updated=step in self._writers[path])
            for path, writers in self._read.pop(step).items()
        )


@functools.cache
def watch() -> None:
    """For good: an audit hook cannot be removed. Only a worker does this."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or (frame := current()) is None or frame.hidden or frame.session is None:
        return
    with suppress(Exception):  # It would be raised in the program: for a descriptor, or in a folder that is gone.
        path = os.path.abspath(os.fsdecode(arguments[event == "os.rename"]))
        flags = os.O_WRONLY if event == "os.rename" else arguments[2] or 0
        if frame.step is not None and not flags & os.O_WRONLY:
            frame.session.files.read(path, frame.step)
        if flags & WRITING and not frame.session.world.covers(path):
            frame.session.files.wrote(path, frame.step)
