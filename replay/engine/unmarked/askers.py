"""Infers the agent of a model call that is made outside every agent.

It is the name that the call itself gives; else the nearest asker on the stack; else what its system prompt says. An
asker is an agent object with a name, or a function of the user's that is neither a helper nor the whole program.
"""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from replay.engine.provenance import OUR_FOLDER, is_users
from replay.engine.unmarked.call_sites import called_at, callers_of, has_namesakes, is_shared, mentions
from replay.values.personas import name_in, system_prompt
from replay_store.codec.scrubber import scrub_text
from replay_store.records import Inference

if TYPE_CHECKING:
    from replay.engine.calls.arguments import Call

MAX_NAME = 80

_ENGINE = os.path.join(OUR_FOLDER, "engine", "")
_CHOOSING = frozenset(("agent", "agent_name", "persona", "role"))
"""Parameters by which a helper is told whom it speaks for."""


def infer(call: "Call", system: Callable[..., Any] | None) -> tuple[str, Inference] | None:
    definition = call.definition
    if declared := definition.asker:
        return scrub_text(declared)[:MAX_NAME], "header"
    request = call.arguments if definition.view is None else definition.view(call.arguments)
    prompt = system_prompt(request)
    found = _asker(request, prompt, system)
    if found is None and (name := prompt and name_in(scrub_text(prompt))):
        found = name, "prompt"
    return found and (found[0][:MAX_NAME], found[1])


def _asker(request: dict[str, Any], prompt: str, system: Callable[..., Any] | None) -> tuple[str, Inference] | None:
    while hasattr(system, "__wrapped__"):
        system = system.__wrapped__  # type: ignore[union-attr]
    entry, through_helper = getattr(system, "__code__", None), False
    for frame in _stack(entry):
        code = frame.f_code
        if name := _agent_object(frame):
            return scrub_text(name), "object"
        if not is_users(code.co_filename) or code.co_name.startswith("<"):
            continue
        if _is_helper(frame, request, prompt):
            through_helper = True
        elif _is_whole_program(frame, prompt, through_helper):
            break
        else:
            return _name_of(frame), "function"
    return None


def _stack(entry: CodeType | None) -> Iterator[FrameType]:
    """Outwards from the engine, as far as the system or the event loop: what started that is no asker of its tasks."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and (code := frame.f_code) is not entry and code.co_qualname != "Handle._run":
        if not code.co_filename.startswith(_ENGINE):
            yield frame
        frame = frame.f_back


def _agent_object(frame: FrameType) -> str | None:
    code = frame.f_code
    if "agent" not in code.co_qualname.rpartition(".")[0].lower() or code.co_varnames[:1] != ("self",):
        return None
    held = (inspect.getattr_static(frame.f_locals.get("self"), field, None) for field in ("name", "_name"))
    return next((name for name in held if name and isinstance(name, str)), None)


def _name_of(frame: FrameType) -> str:
    """A function's own or, where that tells it from no other, its class's or module's."""
    code = frame.f_code
    if not _has_namesakes(frame):
        return code.co_name
    owner = code.co_qualname.rpartition(".")[0].rpartition(".")[2]
    owner = owner if owner.isidentifier() else Path(code.co_filename).stem
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", owner).lower()


def _has_namesakes(frame: FrameType) -> bool:
    code = frame.f_code
    called = called_at(code, frame.f_lasti)
    return bool(called) and has_namesakes(code.co_name, called, code.co_filename)


def _is_helper(frame: FrameType, request: dict[str, Any], prompt: str) -> bool:
    """It is told whom it speaks for, or several functions ask through it and it is no voice of its own."""
    code = frame.f_code
    if code.co_freevars and _is_wrapper(frame):
        return True
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + (code.co_flags >> 2 & 3).bit_count()]
    if not _CHOOSING.isdisjoint(parameters):
        return True
    given = list(_texts([frame.f_locals.get(name) for name in (*parameters, *code.co_freevars)], depth=4))
    persona = name_in(prompt)
    if prompt and any(prompt in text or text.lower() == persona for text in given):
        return True
    name, file = code.co_name, code.co_filename
    if not _is_only_caller(frame):
        return not prompt and len(callers_of(name, file)) > 1
    only_relays = not prompt and not set(given).isdisjoint(_texts(request, depth=5))
    return is_shared(name, file) or (only_relays and mentions(name, file).total() > 1)


def _is_wrapper(frame: FrameType) -> bool:
    """A decorator's, or the body that a retry calls: it calls a function which it was given."""
    return called_at(frame.f_code, frame.f_lasti) in frame.f_code.co_freevars and not _is_defined_beside(frame)


def _is_defined_beside(frame: FrameType) -> bool:
    called = called_at(frame.f_code, frame.f_lasti)
    return getattr(frame.f_locals.get(called), "__name__", None) == called


def _is_whole_program(frame: FrameType, prompt: str, through_helper: bool) -> bool:
    """Every request passes through it, and they are not all one voice."""
    code = frame.f_code
    if code.co_name == "main":
        return True
    if not _is_only_caller(frame):
        return False
    sites = mentions(called_at(code, frame.f_lasti), code.co_filename).total()
    return sites > 1 or (through_helper and not _spells(code, frame.f_globals, prompt))


def _is_only_caller(frame: FrameType) -> bool:
    """Of what it is calling now."""
    code = frame.f_code
    called = called_at(code, frame.f_lasti)
    return bool(called) and callers_of(called, code.co_filename) == {code.co_name} and not _has_namesakes(frame)


def _spells(code: CodeType, names: dict[str, Any], prompt: str) -> bool:
    """Whether the prompt is a constant of its own. With no prompt, nothing speaks against it."""
    own = [*code.co_consts, *map(names.get, code.co_names)]
    return not prompt or any(isinstance(each, str) and each.strip() == prompt for each in own)


def _texts(value: Any, depth: int) -> Iterator[str]:
    """A prompt comes first in a conversation, so a long one need not be read through."""
    if isinstance(value, str):
        yield value
    elif depth:
        held = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", ())
        for item in list(held.values() if isinstance(held, dict) else held)[:32]:
            yield from _texts(item, depth - 1)
