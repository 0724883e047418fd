"""OpenAI's chat completions, which most other servers speak too."""

from collections import defaultdict
from typing import Any

from replay.capture.http.dialects.dialect import Dialect, Json, Said, ToolCall, at, fresh_id, tokens

BOOKKEEPING = ("metadata", "prompt_cache_key", "prompt_cache_retention", "safety_identifier", "user")


class Chat(Dialect):
    name = "openai.chat"
    last_events = (b"data: [DONE]", b"data:[DONE]")
    irrelevant = BOOKKEEPING

    def claims(self, path: str, body: Json) -> bool:
        return path.endswith("/chat/completions") and isinstance(body.get("messages"), list)

    def read(self, documents: list[Json]) -> Said:
        said = Said()
        calls: dict[Any, ToolCall] = {}
        others: defaultdict[int, str] = defaultdict(str)
        for document in documents:
            said.model = document.get("model") or said.model
            if usage := document.get("usage"):
                said.input_tokens = tokens(usage, "prompt_tokens")
                said.output_tokens = tokens(usage, "completion_tokens")
            for choice in document.get("choices") or ():
                message = choice.get("message") or choice.get("delta") or {}
                content = message.get("content") or ""
                text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
                if choice.get("index"):
                    others[choice["index"]] += text
                    continue
                said.text += text
                if refusal := message.get("refusal"):
                    said.besides["refusal"] = said.besides.get("refusal", "") + refusal
                for part in message.get("tool_calls") or ():
                    key = part.get("index", len(calls)) if "delta" in choice else len(calls)
                    call = calls.setdefault(key, ToolCall("", ""))
                    call.name += at(part, "function.name") or ""
                    call.arguments += at(part, "function.arguments") or ""
        said.calls = list(calls.values())
        if others:
            said.besides["other_choices"] = list(others.values())
        return said

    def write(self, said: Said, request: Json, recorded: list[Json]) -> Json:
        message: Json = {"role": "assistant", "content": said.text or (None if said.calls else "")}
        if said.calls:
            message["tool_calls"] = [
                {"id": fresh_id("call_"), "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
                for c in said.calls
            ]
        finish = "tool_calls" if said.calls else "stop"
        sent, received = said.input_tokens or 0, said.output_tokens or 0
        return {
            "id": fresh_id("chatcmpl-"),
            "object": "chat.completion",
            "created": at(recorded, "0.created") or 1,
            "model": said.model,
            "choices": [
                {"index": index, "message": message, "finish_reason": finish} for index in range(request.get("n") or 1)
            ],
            "usage": {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received},
        }

    def write_events(self, said: Said, request: Json, recorded: list[Json]) -> list[Json]:
        whole = self.write(said, request, recorded)
        choices, usage = whole.pop("choices"), whole.pop("usage")
        chunk, events = whole | {"object": "chat.completion.chunk"}, []
        for choice in choices:
            delta, index = dict(choice["message"]), choice["index"]
            if said.calls:
                delta["tool_calls"] = [call | {"index": number} for number, call in enumerate(delta["tool_calls"])]
            events += [
                chunk | {"choices": [{"index": index, "delta": delta, "finish_reason": None}]},
                chunk | {"choices": [{"index": index, "delta": {}, "finish_reason": choice["finish_reason"]}]},
            ]
        return events + (
            [chunk | {"choices": [], "usage": usage}] if at(request, "stream_options.include_usage") else []
        )
