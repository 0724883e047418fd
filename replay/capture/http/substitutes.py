"""Puts a substitute into the envelope that the client expects. Each function raises InputError."""

import json
from typing import Any

from replay.capture.http.answers import Fields, Head, StoredResponse, Text, charset_of, unpack
from replay.capture.http.dialects.declared import Declared
from replay.capture.http.dialects.dialect import Dialect, Json, Said, ToolCall, at, documents_of, parsed
from replay.capture.http.request import HttpRequest
from replay.wording import near_names
from replay_store.codec.plain import plain_value
from replay_store.errors import InputError

_FORMS = 'give text, or {"tool_calls": [{"name": "search", "arguments": {"query": "..."}}]}'


def forge(given: Any, recorded: StoredResponse | None, request: HttpRequest, dialect: Dialect | None) -> list[Any]:
    """The head and chunks of the response that says `given`."""
    # Another run's. Embeddings, like binary bodies, read the same whatever they hold.
    if isinstance(given, Text | Fields) and not (dialect and dialect.converses):
        return unpack(given, request)
    given = plain_value(given)
    if recorded is not None and given == plain_value(recorded) and not isinstance(given, str):
        return unpack(recorded, request)
    if dialect is None or (isinstance(given, dict) and given.keys() == {"status", "body"}):
        return _response(given, recorded, request)
    if isinstance(given, dict) and _is_envelope(given, dialect):
        if not request.fields.get("stream"):
            return _response({"status": 200, "body": given}, None, request)
        return _spoken(dialect.read([given]), recorded, request, dialect)
    if not dialect.converses:
        raise InputError('give the whole body of the response, as in {"data": [{"index": 0, "embedding": [...]}]}')
    return _spoken(_meant(given, recorded, request, dialect), recorded, request, dialect)


def _response(given: Any, recorded: StoredResponse | None, request: HttpRequest) -> list[Any]:
    whole = isinstance(given, dict) and given.keys() == {"status", "body"}
    status, body = (given["status"], given["body"]) if whole else (200, given)
    if type(status) is not int or not 200 <= status <= 599:
        raise InputError(f"at `$.status`, expected an HTTP status such as 200, got {status!r}")
    headers = dict(recorded.wire["headers"]) if recorded is not None and recorded.wire["status"] == status else {}
    if recorded is not None and isinstance(recorded, Fields) and body == recorded.get("body"):
        data, charset = b"".join(unpack(recorded, request)[1:]), charset_of(recorded.wire["headers"])
    else:
        data, charset = (body if isinstance(body, str) else json.dumps(body)).encode(), "utf-8"
    sort = headers.get("content-type", "text/plain") if isinstance(body, str) else "application/json"
    headers |= {"content-type": f"{sort.partition(';')[0]}; charset={charset}", "content-length": str(len(data))}
    return [Head(status, list(headers.items())), data]


def _is_envelope(given: Json, dialect: Dialect) -> bool:
    if isinstance(dialect, Declared):
        return dialect.text is None or at(given, dialect.text) is not None
    if not dialect.converses:
        return "data" in given
    return (
        at(given, "choices.0.message") is not None
        or given.get("object") == "response"
        or (given.get("type"), given.get("role")) == ("message", "assistant")
    )


def _meant(given: Any, recorded: StoredResponse | None, request: HttpRequest, dialect: Dialect) -> Said:
    if isinstance(given, str):
        return Said(given)
    fields = request.fields
    formats = ("response_format.type", "text.format.type", "output_config.format.type", "output_format.type")
    wants_json = any(str(at(fields, path)).startswith("json") for path in formats)
    was_json = isinstance(recorded, Text) and parsed(str(recorded)) is not None
    calls = given if isinstance(given, list) else [given]
    if calls and all(isinstance(call, dict) and call.keys() == {"name", "arguments"} for call in calls):
        if fields.get("tools") or not (wants_json or was_json):
            given = {"tool_calls": calls}
    if not (isinstance(given, dict) and "tool_calls" in given) and (wants_json or was_json):
        return Said(json.dumps(given, ensure_ascii=False))
    if not isinstance(given, dict) or not given.keys() & {"text", "tool_calls"}:
        raise InputError(_FORMS)
    for name in given.keys() - {"text", "tool_calls"}:
        raise InputError(f"at `$.{name}`, a model's reply has no such field: {_FORMS}")
    text, calls = given.get("text") or "", given.get("tool_calls") or []
    if not isinstance(text, str) or not isinstance(calls, list):
        raise InputError(_FORMS)
    return Said(text, [_call(call, f"$.tool_calls[{n}]", dialect.tools(fields)) for n, call in enumerate(calls)])


def _call(call: Any, path: str, offered: list[str] | None) -> ToolCall:
    if not isinstance(call, dict) or not isinstance(call.get("name"), str) or call.keys() - {"name", "arguments"}:
        raise InputError(f'at `{path}`, expected {{"name": ..., "arguments": {{...}}}}')
    name, arguments = call["name"], call.get("arguments", {})
    if offered is not None and name not in offered:
        raise InputError(f"at `{path}.name`, the model was not offered {name!r}. {near_names(name, offered, 'tools')}")
    if not isinstance(parsed(arguments) if isinstance(arguments, str) else arguments, dict):
        raise InputError(f"at `{path}.arguments`, expected an object")
    return ToolCall(name, arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False))


def _spoken(said: Said, recorded: StoredResponse | None, request: HttpRequest, dialect: Dialect) -> list[Any]:
    body = b"".join(unpack(recorded, request)[1:]).decode(errors="replace") if recorded is not None else ""
    documents = documents_of(body) if recorded is not None and recorded.wire["status"] < 300 else []
    before = dialect.read(documents)
    said.model = before.model or request.model(dialect) or "substitute"
    said.input_tokens, said.output_tokens = before.input_tokens, before.output_tokens
    declared = isinstance(dialect, Declared)
    events = body.lstrip().startswith(("data:", "event:", ":")) if declared else request.fields.get("stream")
    if events:
        sort = "text/event-stream"
        chunks = [_event(each) for each in dialect.write_events(said, request.fields, documents)]
        chunks += ["data: [DONE]\n\n"] if dialect.name == "openai.chat" or (declared and "[DONE]" in body) else []
    elif declared and len(documents) > 1 and not body.lstrip().startswith("["):
        sort = "application/x-ndjson"
        chunks = [json.dumps(each) + "\n" for each in dialect.write_events(said, request.fields, documents)]
    elif declared and body.lstrip().startswith("["):
        sort, chunks = "application/json", [json.dumps(dialect.write_events(said, request.fields, documents))]
    else:
        sort, chunks = "application/json", [json.dumps(dialect.write(said, request.fields, documents))]
    return [Head(200, [("content-type", sort)], "OK"), *(chunk.encode() for chunk in chunks)]


def _event(document: Json) -> str:
    return (f"event: {document['type']}\n" if "type" in document else "") + f"data: {json.dumps(document)}\n\n"
