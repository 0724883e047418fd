"""What a step changed in the world."""

from msgspec import Struct

from replay.wording import count
from replay_store.records import Change, Step


class WorldChange(Struct, frozen=True):
    resource: str
    parts: list[Change]
    """Rows per table, files, or keys."""
    text: str


def world_changes(step: Step | None) -> list[WorldChange]:
    touches = step.end.closing.world.values() if step and step.end else ()
    return [
        WorldChange(
            touch.resource,
            list(touch.changes),
            f"{touch.resource}: {'; '.join(map(_words, touch.changes)) or 'changed'}",
        )
        for touch in touches
        if touch.after is not None
    ]


def _words(change: Change) -> str:
    numbers = {"added": change.added, "removed": change.removed, "changed": change.changed}
    if change.unit is None:
        return " ".join([change.part, *(verb for verb, number in numbers.items() if number)])
    counted = [f"{count(number, change.unit)} {verb}" for verb, number in numbers.items() if number]
    return f"{change.part}, {', '.join(counted) or 'created or dropped'}"
