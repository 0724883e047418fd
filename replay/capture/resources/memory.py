"""An object in memory, as a resource."""

import functools
import json
import pickle
import sys
from collections import deque
from itertools import islice
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from replay.engine.state.mutations import ATOMS, shallow_copy
from replay.engine.world.resource import MAX_CHANGES, Copy, Resource, current_world
from replay.engine.world.states import Manifest, Scan, States
from replay.engine.world.world import World
from replay.values.differences import ABSENT, differences
from replay_store.codec import classes
from replay_store.codec.decode import decode
from replay_store.codec.encode import encode_result
from replay_store.codec.plain import plain, plain_value
from replay_store.errors import DecodeError, InputError
from replay_store.records import Change

T = TypeVar("T")

_text = msgspec.json.encode


class Memory(Resource, Generic[T]):
    """Any value that can be stored. It is restored in place, so other references to it stay good."""

    __stored_as__ = "replay.world.memories:Memory"

    def __init__(self, value: T, *, name: str | None = None) -> None:
        self._value = value
        self.name = name or "memory"
        self._key = name or f"{classes.module_name(sys._getframe(1).f_globals.get('__name__', ''))}:memory"
        if (world := current_world()) is not None and world.started and not world.session.closed:
            world.hold(self)

    @property
    def value(self) -> T:
        if (world := current_world()) is not None:
            world.reach(self)
        return self._value

    @value.setter
    def value(self, value: T) -> None:
        if (world := current_world()) is not None:
            world.reach(self)
        self._value = value

    def _copy(self, world: World) -> Copy:
        return _MemoryCopy(self)


class _MemoryCopy(Copy):
    def __init__(self, memory: Memory[Any]) -> None:
        super().__init__(memory)
        self.key = memory._key
        self._memory = memory
        self._seen: bytes | None = None
        self._tree: Any = None

    def _fingerprint(self) -> bytes | None:
        """Ten times cheaper than encoding. It is only ever compared: never stored, never loaded."""
        try:
            return pickle.dumps(self._memory._value)
        except Exception:
            return None

    def scan(self) -> Scan | None:
        fingerprint = self._fingerprint()
        if fingerprint is not None and fingerprint == self._seen:
            return None
        encoded = encode_result(self._memory._value)
        if encoded.unstorable:
            raise InputError(
                f"The resource {self.name} cannot be stored: {encoded.unstorable}. Hold plain data or data "
                "classes in it."
            )
        self._seen, self._tree = fingerprint, encoded.tree
        scan = Scan({}, {})
        scan.add("value", encoded.text)
        return scan

    def restore(self, state: str, states: States, location: Path, shared: Path) -> None:
        tree = _tree_of(states.manifest(state), states)
        if self._seen is None or self._seen != self._fingerprint():
            self._tree = encode_result(self._memory._value).tree
        try:
            self._memory._value = _become(self._memory._value, self._tree, tree)
        except DecodeError as error:
            raise InputError(f"The resource {self.name} cannot be restored: {error}.") from None
        self._seen, self._tree = self._fingerprint(), tree

    def changes(self, before: Manifest, after: Manifest, states: States) -> list[Change]:
        old, new = _pruned(_tree_of(before, states), _tree_of(after, states))
        return [
            Change(
                each.path or "value",
                added=int(each.before is ABSENT),
                removed=int(each.after is ABSENT),
                changed=int(each.before is not ABSENT and each.after is not ABSENT),
            )
            for each in islice(differences(plain(old), plain(new)), MAX_CHANGES + 1)
        ]

    def path_to(self, part: object) -> tuple[str | int, ...] | None:
        pending: deque[tuple[tuple[str | int, ...], Any]] = deque([((), self._memory._value)])
        while pending:  # Nearest first. What can be stored has no cycle.
            path, value = pending.popleft()
            if value is part:
                return path
            parts = shallow_copy(value)
            items = parts.items() if isinstance(parts, dict) else enumerate(parts) if isinstance(parts, list) else ()
            pending += [
                ((*path, key), item) for key, item in items if type(key) in (str, int) and type(item) not in ATOMS
            ]
        return None

    def at(self, path: tuple[str | int, ...]) -> object:
        return functools.reduce(lambda value, key: shallow_copy(value)[key], path, self._memory._value)

    def leave(self, location: Path) -> None:
        Path(f"{location}.json").write_text(json.dumps(plain_value(self._memory._value), indent=2))


def _tree_of(manifest: Manifest, states: States) -> Any:
    return msgspec.json.decode(states.part(manifest.get("value", "")))


def _is_plain_dict(tree: Any) -> bool:
    return isinstance(tree, dict) and "$" not in tree


def _pruned(old: Any, new: Any) -> tuple[Any, Any]:
    """Without the keys whose values are equal, which is most of a large state."""
    if not (_is_plain_dict(old) and _is_plain_dict(new)):
        return old, new
    both = {key: _pruned(old[key], new[key]) for key in old if key in new and old[key] != new[key]}
    return (
        {key: both[key][0] if key in both else item for key, item in old.items() if key in both or key not in new},
        {key: both[key][1] if key in both else item for key, item in new.items() if key in both or key not in old},
    )


def _become(value: Any, old: Any, new: Any) -> Any:
    """Change `value`, whose tree is `old`, as little as gives it the tree `new`."""
    if _text(old) == _text(new):
        return value
    if type(value) is dict and _is_plain_dict(old) and _is_plain_dict(new) and old.keys() == value.keys():
        items = {decode(k): _become(value[k], old[k], item) if k in old else decode(item) for k, item in new.items()}
        return _refill(value, items)
    if type(value) is list and isinstance(old, list) and isinstance(new, list):
        if len(old) == len(new):
            return _refill(value, [_become(*each) for each in zip(value, old, new, strict=True)])
        # An item that is still there keeps its identity, wherever it has moved to.
        kept = {_text(tree): item for tree, item in zip(old, value, strict=True)}
        return _refill(value, [kept.pop(text) if (text := _text(tree)) in kept else decode(tree) for tree in new])
    fresh = decode(new)
    if type(fresh) is not type(value):
        return fresh
    if classes.shape_of(type(value)) not in (None, "namedtuple") and not _is_frozen(value):
        for name, item in classes.attributes(fresh).items():
            if name in new["v"] and name in old["v"]:
                item = _become(getattr(value, name), old["v"][name], new["v"][name])
            classes.set_attribute(value, name, item)
        return value
    return _refill(value, fresh) if hasattr(value, "clear") else fresh


def _is_frozen(value: Any) -> bool:
    """A hashable instance may be shared, as a constant is."""
    return getattr(type(value), "__hash__", None) not in (None, object.__hash__)


def _refill(container: Any, items: Any) -> Any:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)
    return container
