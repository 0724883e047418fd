"""A task, and the check that grades what a system made of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Task:
    """One problem. The system sees only `input`; the check sees it all."""

    __stored_as__ = "replay.capture.systems:Task"

    input: Any
    id: str | int | None = None
    expected: Any = None
    family: str | None = None


Check = Callable[[Task, Any], Any]
