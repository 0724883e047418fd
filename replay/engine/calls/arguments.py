"""One call of a decorated function: its name, and the input by which it is recorded and matched."""

from collections.abc import Callable
from typing import Any

from replay.engine.definitions import Definition, arguments_for
from replay.engine.state.mutations import ATOMS
from replay_store.codec import classes, secrets
from replay_store.codec.encode import Encoded, encode_arguments, encode_result
from replay_store.codec.scrubber import scrub_text


class Call:
    def __init__(self, definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.definition = definition
        self.args = args
        self.kwargs = kwargs
        self.arguments = named_arguments(definition, args, kwargs)
        self.owner: Any = (
            self.arguments.pop(definition.self_name, None) if definition.self_name else definition.bound_to
        )
        naming = definition.name
        self.name = scrub_text(str(naming(*args, **kwargs))) if callable(naming) else secrets.hide(definition.label)
        self.input = self._encode()
        self.digest = self.input.digest

    def _encode(self) -> Encoded:
        view = self.definition.view
        recorded = self.arguments if view is None else view(self.arguments)
        for path in self.definition.ignore:
            recorded = _without(recorded, path.split("."))
        return encode_result(recorded) if self.definition.turn else encode_arguments(recorded)  # A turn's is rebuilt.

    @property
    def key(self) -> tuple[str, str, str]:
        return self.definition.stored_kind, self.name, self.digest

    def mutable_arguments(self) -> dict[str, Any]:
        """The arguments in which changes are looked for. An agent's ignored ones count: it is entered."""
        definition = self.definition
        if ATOMS.issuperset(map(type, self.arguments.values())):
            return {}
        if definition.view is not None:
            return {k: v for k, v in self.arguments.items() if k in definition.watched and type(v) not in ATOMS}
        ignored = () if definition.kind == "agent" and not definition.opaque else definition.ignore
        return {k: v for k, v in self.arguments.items() if type(v) not in ATOMS and k not in ignored}

    def apply(self, function: Callable[..., Any]) -> Any:
        """Call a stand-in or an oracle with these arguments. It gets `self` only if it asks for it."""
        return function(*self.args_for(function), **self.kwargs)

    def args_for(self, function: Callable[..., Any]) -> tuple[Any, ...]:
        return arguments_for(function, self.definition, self.args)

    def with_argument(self, name: str, value: Any) -> "Call":
        bound = self.definition.signature.bind(*self.args, **self.kwargs)
        if name not in self.definition.signature.parameters:
            return Call(self.definition, self.args, self.kwargs | {name: value})
        bound.arguments[name] = value
        return Call(self.definition, bound.args, bound.kwargs)


def named_arguments(definition: Definition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Arguments by name, with defaults: a changed default can change the answer."""
    names = definition.positional
    if names is not None and len(args) == len(names) and not kwargs:
        return dict(zip(names, args, strict=False))  # The usual call, and a tenth of the time of `bind`.
    try:
        bound = definition.signature.bind(*args, **kwargs)
    except TypeError:  # The function will raise this itself, and a program may count on that.
        return {"args": args[bool(definition.self_name) :], **kwargs}
    named = {}
    for name, parameter in definition.signature.parameters.items():
        if name in bound.arguments:
            named[name] = bound.arguments[name]
        elif parameter.default is not parameter.empty and _is_storable(parameter.default):
            named[name] = parameter.default
    rest = definition.rest_keywords
    if rest in named and named.keys().isdisjoint(named[rest]):
        named |= named.pop(rest)
    return named


def _is_storable(value: Any) -> bool:
    return type(value) in ATOMS or encode_arguments({"value": value}).unstorable is None


def _without(value: Any, path: list[str]) -> Any:
    """A copy of `value` that lacks what the path names. A data class on the way becomes a dict."""
    first, rest = path[0], path[1:]
    if (shape := classes.shape_of(type(value))) is not None:
        value = classes.take_apart(value, shape)["v"]
    if not isinstance(value, dict | list | tuple):
        return value
    kept = {}
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if first not in ("*", str(key)):
            kept[key] = item
        elif rest:
            kept[key] = _without(item, rest)
    return kept if isinstance(value, dict) else list(kept.values())
