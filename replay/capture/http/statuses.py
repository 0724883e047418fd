"""Notes the statuses that reach a step through `http.client`, as those of boto3 and urllib do. They make no steps,
and the step's own code may swallow the error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from replay.capture.http import troubles
from replay.capture.patches import patched
from replay.engine.context import current


@contextmanager
def capturing(client: Any) -> Iterator[None]:
    with patched(client.HTTPConnection, "getresponse", _noting):
        yield


def _is_for_requests() -> bool:
    """requests sends through `http.client` too, and is captured whole."""
    caller: FrameType | None = sys._getframe() if "requests" in sys.modules else None
    while caller is not None and caller.f_globals.get("__name__") != "requests.adapters":
        caller = caller.f_back
    return caller is not None


def _noting(original: Any) -> Any:
    def getresponse(connection: Any, *args: Any, **options: Any) -> Any:
        frame = current()
        step = None if frame is None or frame.hidden else frame.handle
        if frame is None or (step and step.definition.captured) or _is_for_requests():
            return original(connection, *args, **options)
        if step is None:
            response = original(connection, *args, **options)
            frame.note_outage((connection.host, connection.port), troubles.unserved(response.status))
            return response
        step.note_request(None)
        found = troubles.Troubles((troubles.BROKEN,), outage=True)
        try:
            response = original(connection, *args, **options)
            found = troubles.of_status(response.status, redirects=response.getheader("location") is not None)
            return response
        finally:
            step.note_troubles((connection.host, connection.port), found.words)
            if step.definition.kind == "model":
                step.note_outage(found.outage)

    return getresponse
