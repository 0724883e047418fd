"""The decorators that make a function's calls steps of a run.

Each works bare or with options, on functions and methods, sync, async and generators. They share:

name
    In place of the function's name. It may be a function of the call's arguments, `self` included.
ignore
    Arguments, or dotted paths into them, to leave out of the record. `*` is any key or position.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeAlias, TypeVar, overload

from replay.engine.context import current
from replay.engine.definitions import NOT_GIVEN, Definition
from replay.engine.wrappers import wrap

if TYPE_CHECKING:
    from replay.engine.world.resource import Resource

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
T = TypeVar("T")
Name = str | Callable[..., str] | None
Uses: TypeAlias = "Resource | list[Resource] | tuple[Resource, ...]"


def _decorate(function: Any, ignore: Iterable[str], **options: Any) -> Any:
    paths = (ignore,) if isinstance(ignore, str) else tuple(ignore)

    def decorator(target: Any) -> Any:
        if isinstance(target, staticmethod | classmethod):
            return type(target)(decorator(target.__func__))
        return wrap(Definition(function=target, ignore=paths, **options))

    return decorator if function is None else decorator(function)


@overload
def agent(
    function: F,
    /,
    *,
    name: Name = ...,
    role: str | None = ...,
    off: Any = ...,
    ignore: Iterable[str] = ...,
    rerun: bool = ...,
    opaque: bool = ...,
) -> F: ...
@overload
def agent(
    *,
    name: Name = ...,
    role: str | None = ...,
    off: Any = ...,
    ignore: Iterable[str] = ...,
    rerun: bool = ...,
    opaque: bool = ...,
) -> Callable[[F], F]: ...
def agent(
    function: Any = None,
    /,
    *,
    name: Name = None,
    role: str | None = None,
    off: Any = NOT_GIVEN,
    ignore: Iterable[str] = (),
    rerun: bool = False,
    opaque: bool = False,
) -> Any:
    """A member of the team: it gets a brief and gives a reply. Its code may run again in a replay.

    role
        supervisor, worker, critic, or any word.
    off
        What stands in when it is ablated: a function of its arguments, or a value.
    rerun
        Always run its code in a replay. For an agent that reads or writes shared state.
    opaque
        Never enter it: a call that matches is reused whole.
    """
    return _decorate(function, ignore, kind="agent", name=name, role=role, off=off, rerun=rerun, opaque=opaque)


@overload
def model(function: F, /, *, name: Name = ..., ignore: Iterable[str] = ..., stateful: bool | None = ...) -> F: ...
@overload
def model(*, name: Name = ..., ignore: Iterable[str] = ..., stateful: bool | None = ...) -> Callable[[F], F]: ...
def model(
    function: Any = None, /, *, name: Name = None, ignore: Iterable[str] = (), stateful: bool | None = None
) -> Any:
    """A call whose answer may differ each time.

    stateful
        For a method: whether its answers depend on earlier calls to the same object. By default, it
        does if it was seen to change `self`.
    """
    return _decorate(function, ignore, kind="model", name=name, stateful=stateful)


@overload
def tool(
    function: F,
    /,
    *,
    name: Name = ...,
    effect: Literal["read", "write", "irreversible"] = ...,
    uses: Uses = ...,
    stand_in: Callable[..., Any] | None = ...,
    off: Any = ...,
    ignore: Iterable[str] = ...,
    stateful: bool | None = ...,
) -> F: ...
@overload
def tool(
    *,
    name: Name = ...,
    effect: Literal["read", "write", "irreversible"] = ...,
    uses: Uses = ...,
    stand_in: Callable[..., Any] | None = ...,
    off: Any = ...,
    ignore: Iterable[str] = ...,
    stateful: bool | None = ...,
) -> Callable[[F], F]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: Name = None,
    effect: Literal["read", "write", "irreversible"] = "irreversible",
    uses: Uses = (),
    stand_in: Callable[..., Any] | None = None,
    off: Any = NOT_GIVEN,
    ignore: Iterable[str] = (),
    stateful: bool | None = None,
) -> Any:
    """A call that reads or changes the world.

    effect
        A replay may run a "read" again. It runs a "write" on private copies of its resources, and never
        fires an "irreversible" one unasked. A write that names no resource is irreversible.
    uses
        The resources that it reads or writes. It holds their lock while it runs.
    stand_in
        For an irreversible tool: what a replay calls instead, with the same arguments.
    off, stateful
        As for `agent` and `model`.
    """
    resources = tuple(uses) if isinstance(uses, list | tuple | set) else (uses,)
    return _decorate(
        function,
        ignore,
        kind="tool",
        name=name,
        declared_effect=effect,
        uses=resources,
        stand_in=stand_in,
        off=off,
        stateful=stateful,
    )


def value(name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Record one nondeterministic value: `replay.value("order id", uuid4)`."""
    if not callable(function):
        raise TypeError(f"replay.value({name!r}, ...) takes the function that makes the value, not its result")
    if current() is None:
        return function(*args, **kwargs)
    given = {"args": args} if args else {}
    result: T = wrap(Definition("value", function, name, view=lambda _: given | kwargs))(*args, **kwargs)
    return result
