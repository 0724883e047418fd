"""Lists of chat messages: bare, under `messages`, or as tau-bench's `traj` with its reward."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from replay.traces.formats import agentrx
from replay.traces.imports import messages
from replay.traces.imports.conversations import Conversation
from replay.traces.imports.fields import (
    Object,
    as_list,
    as_object,
    dig,
    fingerprint,
    first,
    number,
    task_id,
    text,
    whole,
)
from replay.traces.imports.spans import Document, Piece, Trace, reading
from replay_store.errors import Malformed

_LISTS = ("traj", "messages", "conversation", "trajectory", "history")


def recognises(value: Any) -> bool:
    listed = value if isinstance(value, list) else first(value, *_LISTS)
    return messages.is_message(value) or messages.is_message(dig(listed, 0)) or dig(value, "traj") == []


def split(documents: Iterable[Document]) -> Iterator[Piece]:
    """Bare messages in one array, or on lines of their own, are one conversation."""
    for (bare, _), group in itertools.groupby(documents, lambda each: (messages.is_message(each.value), each.array)):
        if bare:
            lines = list(group)
            group = iter([Document(lines[0].place, [line.value for line in lines])])
        for place, value, _ in group:
            with reading(place):
                log = {"messages": value} if isinstance(value, list) else as_object(value, "each conversation")
                if not log.keys() & set(_LISTS):
                    raise Malformed("expected a conversation, but this has no `messages`")
                yield Piece(fingerprint(log), place, log)


def assemble(pieces: list[Piece]) -> Trace:
    name, place, log, _ = pieces[0]
    listed = as_list(first(log, *_LISTS), "the messages")
    if reply := dig(log, "choices", 0, "message") or dig(log, "response", "choices", 0, "message"):
        listed = [*listed, as_object(reply, "the reply") | {"usage": log.get("usage") or dig(log, "response", "usage")}]
    conversation, questions = Conversation(place), []
    for message in messages.system_message(log.get("system")):
        conversation.instruct(message)
    for entry, item in _whole_messages(listed):
        for message in messages.read_message(item):
            if message["role"] == "assistant":
                conversation.assistant(entry, message, message.get("name", "assistant"), **_usage(item, log))
            elif message["role"] == "tool":
                conversation.result(entry, message)
            elif message["role"] == "user":
                conversation.user(entry, message)
                questions.append(message["content"])
            else:
                conversation.instruct(message)
    conversation.close()
    reward, stated = number(log.get("reward")), first(log, "passed", "success", "resolved", "is_correct")
    trace = Trace(
        id=name,
        spans=conversation.spans,
        in_order=True,
        system="chat",
        task=task_id(first(log, "task_id", "id", "instance_id")),
        repeat=(whole(log.get("trial")) or 0) + 1,
        input=dig(questions, 0),
        expected=first(log, "expected", "ground_truth"),
        output=next((span.output for span in reversed(conversation.spans) if span.kind == "model"), None),
        status="finished",
        passed=next((each == 1 for each in (stated, reward) if each in (0, 1)), None),
        metrics={} if reward is None else {"reward": reward},
        left_out={"conversations that were given twice, kept once": len(pieces) - 1},
    )
    return _as_tau_bench(trace, log) if "traj" in log else trace


def _whole_messages(listed: list[Any]) -> list[tuple[int, Object]]:
    """Each with its place in the log. The Responses API gives one reply as several items, which are joined."""
    joined: list[tuple[int, Object]] = []
    joining = False
    for entry, item in enumerate(listed, 1):
        if not messages.is_message(item):
            raise Malformed(f"message {entry} has no `role`")
        blocks = messages.reply_blocks(item)
        if blocks is None:
            joined.append((entry, item))
        elif joining:
            joined[-1][1]["content"] += blocks
        else:
            joined.append((entry, (item if "role" in item else {"role": "assistant"}) | {"content": list(blocks)}))
        joining = blocks is not None
    return joined


def _usage(message: Object, log: Object) -> Object:
    usage = first(message, "usage", "usage_metadata")
    return {
        "model": text(message.get("model") or log.get("model")),
        "input_tokens": whole(first(usage, "prompt_tokens", "input_tokens")),
        "output_tokens": whole(first(usage, "completion_tokens", "output_tokens")),
    }


def _as_tau_bench(trace: Trace, log: Object) -> Trace:
    """The task is the simulated customer's instruction. Only AgentRx's copies number their messages."""
    task, error = dig(log, "info", "task"), text(dig(log, "info", "error"))
    return replace(
        trace,
        system="tau-bench",
        input=dig(task, "instruction") or trace.input,
        expected=task and {name: dig(task, name) for name in ("actions", "outputs")},
        status="error" if error else "finished",
        error=error,
        aliases=[agentrx.tau_alias(trace.task)] if dig(log, "traj", 0, "index") == 1 else [],
    )
