"""A substitute is an edit of the recorded response. The providers' own clients read each one, over a socket."""

import json

import pytest

from replay.capture.http import answers, substitutes
from replay.capture.http.dialects.declared import Declared
from replay.capture.http.dialects.openai_chat import Chat
from replay.capture.http.endpoints import endpoint_of
from replay.capture.http.request import HttpRequest
from replay_store.codec.encode import encode
from replay_store.codec.plain import plain_value
from replay_store.errors import InputError
from tests.capture.http.scripted import Raw, pieces

SIGNED = {"extra_content": {"google": {"thought_signature": "CALL-SIGNATURE"}}}
ASKED = {"model": "m", "messages": [{"role": "user", "content": "q"}]}
REQUESTS = {
    "chat/completions": ASKED,
    "responses": {"model": "m", "input": "q"},
    "messages": ASKED | {"max_tokens": 9},
}


def chat(stream, calls):
    head = {"id": "c", "created": 1, "model": "m", "provider": "TOP"}
    usage = {"prompt_tokens": 3, "completion_tokens": 2, "total_tokens": 5, "cost": "USAGE"}
    made = [{"id": "call_1", "type": "function", "function": {"name": "look", "arguments": '{"a":1}'}} | SIGNED] * calls
    finish = {"index": 0, "finish_reason": "tool_calls" if calls else "stop", "native": "CHOICE"}
    start = {"role": "assistant", "reasoning_content": "THOUGHT", "sources": ["SEARCH", "CITATION"]}
    if not stream:
        message = start | {"content": "It is bad."} | ({"tool_calls": made} if calls else {})
        return head | {"object": "chat.completion", "choices": [finish | {"message": message}], "usage": usage}
    deltas = [start, *({"content": piece} for piece in pieces("It is bad."))]
    for call in made:
        deltas += [{"tool_calls": [call | {"index": 0, "function": {"name": "look", "arguments": ""}}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces('{"a":1}')]
    choices = [*({"index": 0, "delta": delta} for delta in deltas), finish | {"delta": {}}]
    head["object"] = "chat.completion.chunk"
    return [*(head | {"choices": [choice]} for choice in choices), head | {"choices": [], "usage": usage}, "[DONE]"]


def responses(stream, calls):
    part = {"type": "output_text", "text": "It is bad.", "annotations": [{"type": "url_citation", "url": "CITATION"}]}
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "look", "arguments": '{"a":1}'}
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "THOUGHT"},
        {"type": "web_search_call", "id": "SEARCH", "status": "completed"},
        {"type": "message", "id": "msg_1", "role": "assistant", "content": [part], "note": "CHOICE"},
        *[call | SIGNED] * calls,
    ]
    whole = {"id": "r", "object": "response", "status": "completed", "model": "m", "output": items, "tier": "TOP"}
    whole["usage"] = {"input_tokens": 3, "output_tokens": 2, "cost": "USAGE"}
    if not stream:
        return whole
    events = [{"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(items):
        inner, start, where = [], item, {"item_id": item["id"], "content_index": 0}
        if item["type"] == "message":
            start, inner = (
                item | {"content": []},
                [{"type": "response.content_part.added", "part": part | {"text": ""}}],
            )
            inner += [{"type": "response.output_text.delta", "delta": p, "logprobs": []} for p in pieces(part["text"])]
        inner = [{"type": "response.output_item.added", "item": start}, *(where | event for event in inner)]
        events += [
            each | {"output_index": index} for each in [*inner, {"type": "response.output_item.done", "item": item}]
        ]
    events.append({"type": "response.completed", "response": whole})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(stream, calls):
    citation = {"type": "web_search_result_location", "url": "CITATION", "cited_text": "", "encrypted_index": ""}
    blocks = [
        {"type": "thinking", "thinking": "hm", "signature": "THOUGHT"},
        {"type": "server_tool_use", "id": "SEARCH", "name": "web_search", "input": {}},
        {"type": "text", "text": "It is ", "citations": [citation]},
        {"type": "text", "text": "bad.", "note": "CHOICE"},
        *[{"type": "tool_use", "id": "call_1", "name": "look", "input": {"a": 1}} | SIGNED] * calls,
    ]
    whole = {"id": "m", "type": "message", "role": "assistant", "model": "m", "tier": "TOP", "content": blocks}
    whole["usage"] = {"input_tokens": 3, "output_tokens": 2, "cost": "USAGE"}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    if not stream:
        return whole | stop
    events = [{"type": "message_start", "message": whole | {"content": []}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        deltas = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
        if block["type"] == "text":
            deltas += [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
            block = block | {"text": "", "citations": []}
        elif block["type"] == "tool_use":
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces('{"a":1}')]
            block = block | {"input": {}}
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return [*events, {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 2}}, {"type": "message_stop"}]


APIS = {"chat/completions": chat, "responses": responses, "messages": messages}
each_api = pytest.mark.parametrize(("api", "stream"), [(api, stream) for api in APIS for stream in (False, True)])


class Recorded:
    def __init__(self, api, body, status=200, dialect=None):
        stream = isinstance(body, list)
        fields = (
            REQUESTS.get(api, {})
            | {"tools": [{"name": "look"}, {"name": "find"}]}
            | ({"stream": True} if stream else {})
        )
        self.request = HttpRequest("POST", f"http://model/v1/{api}", {}, json.dumps(fields).encode())
        self.dialect = dialect or endpoint_of("POST", self.request.url, fields).dialect
        chunks = (
            [": waiting\n\n", *map(self._event, body)] if stream else [body if type(body) is str else json.dumps(body)]
        )
        head = answers.Head(status, [("content-type", "text/event-stream" if stream else "application/json")], "OK")
        self.reply = self._packed([head, *(chunk.encode() for chunk in chunks)])

    @staticmethod
    def _event(event):
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        return f"{name}data: {event if isinstance(event, str) else json.dumps(event, separators=(',', ':'))}\n\n"

    def _packed(self, items):
        return answers.pack(items, self.request, self.dialect)[0]

    def swapped(self, given):
        return self._packed(substitutes.forge(given, self.reply, self.request, self.dialect))


@pytest.fixture(scope="module")
def read(session_server):
    """What a client makes of a response: its text, its calls as (id, name, arguments), and all of it as text."""
    import anthropic  # Not at the top: it takes seconds, and every process that runs tests collects this file.
    import openai

    url = session_server.url
    with pytest.MonkeyPatch.context() as patch:
        for name, value in session_server.environment.items():
            patch.setenv(name, value)
        gpt, claude = openai.OpenAI(base_url=f"{url}/v1"), anthropic.Anthropic(base_url=url)

    def reading(api, stream, reply):
        session_server.script = lambda seen: Raw(
            200, reply.wire["body"], {"Content-Type": reply.wire["headers"]["content-type"]}
        )
        resource = {"chat/completions": gpt.chat.completions, "responses": gpt.responses, "messages": claude.messages}[
            api
        ]
        if stream:
            with resource.stream(**REQUESTS[api]) as events:
                whole = next(getattr(events, name) for name in dir(events) if name.startswith("get_final_"))()
        else:
            whole = resource.create(**REQUESTS[api])
        if api == "messages":
            text = "".join(block.text for block in whole.content if block.type == "text")
            calls = [(block.id, block.name, block.input) for block in whole.content if block.type == "tool_use"]
            assert whole.stop_reason == ("tool_use" if calls else "end_turn")
        elif api == "responses":
            made = [item for item in whole.output if item.type == "function_call"]
            text, calls = whole.output_text, [(c.call_id, c.name, json.loads(c.arguments)) for c in made]
        else:
            text, made = whole.choices[0].message.content or "", whole.choices[0].message.tool_calls or ()
            calls = [(call.id, call.function.name, json.loads(call.function.arguments)) for call in made]
            assert whole.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        return text, calls, whole.model_dump_json(warnings=False)

    return reading


def calling(*numbers):
    return [{"name": "find", "arguments": {"b": number}} for number in numbers]


@each_api
@pytest.mark.parametrize("calls", [0, 1])
def test_only_what_is_said_changes(read, api, stream, calls):
    recorded = Recorded(api, APIS[api](stream, calls))
    assert encode(recorded.swapped(plain_value(recorded.reply))).digest == encode(recorded.reply).digest
    for text, made in [("good", []), ("It is good.", calling(1)), ("It is bad.", calling(1, 2, 3)), ("", calling(1))]:
        reply = recorded.swapped({"text": text, "tool_calls": made})
        heard, heard_calls, whole = read(api, stream, reply)
        assert (heard, [call[1:] for call in heard_calls]) == (text, [tuple(call.values()) for call in made])
        assert len({call[0] for call in heard_calls}) == len(made)
        assert all(mark in whole for mark in ("THOUGHT", "SEARCH", *(("CITATION",) if text else ())))
        assert all(mark in reply.wire["body"] for mark in ("TOP", "USAGE", *(("CHOICE",) if text else ())))
        assert whole.count("CALL-SIGNATURE") == len(made) * calls
        assert not (calls and made) or heard_calls[0][0] == "call_1"
        assert reply.wire["body"].startswith(": waiting") == stream


@each_api
def test_a_reply_that_failed_or_stopped_short_becomes_a_whole_one(read, api, stream):
    body = APIS[api](stream, 1)
    failure = {"error": {"message": "overloaded"}}
    cases = [Recorded(api, body[:end]) for end in range(1, len(body) - 2)] if stream else [Recorded(api, "<html>")]
    cases += [Recorded(api, [failure] if stream else failure, status) for status in (200, 500)]
    for recorded in cases:
        assert recorded.swapped(plain_value(recorded.reply)).wire == recorded.reply.wire
        for given, heard in [("good", ("good", 0)), (calling(1, 2), ("", 2))]:
            text, calls, _ = read(api, stream, recorded.swapped(given))
            assert (text, len(calls)) == heard


@each_api
def test_a_reply_at_the_token_limit_says_so_and_a_substitute_does_not(read, api, stream):
    text = json.dumps(APIS[api](stream, 0))
    for old, new in [('"stop"', '"length"'), ('"end_turn"', '"max_tokens"'), ('"completed", "m', '"incomplete", "m')]:
        text = text.replace(old, new)
    recorded = Recorded(api, json.loads(text.replace("response.completed", "response.incomplete")))
    assert recorded.reply["finish_reason"] in ("length", "max_tokens", "incomplete")
    assert recorded.swapped(recorded.reply | {"text": "It is"}) == recorded.reply | {"text": "It is"}
    assert recorded.swapped("good") == read(api, stream, recorded.swapped("good"))[0] == "good"


@each_api
def test_another_runs_response_comes_whole_if_it_can(api, stream):
    recorded, other = Recorded(api, APIS[api](stream, 0)), Recorded(api, APIS[api](stream, 1)).reply
    assert recorded.swapped(other).wire == other.wire
    assert recorded.swapped(Recorded(api, APIS[api](not stream, 1)).reply) == other


@pytest.mark.parametrize(
    ("item", "shown", "given"),
    [
        ({"type": "custom_tool_call", "name": "sql", "input": "1"}, {"name": "sql", "input": "1"}, {"input": "2"}),
        (
            {"type": "shell_call", "action": {"commands": ["ls"]}},
            {"name": "shell", "arguments": {"action": {"commands": ["ls"]}}},
            {"arguments": {"action": {"commands": ["pwd"]}}},
        ),
    ],
)
def test_other_kinds_of_call_show_and_swap(item, shown, given):
    recorded = Recorded("responses", responses(False, 0) | {"output": [item | {"id": "x_1", "call_id": "call_1"}]})
    assert recorded.reply == {"tool_calls": [shown]}
    reply = recorded.swapped(shown | given)
    [edited] = json.loads(reply.wire["body"])["output"]
    assert (reply, edited["type"], edited["call_id"]) == ({"tool_calls": [shown | given]}, item["type"], "call_1")


def test_a_call_that_the_model_got_wrong_survives_an_edit_of_the_text():
    body = chat(False, 1)
    body["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = '{"a": '
    recorded = Recorded("chat/completions", body)
    assert recorded.swapped(recorded.reply | {"text": "Now."}) == recorded.reply | {"text": "Now."}


@pytest.mark.parametrize("frame", ["{}\n{}\n", "[{}, {}]", "data: {}\r\n\r\ndata: {}\r\n\r\n"])
def test_a_declared_stream_keeps_its_framing(frame):
    events = [{"say": "b", "thinking": "THOUGHT"}, {"say": "ad", "done": True}]
    recorded = Recorded(
        "generate", frame.format(*map(json.dumps, events)), dialect=Declared("m", "say", None, None, "")
    )
    assert recorded.swapped("bad").wire == recorded.reply.wire
    assert recorded.swapped("bed").wire["body"].split() == recorded.reply.wire["body"].replace("ad", "ed").split()


@pytest.mark.parametrize("frame", ["{}", "[{}]", "data: {0}\n\ndata: {0}\n\n"])
def test_a_declared_reply_with_no_text_is_edited_as_it_is_shown(frame):
    recorded = Recorded("generate", frame.format('{"call": "look"}'), dialect=Declared("m", "say", None, None, ""))
    assert recorded.swapped(plain_value(recorded.reply)).wire == recorded.reply.wire
    given = json.loads(json.dumps(recorded.reply).replace("look", "find"))
    assert recorded.swapped(given).wire["body"] == recorded.reply.wire["body"].replace("look", "find")


def test_what_an_edit_loses_is_named():
    class Forgetful(Chat):
        def edit(self, documents, said, before):
            del documents[0]["provider"]

    recorded = Recorded("chat/completions", chat(False, 0), dialect=Forgetful())
    with pytest.raises(InputError, match="provider"):
        recorded.swapped("It is bad.")
    with pytest.raises(InputError, match="cannot be made to say"):
        recorded.swapped("good")
