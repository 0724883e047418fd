"""A framework's state or context as an input that can always be stored."""

from collections.abc import Callable
from typing import Any

from replay.capture.http.credentials import is_credential, mask
from replay.engine.state.mutations import has_state
from replay_store.codec import classes
from replay_store.codec.encode import encode

MAX_DEPTH = 50

_ATOMS = (str, int, float, bool, type(None))


class Viewer:
    """Looks into data and the user's own classes, masks credentials, and gives a client or the like by its name."""

    def __init__(self, simplify: Callable[[Any], Any] = lambda value: value) -> None:
        """`simplify` gives a framework's own object without what is random in it."""
        self.complete = True
        """Nothing was left out."""
        self._simplify = simplify
        self._around: set[int] = set()

    def view(self, value: Any) -> Any:
        if type(value) in _ATOMS:
            return value
        if id(value) in self._around or len(self._around) > MAX_DEPTH:
            return self._left_out(value)
        self._around.add(id(value))
        try:
            return self._inside(self._simplify(value))
        finally:
            self._around.discard(id(value))

    def _inside(self, value: Any) -> Any:
        cls: type = type(value)
        if isinstance(value, dict):
            return {name: mask(item) if is_credential(name, item) else self.view(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.view(item) for item in value]
        if shape := classes.shape_of(cls):
            return self._inside(classes.take_apart(value, shape)["v"])
        if encode(value).unstorable is None:
            return value
        return self._inside(classes.attributes(value)) if has_state(cls) else self._left_out(value)

    def _left_out(self, value: Any) -> str:
        self.complete = False
        return f"<{type(value).__name__}>"


def view(value: Any) -> Any:
    return Viewer().view(value)
