"""Notices a step that reads a file which its run wrote, and which is no resource.

Such a file is not part of a match, so the step can be reused although the file now holds the substitute. A swap
runs these steps live before it acquits anyone.
"""

import functools
import os
import sys
from typing import Any

from replay.capture.context import current

WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
_MAX_FILES = 10_000


@functools.cache
def watch() -> None:
    """For good: an audit hook cannot be removed. Only a worker does this."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or (frame := current()) is None or frame.hidden or frame.session is None:
        return
    writes = event == "os.rename" or (arguments[2] or 0) & WRITING
    given, step, writers = arguments[event == "os.rename"], frame.step, frame.session.writers
    if isinstance(given, int) or not (writes or (writers and step)):
        return
    path = os.path.abspath(os.fsdecode(given))
    if writes:
        if len(writers) < _MAX_FILES and not frame.session.world.covers(path):
            writers[path] = step.number if step else 0
        if step is not None:
            step.files.pop(path, None)  # One that it keeps up itself, such as a count, is no message to it.
    elif step is not None and writers.get(path, step.number) != step.number:
        step.files[path] = writers[path]
