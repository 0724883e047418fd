"""A step around one call of code that nobody decorated: a request, or a framework's agent or tool."""

import inspect
from dataclasses import dataclass
from typing import Any

from replay.engine.definitions import Definition

_sources: dict[tuple[str, str, Any], Definition] = {}


@dataclass(eq=False)
class Foreign(Definition):
    """Made anew for each call, around a closure. Those of one kind, name and source count as one definition."""

    def __post_init__(self) -> None:
        self._lasting = None
        if self.source is not None and (code := getattr(inspect.unwrap(self.source), "__code__", None)):
            key = (self.kind, self.label, code)
            if key not in _sources:
                _sources[key] = Definition(self.kind, self.source, self.label, view=dict)
            self._lasting = _sources[key]

    @property
    def code(self) -> tuple[str, str]:
        return self._lasting.code if self._lasting else (f"{self.kind} {self.label}", "")

    @property
    def returns(self) -> Any:
        return self._lasting.returns if self._lasting else Any

    def __hash__(self) -> int:
        return hash((self.kind, self.name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Foreign) and (self.kind, self.name, self.code) == (other.kind, other.name, other.code)


def is_decorated(function: Any) -> bool:
    """Whether the user has made this function a step already, and so said how it replays."""
    return hasattr(function, "__replay_step__")
