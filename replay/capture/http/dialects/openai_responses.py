"""OpenAI's Responses API."""

from collections.abc import Iterator

from replay.capture.http.dialects.dialect import Dialect, Json, Said, ToolCall, at, fresh_id, tokens
from replay.capture.http.dialects.openai_chat import BOOKKEEPING


class Responses(Dialect):
    name = "openai.responses"
    last_events = (b'"response.completed"', b'"response.incomplete"', b'"response.failed"')
    irrelevant = BOOKKEEPING

    def claims(self, path: str, body: Json) -> bool:
        return path.endswith("/responses") and (
            ("model" in body and not body.keys().isdisjoint(("input", "previous_response_id", "conversation")))
            or at(body, "prompt.id") is not None
        )

    def read(self, documents: list[Json]) -> Said:
        response: Json = {}
        items, unfinished = [], ""
        for document in documents:
            response = document.get("response") or (document if "output" in document else response)
            if document.get("type") == "response.output_item.done":
                items.append(document["item"])
                unfinished = ""
            elif document.get("type") == "response.output_text.delta":
                unfinished += document["delta"]
        said = read_items(response.get("output") or items)
        said.text += "" if response.get("output") else unfinished
        said.id, said.model = response.get("id"), response.get("model")
        said.input_tokens = tokens(response, "usage.input_tokens")
        said.output_tokens = tokens(response, "usage.output_tokens")
        return said

    def write(self, said: Said, request: Json, recorded: list[Json]) -> Json:
        sent, received = said.input_tokens or 0, said.output_tokens or 0
        return {
            "id": fresh_id("resp_"),
            "object": "response",
            "created_at": at(recorded, "0.created_at") or at(recorded, "0.response.created_at") or 1,
            "status": "completed",
            "model": said.model,
            "output": write_items(said),
            "parallel_tool_calls": request.get("parallel_tool_calls", True),
            "tool_choice": request.get("tool_choice", "auto"),
            "tools": request.get("tools", []),
            "usage": {
                "input_tokens": sent,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": received,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": sent + received,
            },
        }

    def write_events(self, said: Said, request: Json, recorded: list[Json]) -> list[Json]:
        return events_of(self.write(said, request, recorded))


def read_items(items: list[Json]) -> Said:
    said = Said()
    for item in items:
        if item.get("type") == "function_call":
            said.calls.append(ToolCall(item["name"], item.get("arguments") or ""))
        for part in (item.get("content") or ()) if item.get("type") == "message" else ():
            said.text += part.get("text") or ""
            if part.get("refusal"):
                said.besides["refusal"] = part["refusal"]
    return said


def write_items(said: Said) -> list[Json]:
    part = {"type": "output_text", "text": said.text, "annotations": []}
    message: Json = {"type": "message", "id": fresh_id("msg_"), "role": "assistant", "content": [part]}
    calls: list[Json] = [
        {"type": "function_call", "id": fresh_id("fc_"), "call_id": fresh_id("call_")}
        | {"name": call.name, "arguments": call.arguments}
        for call in said.calls
    ]
    return [item | {"status": "completed"} for item in ([message] if said.text or not calls else []) + calls]


def events_of(response: Json) -> list[Json]:
    """The stream that would have built a response."""
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    events: list[Json] = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(response["output"]):
        events += ({"output_index": index} | event for event in _item_events(item))
    events.append({"type": "response.completed", "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _item_events(item: Json) -> Iterator[Json]:
    where: Json = {"item_id": item.get("id")}
    empty: Json = {"message": {"content": []}, "function_call": {"arguments": ""}}
    yield {"type": "response.output_item.added", "item": item | empty.get(item["type"], {})}
    if item["type"] == "function_call":
        yield where | {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
        done = {"name": item["name"], "arguments": item["arguments"]}
        yield where | {"type": "response.function_call_arguments.done"} | done
    for index, part in enumerate(item["content"] if item["type"] == "message" else ()):
        where = where | {"content_index": index}
        yield where | {"type": "response.content_part.added", "part": part | {"text": ""}}
        yield where | {"type": "response.output_text.delta", "delta": part.get("text", ""), "logprobs": []}
        yield where | {"type": "response.output_text.done", "text": part.get("text", ""), "logprobs": []}
        yield where | {"type": "response.content_part.done", "part": part}
    yield {"type": "response.output_item.done", "item": item}
