"""Which parts of a step's input a reader has met already, so that a history sent again each turn can be folded."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from replay.values.differences import leaves, text_of

ValuePath = tuple[str | int, ...]
MessageKind = Literal["brief", "reply"]

_LONG = 160
"""A shorter text is quicker to read again than to look up."""


class Repeat(Struct, frozen=True):
    """The start of the text or the list at `place` came earlier, word for word."""

    place: ValuePath
    length: int
    """In characters, or in items."""
    step: int
    part: MessageKind
    """Where its last piece was met."""


class History:
    def __init__(self) -> None:
        self._texts: defaultdict[str, dict[str, tuple[int, MessageKind]]] = defaultdict(dict)
        """By their first characters."""
        self._items: dict[str, tuple[int, MessageKind]] = {}

    def add(self, value: Any, step: int, part: MessageKind) -> None:
        for leaf in leaves(value):
            if isinstance(leaf, str) and len(leaf) >= _LONG:
                self._texts[leaf[:_LONG]].setdefault(leaf, (step, part))
        for item in _items(value):
            self._items.setdefault(text_of(item), (step, part))

    def repeats(self, value: Any, place: ValuePath = ()) -> Iterator[Repeat]:
        if isinstance(value, str):
            known = self._texts.get(value[:_LONG], {})
            if longest := max((text for text in known if value.startswith(text)), key=len, default=None):
                yield Repeat(place, len(longest), *known[longest])
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from self.repeats(item, (*place, key))
        elif isinstance(value, list):
            old = next((at for at, item in enumerate(value) if text_of(item) not in self._items), len(value))
            if old and (is_message(value[0]) or len(text_of(value[:old])) >= 2 * _LONG):
                yield Repeat(place, old, *self._items[text_of(value[old - 1])])
            else:
                old = 0
            for at in range(old, len(value)):
                yield from self.repeats(value[at], (*place, at))


def is_message(value: Any) -> bool:
    """Whether it is one turn of a chat, in the shape of any of the usual APIs."""
    return isinstance(value, dict) and isinstance(value.get("role"), str) and len(value) > 1


def _items(value: Any) -> Iterator[Any]:
    """Messages, and the items of lists."""
    if is_message(value):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _items(item)
    elif isinstance(value, list):
        for item in value:
            yield item
            if not is_message(item):
                yield from _items(item)
