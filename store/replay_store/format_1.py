"""Where format 1 spells a fact otherwise than its record does.

It keeps some fields under `extra`, where other versions and people's own SQL look for them, so they are written
there too. A few facts it once held only in the wording of a message, and those are recovered on reading.
"""

from typing import Any

import msgspec

from replay_store.records import Closing, Opening, Setup

_UNDER_EXTRA = {
    "setup": {"foreign": "foreign", "from_run": "from_run", "trace": "trace", "untimed": "untimed"},
    "opening": {"span": "id", "merged_spans": "also", "entry": "entry"},
    "closing": {"salvaged": "salvaged"},
}
"""For each column: its fields, with their keys in `extra`."""


def spelt(column: str, document: Any) -> Any:
    """What to write for a record's document."""
    kind = type(document)
    if kind is Opening:
        moves = document.span is not None or document.merged_spans or document.entry is not None
    else:
        moves = document.salvaged is not None if kind is Closing else kind is Setup
    if not moves:
        return document
    written = msgspec.to_builtins(document)
    if moved := {key: written.pop(field) for field, key in _UNDER_EXTRA[column].items() if field in written}:
        written["extra"] = written.get("extra", {}) | moved
    return written


def upgrade(column: str, document: Any) -> Any:
    """Give a document that was read the fields that its record has today."""
    if not isinstance(document, dict):
        return document
    if isinstance(extra := document.get("extra"), dict):
        document |= {field: extra.pop(key) for field, key in _UNDER_EXTRA.get(column, {}).items() if key in extra}
    if column == "opening" and str(said := document.get("unstorable")).startswith("`"):
        document.setdefault("unstorable_path", str(said).split("`")[1])
    elif column == "details" and " ran live on a stateful " in str(document.get("warnings")):
        document["missed_updates"] = True
    return document


def upgrade_run_end(fields: dict[str, Any]) -> None:
    """Name the stop of a run whose error alone tells it."""
    if fields["status"] == "interrupted":
        for wording, stop in (("Its process", "died"), ("The call was cancelled", "cancelled")):
            if str(fields["error"]).startswith(wording):
                fields["details"] = {"stop": stop} | fields.get("details", {})
