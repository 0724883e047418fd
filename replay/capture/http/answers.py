"""A response as a step's output.

It reads as what a person would write in its place: a model's text, or its tool calls. The response as it
came rides along in an attribute, which the store keeps and no reader shows. Stores name these two classes.
"""

import itertools
from email.message import Message
from functools import lru_cache
from typing import Any

from msgspec import Struct

from replay.capture.http import event_streams
from replay.capture.http.credentials import restored, scrubbed
from replay.capture.http.dialects.dialect import Dialect, Json, Said, ToolCall, documents_of, parsed
from replay.capture.http.dialects.endings import ending_of, is_ordinary
from replay.capture.http.request import MAX_TEXT, HttpRequest

KEPT_HEADERS = frozenset(
    {"content-type", "content-length", "content-range", "content-disposition", "content-encoding", "etag"}
    | {"last-modified", "link", "location", "retry-after", "retry-after-ms", "x-should-retry"}
    | {"x-amzn-errortype", "x-amzn-query-error", "x-amzn-bedrock-content-type"}
    | {"x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count"}
)
"""The only ones stored: clients and programs act on them, and they hold no credentials."""


class Text(str):
    __stored_as__ = "replay.traffic.answers:Text"
    wire: Json


class Fields(dict[str, Any]):
    __stored_as__ = "replay.traffic.answers:Fields"
    wire: Json


StoredResponse = Text | Fields


class Head(Struct):
    """A response is its head and then its chunks, which are still compressed only if the client wants them so."""

    status: int
    headers: list[tuple[str, str]]
    reason: str = ""
    was_encoded: bool = False

    def header(self, name: str) -> str:
        return next((value for each, value in self.headers if each.lower() == name), "")

    @staticmethod
    def decoded(status: int, headers: list[tuple[str, str]], reason: str) -> "Head":
        if all(name.lower() != "content-encoding" for name, _ in headers):
            return Head(status, headers, reason)
        kept = [pair for pair in headers if pair[0].lower() not in ("content-encoding", "content-length")]
        return Head(status, kept, reason, was_encoded=True)


def pack(items: list[Any], request: HttpRequest, dialect: Dialect | None) -> tuple[StoredResponse | None, Said | None]:
    if not items:
        return None, None
    head, chunks = items[0], items[1:]
    if dialect is not None and _is_event_stream(head) and event_streams.is_binary(chunks):
        head = Head(head.status, [pair for pair in head.headers if pair[0].lower() != "content-length"], head.reason)
        chunks = event_streams.as_text(chunks)
    data = b"".join(chunks)
    headers = {name.lower(): value for name, value in head.headers if name.lower() in KEPT_HEADERS}
    # Stored whole, so that a secret which two chunks share is still found. `unpack` encodes a text as UTF-8.
    body = _decoded(data, "utf-8", request)
    charset = charset_of(headers)
    declared = body if charset == "utf-8" else _decoded(data, charset, request)
    shown = declared if isinstance(declared, str) else body
    text = shown if isinstance(shown, str) else data.decode(errors="replace")
    said = said_in(text, dialect, request) if dialect is not None and head.status < 300 else None
    answer = Fields(status=head.status, body=_readable(shown)) if said is None else spoken(said)
    answer.wire = {
        "status": head.status,
        "reason": head.reason,
        "headers": headers,
        "body": body,
        "chunks": list(map(len, chunks)),
    }
    return answer, said


def charset_of(headers: dict[str, str]) -> str:
    return _charset_in(headers.get("content-type", ""))


@lru_cache(maxsize=64)
def _charset_in(content_type: str) -> str:
    message = Message()
    message["content-type"] = content_type
    return message.get_content_charset() or "utf-8"


def _decoded(data: bytes, charset: str, request: HttpRequest) -> str | bytes:
    """The bytes themselves, if they are no text in that charset."""
    try:
        return scrubbed(data.decode(charset), request.credentials)
    except (LookupError, ValueError):
        return data


def unpack(answer: StoredResponse | None, request: HttpRequest) -> list[Any]:
    if answer is None:  # The request failed before there was a response.
        return []
    wire = answer.wire
    data = restored(wire["body"], request.credentials).encode() if isinstance(wire["body"], str) else wire["body"]
    headers = wire["headers"]
    if len(data) != sum(wire["chunks"]):  # A secret in it has another length today.
        headers = {name: value for name, value in headers.items() if name != "content-length"}
    starts = [0, *itertools.accumulate(wire["chunks"][:-1])]
    chunks = [data[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    return [Head(wire["status"], list(headers.items()), wire["reason"]), *filter(None, chunks)]


def for_client(items: list[Any]) -> list[Any]:
    """An unpacked response in the form that it travels in."""
    if items and _is_event_stream(items[0]) and b"".join(items[1:3]).startswith((b"data: ", b"event: ")):
        return [items[0], *event_streams.as_binary(items[1:])]
    return items


def without_wait(items: list[Any]) -> list[Any]:
    """A limit that the server set then has long passed. The providers' clients heed this header before Retry-After,
    which stays for the program to read. A longer wait is left, since a client may give up at it."""
    if not items or items[0].status < 400:
        return items
    head = items[0]
    seconds = parsed(head.header("retry-after") or "0")
    if not isinstance(seconds, int | float) or seconds > 60 or not (seconds or head.header("retry-after-ms")):
        return items
    headers = [pair for pair in head.headers if pair[0] != "retry-after-ms"]
    return [Head(head.status, [*headers, ("retry-after-ms", "1")], head.reason), *items[1:]]


def _is_event_stream(head: Head) -> bool:
    return head.header("content-type").startswith(event_streams.CONTENT_TYPE)


def spoken(said: Said) -> StoredResponse:
    if not said.calls and not said.besides:
        return Text(said.text)
    calls = list(map(shown_call, said.calls))
    return Fields(({"text": said.text} if said.text else {}) | ({"tool_calls": calls} if calls else {}) | said.besides)


def shown_call(call: ToolCall) -> Json:
    if call.free:
        return {"name": call.name, "input": call.arguments}
    return {"name": call.name, "arguments": parsed(call.arguments, call.arguments)}


def said_in(body: str, dialect: Dialect, request: HttpRequest) -> Said | None:
    """None for a body that is not of its dialect, which is then shown as it came."""
    documents = documents_of(body)
    if body and not documents:
        return None
    try:
        said = dialect.read(documents)
    except (AttributeError, LookupError, TypeError):
        return None
    said.finish, error = ending_of(documents)
    said.streamed = len(documents) > 1 or not body.lstrip().startswith(("{", "[")) or said.cut_short
    said.streamed &= bool(body or request.framing(dialect))
    said.cut_short = said.streamed and said.finish is None and (said.cut_short or bool(dialect.last_events))
    if error:
        said.besides = said.besides | {"error": error}
    if dialect.last_events and not is_ordinary(said.finish):
        said.besides = said.besides | {"finish_reason": said.finish}
    return said


def _readable(body: str | bytes) -> Any:
    if isinstance(body, bytes) or len(body) > MAX_TEXT:
        return f"<{len(body):,} {'bytes' if isinstance(body, bytes) else 'characters'}>"
    return parsed(body, body) if body[:64].lstrip().startswith(("{", "[")) else body
