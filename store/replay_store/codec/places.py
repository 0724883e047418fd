"""Paths into a resource are stored by the resource's name, since each run has its copy somewhere else.

Otherwise a reused step would hand a replay the path of a copy that is gone or, worse, of the real thing.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec

_MARK = re.compile(r"<resource:([^<>]+)>")

_names: dict[str, str] = {}
_finders: dict[str, Callable[[], str]] = {}
_in_json: list[bytes] = []
_longest_first: list[str] = []


def register(name: str, paths: list[str], find: Callable[[], str]) -> None:
    """Each of `paths` is stored as `name`, and comes back as what `find` then gives."""
    global _longest_first, _in_json
    _names.update(dict.fromkeys(paths, name))
    _finders[name] = find
    _longest_first = sorted(_names, key=len, reverse=True)
    _in_json = [msgspec.json.encode(path.encode(errors="replace").decode())[1:-1] for path in _longest_first]


def hide(text: str) -> str:
    if not (paths := [re.escape(path) for path in _longest_first if path in text]):
        return text
    return re.sub(rf"(?:{'|'.join(paths)})(?![\w-]|\.\w)", lambda found: f"<resource:{_names[found[0]]}>", text)


def hide_json(text: bytes) -> bytes:
    for path in _in_json:
        if path in text:
            return msgspec.json.encode(map_strings(msgspec.json.decode(text), hide))
    return text


def reveal(text: str) -> str:
    if "<resource:" not in text:
        return text
    return _MARK.sub(lambda mark: _finders[mark[1]]() if mark[1] in _finders else mark[0], text)


def map_strings(tree: Any, change: Callable[[str], str]) -> Any:
    """String by string: replacing in JSON text itself could cut a number or an escape in two."""
    if isinstance(tree, str):
        return change(tree)
    if isinstance(tree, list):
        return [map_strings(item, change) for item in tree]
    if isinstance(tree, dict):
        return {change(key): map_strings(item, change) for key, item in tree.items()}
    return tree
