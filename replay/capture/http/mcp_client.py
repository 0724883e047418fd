"""Capture through the `mcp` package, on which every framework's MCP support is built.

A call of a tool is a step. The rest of the protocol is not: a replay opens a session of its own, on which the
calls that match nothing can run live. That holds over HTTP too, where recorded messages would carry the ids and
the session of another day.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from replay.capture.foreign import Foreign
from replay.capture.http import effects
from replay.capture.patches import patched
from replay.engine.context import current
from replay.engine.wrappers import wrap
from replay.values.conversion import MISSING, conform

_TRANSPORTS = ("mcp.client.streamable_http", "mcp.client.sse")
_LOST_CODES = (-32000, -32001, 408)
"""The connection closed, or the request timed out."""
_LOST_STREAMS = ("BrokenResourceError", "ClosedResourceError")


@contextmanager
def capturing(module: Any) -> Iterator[None]:
    with patched(module.ClientSession, "send_request", _requesting):
        yield


def is_speaking() -> bool:
    """Whether the HTTP request that is being sent is a message of the protocol."""
    caller: FrameType | None = sys._getframe() if "mcp" in sys.modules else None
    while caller is not None and caller.f_globals.get("__name__") not in _TRANSPORTS:
        caller = caller.f_back
    return caller is not None


def _requesting(original: Any) -> Any:
    async def send_request(session: Any, request: Any, *args: Any, **options: Any) -> Any:
        frame, message = current(), getattr(request, "root", request)  # Version 1 wraps it.
        if frame is None or message.method != "tools/call":
            return await original(session, request, *args, **options)

        async def call(**_: Any) -> Any:
            try:
                return await original(session, request, *args, **options)
            except Exception as error:
                # Frameworks turn the error into text for the model, where it would pass for a result.
                if (inner := current()) is not None and not inner.hidden and (step := inner.handle) and _is_lost(error):
                    step.note_outage()
                raise

        if effects.licensing_tool(frame):
            return await call()
        tool = Foreign(
            "tool",
            call,
            message.params.name,
            declared_effect="irreversible",
            declaring='call it inside a @replay.tool(effect="read")',
            captured=True,
            view=dict,
            accept=_accept,
        )
        return await wrap(tool)(**message.params.arguments or {})

    return send_request


def _is_lost(error: Exception) -> bool:
    return getattr(getattr(error, "error", None), "code", None) in _LOST_CODES or type(error).__name__ in _LOST_STREAMS


def _accept(given: Any, like: Any) -> Any:
    result = sys.modules["mcp"].types.CallToolResult
    if not isinstance(given, str):
        return conform(given, result, MISSING if like is None else like)
    # Not the recorded `structuredContent` or `isError`, which would go on saying what the text replaces.
    text = result.model_validate({"content": [{"type": "text", "text": given}]})
    return text.model_copy(update={"meta": like.meta}) if getattr(like, "meta", None) else text
