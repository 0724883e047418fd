"""Changes what a reply says where it stands, in a body or over a stream's events, so that all around it stays."""

from collections.abc import Sequence
from typing import Any

Slot = tuple[Any, Any]
"""A dict or a list, and the key under which it holds a piece of text."""


def spread(text: str, pieces: Sequence[str], *, late: bool = False) -> list[str]:
    """`text`, cut into as many pieces. Those at either end that it still has stay. Of the others the first takes all
    the rest or, if `late`, the last: among blocks, the answer is the one that follows the searches."""
    first, last, start, end = 0, len(pieces) - 1, 0, len(text)
    while first < last and text.startswith(pieces[first], start):
        start, first = start + len(pieces[first]), first + 1
    while first < last and text.endswith(pieces[last], start, end):
        end, last = end - len(pieces[last]), last - 1
    between = [text[start:end], *[""] * (last - first)]
    return [*pieces[:first], *(between[::-1] if late else between), *pieces[last + 1 :]] if pieces else []


def joined(slots: Sequence[Slot]) -> str:
    return "".join(holder[key] for holder, key in slots)


def rewrite(slots: Sequence[Slot], text: str, *, late: bool = False) -> None:
    # Empty slots are passed over: some stand where a client expects no text, as beside the finish.
    used = [(holder, key) for holder, key in slots if holder[key]] or slots[:1]
    pieces = spread(text, [holder[key] for holder, key in used], late=late)
    for (holder, key), piece in zip(used, pieces, strict=True):
        holder[key] = piece


def slots_of(holders: Sequence[Any], key: str) -> list[Slot]:
    return [(holder, key) for holder in holders if isinstance(holder, dict) and isinstance(holder.get(key), str)]


def without(items: list[Any], gone: Sequence[Any]) -> list[Any]:
    """By identity: two events may be equal."""
    ids = set(map(id, gone))
    return [item for item in items if id(item) not in ids]


def position(items: list[Any], item: Any) -> int:
    return next(at for at, each in enumerate(items) if each is item)
