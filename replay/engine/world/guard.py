"""Stops a tool that goes to a real resource, past its private copy: the likeliest slip when adding `uses=`."""

import functools
import os
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from replay.engine.context import current
from replay.engine.state.files import WRITING

_CHANGES = {"os.remove": 1, "os.rmdir": 1, "os.mkdir": 1, "os.chmod": 1, "os.rename": 2, "shutil.rmtree": 1}
"""Audit events, with how many of their arguments are paths. The last one is a folder's descriptor."""
_EVENTS = frozenset(("open", "sqlite3.connect", *_CHANGES))


@functools.cache
def install() -> None:
    """For good: an audit hook cannot be removed. Only a worker does this."""
    sys.addaudithook(_audit)


def _paths(event: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    if event == "open":
        return arguments[:1] if (arguments[2] or 0) & WRITING else ()
    if event != "sqlite3.connect":
        return arguments[: _CHANGES[event]] if arguments[-1] in (None, -1) else ()
    name = os.fsdecode(arguments[0])
    if name.startswith("file:"):
        return () if "mode=ro" in name else (unquote(urlsplit(name).path),)
    return () if name in ("", ":memory:") else (name,)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (frame := current()) is None or frame.session is None or frame.step is None:
        return
    step, world = frame.step, frame.session.world
    if not step.definition.uses or world.folder is None or step.definition.effect == "irreversible":
        return
    for given in _paths(event, arguments):
        path = None if isinstance(given, int) else Path(os.path.realpath(os.fsdecode(given)))
        for held in world.all() if path and not path.is_relative_to(world.folder) else ():
            if path and (path == held.identity or held.copy.covers(path)) and str(path) not in world.store_files:
                reason = (
                    f"{step.call.name} went to the real {held.copy.name}, and was stopped. Reach it through `.path`."
                )
                raise frame.session.stop("blocked", reason, step)
