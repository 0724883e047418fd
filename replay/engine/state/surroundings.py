"""What a function can see besides its arguments: `self`, its closure, the globals that it names, and
the environment.

None of this is part of a match, so a reused step can be stale without any sign. Fingerprints of it tell a
swap which steps to run live before it acquits anyone. They are hints: a wrong one costs a trial.
"""

import functools
import inspect
import os
import types
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, final

from replay.engine.definitions import Definition, defined
from replay.engine.provenance import is_installed
from replay.engine.state.mutations import shallow_copy
from replay_store.codec import places

_MAX_CALL_DEPTH = 3
_MAX_OBJECTS = 5000
_TEXTS = (str, bytes)
_NUMBERS = (int, float)


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType) -> tuple[str, ...]:
    inner = [name for each in code.co_consts if isinstance(each, types.CodeType) for name in _names_in(each)]
    return tuple(dict.fromkeys([*code.co_names, *inner]))


def _is_users(value: Any) -> bool:
    module = vars(value if isinstance(value, types.ModuleType) else inspect.getmodule(value) or types)
    return not is_installed(module.get("__file__") or "site-packages") and module["__name__"].split(".")[0] != "replay"


def variables(function: Callable[..., Any], depth: int = _MAX_CALL_DEPTH) -> dict[str, Any]:
    """By qualified name. It follows calls into the user's plain functions, but not into other steps."""
    function = inspect.unwrap(getattr(function, "__func__", function))
    if not isinstance(function, types.FunctionType) or is_installed(function.__code__.co_filename):
        return {}
    names, scope = _names_in(function.__code__), function.__globals__
    named = {f"{function.__module__}.{name}": scope[name] for name in names if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # Not yet assigned.
            named[f"{function.__qualname__.rpartition('.')[0]}.{name}"] = cell.cell_contents
    for holder in [each for each in named.values() if isinstance(each, type | types.ModuleType) and _is_users(each)]:
        named |= {f"{holder.__name__}.{name}": vars(holder)[name] for name in names if name in vars(holder)}
    found: dict[str, Any] = {}
    for name, value in named.items():
        if isinstance(value, types.FunctionType):
            found |= variables(value, depth - 1) if depth and not hasattr(value, "__replay_step__") else {}
        elif not isinstance(value, type | types.ModuleType):
            found[name] = value
    return found


def names_constants(function: Callable[..., Any]) -> bool:
    return any(isinstance(each, str | int | float | tuple | list | dict) for each in variables(function).values())


def _atoms(root: Any, numbers: bool) -> Iterator[Any]:
    pending, seen = [root], set()
    for _ in range(_MAX_OBJECTS):
        if not pending:
            return
        value = pending.pop()
        if isinstance(value, _TEXTS) or value is None or isinstance(value, bool):
            yield value
        elif isinstance(value, _NUMBERS):
            yield value if numbers else 0
        elif isinstance(value, dict | list | set) and len(value) > _MAX_OBJECTS:
            yield len(value)
        elif id(value) not in seen:
            seen.add(id(value))
            parts = shallow_copy(value)
            yield type(value).__name__
            pending += (
                [*parts, *parts.values()]
                if isinstance(parts, dict)
                else [parts]
                if isinstance(parts, bytes)
                else parts or ()
            )


def fingerprint(value: Any, *, numbers: bool = True) -> int:
    """Without `numbers`, a counter's count makes no difference."""
    total = 0
    with suppress(Exception):  # Another thread changed it on the way.
        for atom in _atoms(value, numbers):
            total = zlib.crc32(ascii(atom).encode(), total)
    return total


def seen_by(definition: Definition, owner: Any, first_environment: dict[str, str]) -> str:
    """Of the environment, only what the program has set counts: machines differ in the rest."""
    function = definition.source or definition.function
    owner = getattr(definition.source, "__self__", owner)
    own = None if owner is None else shallow_copy(owner, always=True)
    changed = os.environ.items() - first_environment.items()
    environment = sorted(f"{name}={text}" for name, text in changed if not name.startswith("REPLAY_"))
    seen = (own, definition.ambient, places.hide("".join(environment)), *variables(function).values())
    return f"{fingerprint([str(fingerprint(each)) for each in seen]):x}"


@final
class Watch:
    """Over one call: does it change a variable that another step, or the system, names?"""

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._before = self._look()

    def _look(self) -> dict[str, int]:
        return {name: fingerprint(each, numbers=False) for name, each in variables(self._definition.function).items()}

    def shared_change(self, system: Callable[..., Any] | None) -> str | None:
        changed = {name for name, now in self._look().items() if self._before.get(name) != now}
        others = [each.function for each in list(defined) if each is not self._definition] if changed else []
        for function in [*others, *([system] if system and changed else [])]:
            if shared := changed & variables(function).keys():
                return min(shared).rpartition(".")[2]
        return None
