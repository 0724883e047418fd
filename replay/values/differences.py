"""Where two plain JSON values differ."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, final

from msgspec import Struct

ABSENT = "<absent>"


@final
class Difference(Struct, frozen=True):
    path: str
    """Dotted, as `--set` and `ignore=` take it. Empty for the whole value."""
    before: Any
    after: Any

    @property
    def pattern(self) -> str:
        """The path, for any position in its lists."""
        return re.sub(r"(?<=\.)\d+(?=\.|$)", "*", self.path)

    def excerpts(self, width: int = 60) -> tuple[str, str]:
        """Both sides, cut down to where they part."""
        before, after = (text_of(side) for side in (self.before, self.after))
        shared = len(os.path.commonprefix([before, after]))
        start = 0 if max(len(before), len(after)) <= width else max(0, shared - width // 3)
        lead = "…" if start else ""
        return lead + shorten(before[start:], width), lead + shorten(after[start:], width)

    def __str__(self) -> str:
        before, after = self.excerpts()
        return f"{f'at `{self.path}`' if self.path else 'as a whole'}: {before} became {after}"


def text_of(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def differences(before: Any, after: Any, path: str = "") -> Iterator[Difference]:
    prefix = f"{path}." if path else ""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), f"{prefix}{key}")
    elif isinstance(before, list) and isinstance(after, list):
        if before != after and _better_whole(before, after):
            yield Difference(path, before, after)
            return
        for at in range(max(len(before), len(after))):
            old, new = (side[at] if at < len(side) else ABSENT for side in (before, after))
            yield from differences(old, new, f"{prefix}{at}")
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield Difference(path, before, after)


def _better_whole(before: list[Any], after: list[Any]) -> bool:
    """Item by item misleads if only the order differs, or if a list of scalars has grown or shrunk."""
    if len(before) == len(after):
        return sorted(map(text_of, before)) == sorted(map(text_of, after))
    return not any(isinstance(item, list | dict) for item in before + after)


def first_difference(before: Any, after: Any) -> Difference | None:
    return next(differences(before, after), None)


def leaves(value: Any) -> Iterator[Any]:
    """The strings, numbers, booleans and nulls in a plain value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def holds(value: Any, expected: Any) -> bool:
    """Whether each part of the expected answer appears in a plain value, as whole words or numbers."""
    parts = [_normal(part) for part in leaves(expected) if part is not None and str(part).strip()]
    text = "\n".join(_normal(leaf) for leaf in leaves(value))
    return bool(parts) and all(re.search(rf"(?<!\w)(?<!\d\.){re.escape(part)}(?!\w|\.\d)", text) for part in parts)


def _normal(leaf: Any) -> str:
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", str(leaf).strip().lower())
    return re.sub(r"(?<=\d)\.0+\b", "", text)


def path_to(part: Any, whole: Any) -> tuple[str | int, ...] | None:
    """Where a value first lies in another. Text counts as the same without the space around it."""
    if type(whole) is type(part) and (whole.strip() == part.strip() if isinstance(part, str) else whole == part):
        return ()
    items = whole.items() if isinstance(whole, dict) else enumerate(whole) if isinstance(whole, list) else ()
    return next(((key, *rest) for key, item in items if (rest := path_to(part, item)) is not None), None)


def placed(whole: Any, path: Sequence[str | int], part: Any) -> Any:
    """A copy with another part at that path."""
    if not path:
        return part
    copy = whole.copy()
    copy[path[0]] = placed(whole[path[0]], path[1:], part)
    return copy
