"""Fits a task's input to the parameters of a system."""

import inspect
import json
from contextlib import suppress
from typing import Any

from replay.engine.definitions import annotation_of
from replay.engine.systems import System
from replay.values.conversion import Mismatch, conform
from replay_store.codec.decode import decode
from replay_store.codec.encode import encode, encode_result
from replay_store.errors import DecodeError, InputError


def bind(system: System, task_input: Any, where: str) -> inspect.BoundArguments:
    try:
        return system.arguments_for(task_input)
    except TypeError as error:
        names = [parameter.name for parameter in system.parameters]
        advice = (
            "Record and replay a plain function that builds the object and calls it"
            if names[:1] == ["self"]
            else f"Give an object with the keys {', '.join(names)}"
        )
        raise InputError(f"{where}: the input does not fit the system's parameters ({error}). {advice}.") from None


def fit(system: System, where: str, tree: Any, from_csv: bool) -> bytes:
    """The input to store, encoded: checked, and converted where an annotation asks for another type."""
    try:
        value = decode(tree)
    except DecodeError as error:
        raise InputError(f"{where}: the input cannot be stored: {error}.") from None
    if system.session is not None:
        with suppress(ValueError, RecursionError, TypeError):
            value = json.loads(value) if from_csv else value
        return encode_result([_fitted(system, where, turn) for turn in turns_of(system, value, where)]).text
    parameters = system.parameters
    if parameters and from_csv:
        first = annotation_of(system.function, parameters[0].name)
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            if (not system.takes_whole_input and isinstance(parsed, dict)) or (
                first is not Any and not _fits(value, first)
            ):
                value = parsed
    return encode_result(_fitted(system, where, value)).text


def turns_of(system: System, task_input: Any, where: str) -> list[dict[str, Any]]:
    """One call alone is a conversation of one turn."""
    turns = task_input if isinstance(task_input, list) else [task_input]
    if not turns or not all(isinstance(turn, dict) for turn in turns):
        names = ", ".join(parameter.name for parameter in system.parameters)
        raise InputError(f"{where}: the input of a conversation is a list of turns, each with the keys {names}.")
    for number, turn in enumerate(turns, 1):
        bind(system, turn, f"{where}, turn {number}")
    return turns


def _fitted(system: System, where: str, value: Any) -> Any:
    parameters = system.parameters
    bind(system, value, where)
    if parameters and not system.takes_whole_input and isinstance(value, dict):
        value = {name: _converted(item, annotation_of(system.function, name)) for name, item in value.items()}
    elif parameters:
        value = _converted(value, annotation_of(system.function, parameters[0].name))
    return value


def _fits(value: Any, annotation: Any) -> bool:
    try:
        conform(value, annotation)
    except Mismatch:
        return False
    return True


def _converted(value: Any, annotation: Any) -> Any:
    """Annotations are not enforced: what does not fit is passed as it is."""
    with suppress(Mismatch):
        converted = conform(value, annotation)
        if encode(converted).unstorable is None and not isinstance(value, int):
            return converted
    return value
