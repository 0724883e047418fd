"""The text of training rows, and the file that holds rows."""

import json
from pathlib import Path
from typing import Any

from replay.values.differences import text_of
from replay_store.errors import InputError


def as_text(value: Any) -> str:
    """A chat completion gives its message's text, if that is all that it says."""
    match value:
        case str():
            return value
        case {"choices": [{"message": {"content": str(text), **more}}]} if not more.get("tool_calls"):
            return text
        case {"choices": [{"message": message}]}:
            return text_of(message)
        case {"role": "assistant", "content": str(text) | [{"type": "text", "text": str(text)}], **more}:
            return text_of(value) if more.get("tool_calls") else text
    return text_of(value)


def brief_as_text(arguments: Any) -> str:
    """A lone argument needs no name."""
    if not isinstance(arguments, dict):
        return as_text(arguments)
    if len(arguments) == 1:
        return as_text(*arguments.values())
    return "\n".join(f"{name}: {as_text(value)}" for name, value in arguments.items())


def write_rows(rows: list[dict[str, Any]], file: Path) -> None:
    """JSON Lines or, if the name ends in .json, an array."""
    if file.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError(f"This export is not written as {file.suffix}. Name the file {file.stem}.jsonl")
    lines = [json.dumps(row) for row in rows]
    is_array = file.suffix.lower() == ".json"
    file.write_text("[\n" + ",\n".join(lines) + "\n]\n" if is_array else "".join(f"{line}\n" for line in lines))
