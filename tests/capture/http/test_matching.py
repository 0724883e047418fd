"""What does and does not make two requests the same."""

import json

import pytest

from replay.capture.http.endpoints import endpoint_of
from replay.capture.http.request import HttpRequest, model_input
from replay_store.codec.encode import encode_arguments

URL = "https://models.example/v1/chat/completions"


def conversation(first="call_a", second="call_b", answered=None, record="7", order="ab"):
    calls = [{"id": each, "type": "function", "function": {"name": "f", "arguments": "{}"}} for each in (first, second)]
    use = {"type": "tool_use", "id": first, "input": {"id": record, "call_id": record}}
    messages = [
        {"role": "assistant", "tool_calls": calls, "content": [use]},
        {"role": "tool", "tool_call_id": answered or first, "content": "1"},
    ]
    return {"model": "m", "messages": messages, "response_format": {"properties": dict.fromkeys(order, 1)}}


def digest(body=None, url=URL, headers=None):
    request = HttpRequest("POST", url, headers or {}, json.dumps(body or conversation()).encode())
    return encode_arguments(model_input(request, endpoint_of("POST", url, request.fields).dialect)).digest


@pytest.mark.parametrize(
    "change",
    [
        {"body": conversation("call_x", "call_y")},
        {"body": conversation() | {"prompt_cache_key": "random", "user": "u"}},
        {"body": dict(reversed(conversation().items()))},
        {"headers": {"authorization": "Bearer other", "x-stainless-retry-count": "2", "traceparent": "00-1"}},
        {"headers": dict.fromkeys(("api-key", "x-amz-date", "x-amz-security-token", "x-ms-date", "x-csrftoken"), "1")},
    ],
)
def test_what_differs_by_chance_still_matches(change):
    assert digest(**change) == digest()


@pytest.mark.parametrize(
    "change",
    [
        {"body": conversation(answered="call_b")},
        {"body": conversation(record="8")},
        {"body": conversation(order="ba")},
        {"body": conversation() | {"temperature": 0}},
        {"body": conversation() | {"url": "a field that shares a name with ours"}},
        {"headers": {"anthropic-beta": "long-context"}},
        *(
            {"headers": {name: "1"}}
            for name in ("x-amz-target", "x-author", "x-keywords", "x-max-tokens", "x-as-of-date")
        ),
        {"url": URL.replace("models", "other")},
        {"url": f"{URL}?api-version=2"},
    ],
)
def test_what_could_alter_the_answer_does_not(change):
    assert digest(**change) != digest()


@pytest.mark.parametrize("path", ["/v1/messages", "/surveys/responses", "/embeddings", "/chat/completions"])
def test_a_post_that_only_has_a_models_path_is_no_model_call(path):
    assert endpoint_of("POST", f"https://service.example{path}", {"to": "someone", "input": "Hello"}) is None
