"""A plain value, made readable: text as text, fenced code as code, chats as turns, and the rest as fields."""

import json
import re
from collections.abc import Iterable
from typing import Any

from replay.recordings.reading.histories import Repeat, ValuePath, is_message
from replay.values.differences import text_of
from replay.wording import count
from replay_cli.web.markup import Element, Node, h

_CHARACTERS, _LINES, _ROWS, _DEPTH = 800, 10, 20, 6
"""What is shown of a folded value."""
_DEEPEST = 24
_ONE_LINE = 90
_MOST_PARSED = 200_000

_FENCE = re.compile(r"^```([^\n`]*)\n(.*?)(?:^```[ \t\r]*$\n?|\Z)", re.MULTILINE | re.DOTALL)
_BARE_JSON = re.compile(r'^[{\[]\r?\n[ \t]+["{].*?(?:^[}\]][ \t\r]*$\n?|\Z)', re.MULTILINE | re.DOTALL)
_ADDRESS = re.compile(r"(https?://[^\s)\]\"'<>]{60})[^\s)\]\"'<>]{20,}")
_WORD = re.compile(r"\S{1,30}")
"""Shown in quotes, so that "2024" can be told from 2024."""
_TOKEN = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)(\s*:)?|(-?\d[\d.eE+-]*|true|false|null)')


def whole(value: Any) -> Element:
    """A long one may scroll, so the keyboard must be able to reach it."""
    text = text_of(value)
    is_long = len(text) > _CHARACTERS or text.count("\\n") > _LINES // 2
    return h("div.value", _Writer(False, ()).value(value, ()), tabindex=0 if is_long else None)


def folded(value: Any, repeats: Iterable[Repeat] = ()) -> Element:
    """Long and repeated parts give way to buttons, on which the page asks for the whole."""
    return h("div.value", _Writer(True, repeats).value(value, ()))


def as_json(text: str) -> Node:
    parts: list[Node] = []
    done = 0
    for found in _TOKEN.finditer(text):
        kind = "key" if found[2] else "string" if found[1] else "literal"
        parts += [text[done : found.start()], h("span", found[1] or found[3], class_=kind), found[2]]
        done = found.end()
    return [parts, text[done:]]


