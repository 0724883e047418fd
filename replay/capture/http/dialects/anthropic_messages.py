"""Anthropic's Messages API."""

import json

from replay.capture.http.dialects.dialect import Dialect, Json, Said, ToolCall, at, fresh_id, parsed, tokens

_INPUT = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Messages(Dialect):
    name = "anthropic.messages"
    last_events = (b'"message_stop"',)
    irrelevant = ("metadata",)

    def claims(self, path: str, body: Json) -> bool:
        ours = path.endswith(("/messages", ":rawPredict", ":streamRawPredict"))
        return ours and "max_tokens" in body and isinstance(body.get("messages"), list)

    def read(self, documents: list[Json]) -> Said:
        said = Said()
        usage: Json = {}
        blocks: dict[int, Json] = {}
        for document in documents:
            message = document.get("message") or document
            said.model = message.get("model") or said.model
            usage |= {name: count for name, count in (message.get("usage") or {}).items() if count is not None}
            blocks |= dict(enumerate(message.get("content") or ()))
            if "content_block" in document:
                blocks[document["index"]] = dict(document["content_block"])
            elif document.get("type") == "content_block_delta":
                block = blocks[document["index"]]
                for field in ("text", "partial_json"):
                    block[field] = block.get(field, "") + document["delta"].get(field, "")
        for block in blocks.values():
            if block.get("type") == "text":
                said.text += block["text"]
            elif block.get("type") == "tool_use":
                said.calls.append(ToolCall(block["name"], block.get("partial_json") or json.dumps(block["input"])))
        said.input_tokens, said.output_tokens = tokens(usage, *_INPUT), tokens(usage, "output_tokens")
        return said

    def write(self, said: Said, request: Json, recorded: list[Json]) -> Json:
        # The API refuses a later turn whose tool call has lost the signed thinking that came before it.
        content = _thinking(recorded) + ([{"type": "text", "text": said.text}] if said.text or not said.calls else [])
        content += [
            {"type": "tool_use", "id": fresh_id("toolu_"), "name": call.name, "input": parsed(call.arguments, {})}
            for call in said.calls
        ]
        return {
            "id": fresh_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": said.model,
            "content": content if said.calls else content[-1:],
            "stop_reason": "tool_use" if said.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": said.input_tokens or 0, "output_tokens": said.output_tokens or 0},
        }

    def write_events(self, said: Said, request: Json, recorded: list[Json]) -> list[Json]:
        whole = self.write(said, request, recorded)
        events: list[Json] = [{"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}]
        for index, block in enumerate(whole["content"]):
            deltas = []
            if block["type"] == "text":
                deltas, block = [{"type": "text_delta", "text": block["text"]}], block | {"text": ""}
            elif block["type"] == "tool_use":
                deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
                block = block | {"input": {}}
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            events.append({"type": "content_block_stop", "index": index})
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        return [*events, {"type": "message_delta", "delta": ending, "usage": whole["usage"]}, {"type": "message_stop"}]


def _thinking(documents: list[Json]) -> list[Json]:
    blocks: dict[int, Json] = dict(enumerate(at(documents, "0.content") or ()))
    for document in documents:
        if "content_block" in document:
            blocks[document["index"]] = dict(document["content_block"])
        for field in ("thinking", "signature"):
            if piece := at(document, f"delta.{field}"):
                blocks[document["index"]][field] = blocks[document["index"]].get(field, "") + piece
    return [block for block in blocks.values() if block.get("type") in ("thinking", "redacted_thinking")]
