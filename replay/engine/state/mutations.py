"""What a call changed in the objects that it was given, and how to change them so again.

Before the call, each mutable object within reach is copied one level deep. Afterwards, each is compared
with its copy. An edit names the object by its path, and is made in place, so that whatever else holds
the object sees it, as it did when the call ran.
"""

import enum
import functools
import operator
import sys
from collections import deque
from typing import Any

from replay.engine.provenance import is_installed
from replay_store.codec import classes
from replay_store.errors import DecodeError

MAX_OBJECTS = 200_000

Path = tuple[Any, ...]
Edit = tuple[Path, Any, Any]
"""A path, then: how many items to keep and those that follow; or keys to remove and items to set."""

ATOMS = frozenset((str, int, float, bool, bytes, type(None)))
_MISSING = object()


@functools.lru_cache(maxsize=1024)
def has_state(cls: type) -> bool:
    """Data classes and the user's own classes are looked into. A library's client, which changes its
    connection pool on every call, is not."""
    if issubclass(cls, type | enum.Enum | BaseException):
        return False
    if classes.shape_of(cls):
        return True
    if cls.__module__.partition(".")[0] in ("replay", "replay_store", *sys.stdlib_module_names):
        return False
    return not is_installed(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")


def _is_array(value: Any) -> bool:
    return (numpy := sys.modules.get("numpy")) is not None and isinstance(value, numpy.ndarray)


def shallow_copy(value: Any, always: bool = False) -> Any:
    """A shallow copy, as a list, dict, set or bytes. None for what is not looked into."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, set):
        return set(value)
    if isinstance(value, bytearray):
        return bytes(value)
    if _is_array(value):
        return value.tobytes()
    cls: type = type(value)
    return classes.attributes(value) if always or has_state(cls) else None


def _same(old: Any, new: Any) -> bool:
    return old is new or (type(old) is type(new) and type(old) in ATOMS and old == new)


class Snapshot:
    def __init__(self, roots: dict[str, Any], *, of_self: bool = False) -> None:
        """With `of_self`, the roots are looked into whatever their class."""
        self._copies: list[tuple[Path, Any, Any]] = []
        self._of_self = of_self
        pending: list[tuple[Path, Any]] = [((name,), root) for name, root in roots.items()]
        seen: set[int] = set()
        while pending and len(seen) < MAX_OBJECTS:
            path, value = pending.pop()
            if id(value) in seen or (copy := self._copy(path, value)) is None:
                continue
            seen.add(id(value))
            self._copies.append((path, value, copy))
            if type(copy) is dict:
                if not ATOMS.issuperset(map(type, copy.values())):
                    pending += [((*path, k), v) for k, v in copy.items() if type(v) not in ATOMS]
            elif type(copy) is list:
                pending += [((*path, k), v) for k, v in enumerate(copy) if type(v) not in ATOMS]

    def _copy(self, path: Path, value: Any) -> Any:
        return dict(value) if type(value) is dict else shallow_copy(value, self._of_self and len(path) == 1)

    def edits(self) -> list[Edit]:
        found: list[Edit] = []
        for path, value, old in self._copies:
            new = self._copy(path, value)
            if type(old) is dict:
                if old.keys() == new.keys() and all(map(operator.is_, old.values(), new.values())):
                    continue
                removed = [key for key in old if key not in new]
                changed = {key: item for key, item in new.items() if not _same(old.get(key, _MISSING), item)}
                if removed or changed:
                    found.append((path, removed, changed))
            elif type(old) is list:
                pairs = enumerate(zip(old, new, strict=False))
                kept = next((at for at, (a, b) in pairs if not _same(a, b)), min(len(old), len(new)))
                if not kept == len(old) == len(new):
                    found.append((path, kept, new[kept:]))
            elif old != new:
                found.append((path, 0, value))
        return found


def apply(edits: list[Edit], roots: dict[str, Any]) -> None:
    try:
        # Paths describe the objects as they were, so follow them all before changing any.
        targets = [functools.reduce(_child, path, roots) for path, _, _ in edits]
    except (LookupError, TypeError):
        raise DecodeError("the arguments that it changed no longer have the same shape") from None
    for target, (_, dropped, added) in zip(targets, edits, strict=True):
        _edit(target, dropped, added)


def _child(value: Any, key: Any) -> Any:
    return shallow_copy(value)[key]


def _edit(target: Any, dropped: Any, added: Any) -> None:
    if isinstance(target, dict):
        for key in dropped:
            target.pop(key, None)
        for key, item in added.items():
            target[key] = item
    elif isinstance(target, list | deque | bytearray):
        while len(target) > dropped:
            target.pop()
        target.extend(added)
    elif isinstance(target, set):
        target.clear()
        target.update(added)
    elif _is_array(target):
        target[...] = added
    else:
        for name in dropped:
            object.__delattr__(target, name)
        for name, item in added.items():
            classes.set_attribute(target, name, item)


def is_count(edit: Edit) -> bool:
    """Whether it only set numbers, as keeping a count does."""
    _, dropped, added = edit
    return isinstance(added, dict) and not dropped and all(type(item) in (int, float) for item in added.values())