class _Writer:
    def __init__(self, folding: bool, repeats: Iterable[Repeat]) -> None:
        self._folding = folding
        self._rows = 0
        self._repeats = {repeat.place: repeat for repeat in repeats}

    def value(self, value: Any, place: ValuePath) -> Node:
        is_word = isinstance(value, str) and bool(place) and _WORD.fullmatch(value) and "content" not in place[-3:]
        if isinstance(value, str) and value and not is_word:
            return self._text(value, place)
        if not isinstance(value, dict | list) or not value:
            return h("code.json", as_json(text_of(value)))
        if len(place) >= (_DEPTH if self._folding else _DEEPEST):
            return self._code(text_of(value))
        if is_message(value):
            assert isinstance(value, dict)
            return self._message(value, place)
        is_chat = isinstance(value, list) and is_message(value[0])
        if not is_chat and (place or isinstance(value, list)) and len(line := text_of(value)) <= _ONE_LINE:
            return h("code.json", as_json(line))
        return self._fields(value, place) if isinstance(value, dict) else self._list(value, place, is_chat)

    def _fields(self, fields: dict[str, Any], place: ValuePath) -> Node:
        rows: list[Node] = []
        for name, value in fields.items():
            if rows and self._is_full():
                break
            rows.append([h("dt", name), h("dd", self.value(value, (*place, name)))])
        return [h("dl.fields", rows), _more(len(fields) - len(rows), "more field")]

    def _is_full(self) -> bool:
        """Counts one more row. All the fields and items of a value share one allowance, however they are nested."""
        self._rows += 1
        return self._folding and self._rows > _ROWS

    def _list(self, items: list[Any], place: ValuePath, is_chat: bool) -> Node:
        repeat = self._repeats.get(place)
        first = repeat.length if repeat else 0
        noun = "message" if is_chat else "item"
        shown: list[Node] = []
        for at in range(first, len(items)):
            if shown and self._is_full():
                break
            shown.append(h("li", self.value(items[at], (*place, at))))
        return [
            repeat is not None and _button(f"{count(first, f'earlier {noun}')}, up to {_where(repeat)}", "repeat"),
            bool(shown) and h("ol.chat" if is_chat else "ol.items", shown, start=first),
            _more(len(items) - first - len(shown), f"more {noun}"),
        ]

    def _message(self, message: dict[str, Any], place: ValuePath) -> Node:
        content = message.get("content")
        rest = {name: each for name, each in message.items() if name not in ("role", "content") and each is not None}
        if isinstance(content, list) and content and all(map(_is_text_part, content)):
            said: Node = [self.value(part["text"], (*place, "content", at, "text")) for at, part in enumerate(content)]
        else:
            said = content is not None and self.value(content, (*place, "content"))
        return h(
            "div.turn", h("span.speaker", message["role"]), h("div", said, bool(rest) and self._fields(rest, place))
        )

    def _text(self, text: str, place: ValuePath) -> Node:
        if repeat := self._repeats.get(place):
            new = text[repeat.length :]
            told = f"{'Starts with' if new else 'Same as'} {_where(repeat)}"
            return [_button(told, "repeat"), new and self._prose(new)]
        if (parsed := _as_object(text)) is not None:
            return h("div.parsed", h("span.hint", "JSON text"), self.value(parsed, (*place, "")))
        return self._prose(text)

    def _prose(self, text: str) -> Node:
        """Folded, long web addresses lose their ends: they can fill a message on their own."""
        start = self._start_of(text)
        shown = _ADDRESS.sub(r"\1…", start) if self._folding else start
        parts: list[Node] = []
        done = 0
        for fence in _FENCE.finditer(shown):
            language = fence[1].strip()
            parts += [_paragraphs(shown[done : fence.start()]), _block(fence[2], language)]
            done = fence.end()
        return [parts, _paragraphs(shown[done:]), _more(len(text) - len(shown), "more character")]

    def _code(self, text: str) -> Node:
        shown = self._start_of(text)
        self._rows += len(shown) // _ONE_LINE * 2
        return [h("code.json", as_json(shown)), _more(len(text) - len(shown), "more character")]

    def _start_of(self, text: str) -> str:
        """A text that is only a little too long is not worth a key press."""
        if not self._folding:
            return text
        start = "\n".join(text[:_CHARACTERS].split("\n")[:_LINES])
        rest = text[len(start) :]
        return text if len(rest) < _CHARACTERS // 4 and rest.count("\n") < 4 else start.rstrip()


def _paragraphs(text: str) -> Node:
    """Models often write indented JSON with no fence round it."""
    parts: list[Node] = []
    done = 0
    for found in _BARE_JSON.finditer(text):
        before = text[done : found.start()].rstrip()
        parts += [before and h("div.text", before), _block(found[0], "json")]
        done = found.end()
    return [parts, text[done:] and h("div.text", text[done:])]


def _block(code: str, language: str) -> Element:
    return h("pre", h("code", as_json(code) if language == "json" else code), data_language=language)


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and isinstance(part.get("text"), str) and part.keys() <= {"type", "text"}


def _as_object(text: str) -> Any:
    """What a text holds, if it is all one JSON object or array, and showing that would hide nothing."""

    def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a name is used twice")
        return dict(pairs)

    if not _ONE_LINE < len(text) < _MOST_PARSED or text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        parsed = json.loads(text, object_pairs_hook=fields)
    except (ValueError, RecursionError):
        return None
    return parsed if text.count("[") + text.count("{") < 500 else None


def _where(repeat: Repeat) -> str:
    return f"the {repeat.part} of step {repeat.step}"


def _more(number: int, noun: str) -> Node:
    return number > 0 and _button(f"Show {count(number, noun)}", None)


def _button(text: str, kind: str | None) -> Element:
    return h("button.more", text, type="button", data_action="toggle", class_=kind)
