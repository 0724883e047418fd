"""What sending a request may do to the world, and so whether a replay may send it."""

import re

from replay.capture.http.request import HttpRequest
from replay.engine.context import Frame
from replay.engine.definitions import Definition
from replay.engine.plans import Plan

_READING_POSTS = ("/v1/messages/count_tokens", "/v1/responses/input_tokens", "/v1/moderations")
_TRACERS = re.compile(r"langsmith|otel-otlp|logfire|langfuse|posthog", re.I)
_NO_TOKEN = b'{"access_token": "replayed", "token_type": "Bearer", "expires_in": 86400}'


def enclosing(frame: Frame) -> Definition | None:
    """The innermost step around this code, whether or not its call is recorded."""
    return frame.within or (step.definition if not frame.hidden and (step := frame.handle) else None)


def licensing_tool(frame: Frame) -> Definition | None:
    """The tool around this code, if that it runs means that it may send anything.

    A write may run in a replay because its resources are private copies. No server is.
    """
    tool, step = enclosing(frame), frame.handle
    if tool is None or tool.kind != "tool" or tool.effect == "write":
        return None
    replaced = tool.stand_in is not None if frame.within else step is not None and not step.runs_own_body
    return None if replaced else tool


def only_reads(request: HttpRequest) -> bool:
    return request.method in ("GET", "HEAD") or request.path.endswith(_READING_POSTS) or _asks_for_flags(request)


def is_upload(request: HttpRequest) -> bool:
    """A trace on its way out. The same clients also fetch prompts and flags, which a program acts on."""
    if not _is_from_tracer(request):
        return request.path.endswith("/traces/ingest")
    return request.path.endswith("/info") if request.method == "GET" else not _asks_for_flags(request)


def _is_from_tracer(request: HttpRequest) -> bool:
    return _TRACERS.match(request.headers.get("user-agent", "")) is not None


def _asks_for_flags(request: HttpRequest) -> bool:
    return _is_from_tracer(request) and request.path.rstrip("/").endswith(("/flags", "/decide"))


def is_sign_in(request: HttpRequest) -> bool:
    """An application asks Microsoft Entra for a token, as Azure's clients do. A recorded one would have expired."""
    return request.path.endswith("/oauth2/v2.0/token") and b"grant_type=client_credentials" in request.body


def pretended_reply(request: HttpRequest, plan: Plan | None) -> bytes | None:
    """For an upload or a sign-in: the body to give back in place of sending it. None if it is to be sent."""
    if is_sign_in(request):
        return _NO_TOKEN if plan is not None and plan.strict and not plan.swaps else None
    return None if plan is not None and plan.fire else b"{}"
