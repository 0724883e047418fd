"""All that a user can name, found through public names and entry points alone.

At each release, with that release installed with its `web` extra, keep what it promises:

    python -m tests.promises.surface > tests/promises/surfaces/VERSION.json

A surface maps each thing, such as "function swap", to what it offers. A later one may offer more, and never less.
The exception is a key that ends in "requires": there a later one may ask for less, and never more.
"""

import dataclasses
import enum
import inspect
import json
import re
import sqlite3
import tempfile
import typing
from contextlib import closing, suppress
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from unittest import mock

import click
import msgspec

import replay


def entry_point(group):
    [found] = distribution("replay-swap").entry_points.select(group=group, name="replay")
    return found.load()


def annotation(function, name):
    """One at a time, since another of its annotations may name what only a type checker imports."""
    function = inspect.unwrap(function)
    written = getattr(function, "__annotations__", {}).get(name)
    return eval(written, function.__globals__) if isinstance(written, str) else written


def arguments(key, function):
    """`0:run` may be given first, `run=` by name, and `*` and `**` take any more."""
    offered, required = [], []
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind is each.VAR_POSITIONAL:
            offered.append(f"{at}:*")
        elif each.kind is each.VAR_KEYWORD:
            unpacked = typing.get_args(annotation(function, each.name))
            known = unpacked and typing.is_typeddict(unpacked[0])
            offered += [f"{name}=" for name in unpacked[0].__annotations__] if known else ["**"]
            required += unpacked[0].__required_keys__ if known else []
        else:
            offered += [f"{at}:{each.name}"] * (each.kind is not each.KEYWORD_ONLY)
            offered += [f"{each.name}="] * (each.kind is not each.POSITIONAL_ONLY)
            required += [each.name] * (each.default is each.empty)
    yield key, offered
    yield f"{key} requires", required


def fields_of(cls):
    """By their names in JSON."""
    if issubclass(cls, msgspec.Struct):
        return {each.encode_name: each.type for each in msgspec.structs.fields(cls)}
    return typing.get_type_hints(cls) if dataclasses.is_dataclass(cls) or typing.is_typeddict(cls) else {}


def json_fields(path, kind, around=()):
    """The fields at each path, or the words that a verdict or the like can be. Types go unnamed: they may change."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal or isinstance(kind, enum.EnumType):
        yield f"json {path}", [f"={getattr(each, 'value', each)}" for each in parts or kind]
    elif origin is not None:
        holds = origin is not typing.Annotated and hasattr(origin, "__iter__") and isinstance(origin, type)
        for part in parts:
            yield from json_fields(path + "[]" * holds, part, around)
    elif isinstance(kind, type) and kind not in around and (fields := fields_of(kind)):
        yield f"json {path}", list(fields)
        for name, inner in fields.items():
            yield from json_fields(f"{path}.{name}", inner, (*around, kind))


def library():
    yield "names", replay.__all__
    for name in replay.__all__:
        named = getattr(replay, name)
        if not isinstance(named, type):
            yield from arguments(f"function {name}", named)
            yield from json_fields(name, annotation(named, "return"))
            continue
        held = {*dir(named), *(field for base in named.__mro__ for field in inspect.get_annotations(base))}
        inherited = dir(Exception) if issubclass(named, Exception) else ()
        members = [each for each in held if not each.startswith("_") and each not in inherited]
        yield f"class {name}", members
        bases = (each for each in replay.__all__ if each != name and getattr(replay, each) in named.__mro__)
        yield f"class {name} is", list(bases)
        if not issubclass(named, Exception) and name != "Resource":  # Those are caught or subclassed, and not made.
            yield from arguments(f"class {name}()", partial(named.__init__, None))
        for member in members:
            if inspect.isfunction(method := getattr(named, member, None)):
                yield from arguments(f"method {name}.{member}", partial(method, None))


def commands():
    main = entry_point("console_scripts")
    context = click.Context(main, **main.context_settings)
    named = {f"replay {name}": main.get_command(context, name) for name in main.list_commands(context)}
    for name, command in {"replay": main, **named}.items():
        offered, required = [], []
        parameters = command.get_params(click.Context(command, context))
        positional = [each for each in parameters if isinstance(each, click.Argument)]
        for each in parameters:
            if each in positional:
                spellings, takes = [f"argument {positional.index(each)}"], ""
            else:
                spellings, takes = [*each.opts, *each.secondary_opts], "" if each.is_flag else " VALUE"
            for spelling in spellings:
                offered.append(spelling + takes)
                offered += [f"{spelling} ..."] * (each.multiple or each.nargs == -1)
                offered += [f"{spelling} ={choice}" for choice in getattr(each.type, "choices", ())]
            required += spellings[:1] * each.required
        yield f"command {name}", offered
        yield f"command {name} requires", required


def routes(store):
    """Those of the application that `replay serve` builds, which is stopped before it answers anything."""
    from starlette.applications import Starlette

    class Built(BaseException):
        pass

    with mock.patch.object(Starlette, "__init__", side_effect=Built) as build, suppress(Built):
        entry_point("console_scripts")(["serve", "--port", "0", "--store", str(store)], standalone_mode=False)
    for route in build.call_args.kwargs["routes"]:
        yield f"route {re.sub(r'{.*?}', '{}', route.path)}", getattr(route, "methods", ["GET"])


def views(store):
    with closing(sqlite3.connect(store)) as db:
        for (view,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'view'").fetchall():
            yield f"view {view}", [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [view])]


def pytest_plugin():
    plugin, parser = entry_point("pytest11"), mock.Mock()
    getattr(plugin, "pytest_addoption", lambda parser: None)(parser)
    yield "pytest options", [name for call in parser.mock_calls for name in call.args if str(name).startswith("-")]
    for name, fixture in vars(plugin).items():
        if type(fixture).__name__ == "FixtureFunctionDefinition":
            function = inspect.unwrap(fixture)
            given = function(*(mock.MagicMock() for _ in inspect.signature(function).parameters))
            yield from (
                arguments(f"pytest fixture {name}", given) if callable(given) else [(f"pytest fixture {name}", [])]
            )


def surface():
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "new.db")
        with replay.recording(store):
            replay.system(lambda question: question)("Is there a store?")
        for key, offered in (*library(), *commands(), *routes(store), *views(store), *pytest_plugin()):
            found[key] = sorted({*found.get(key, ()), *offered})
    return dict(sorted(found.items()))


def broken_promises(released, today):
    broken = []
    for key, then in released.items():
        if key not in today:
            broken.append(f"{key}: gone")
        elif key.endswith(" requires"):
            broken += [f"{key}: {each} is new" for each in today[key] if each not in then]
        else:
            broken += [f"{key}: {each} is gone" for each in then if each not in today[key]]
    return broken


if __name__ == "__main__":
    print("{", ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in surface().items()), "}", sep="\n")
