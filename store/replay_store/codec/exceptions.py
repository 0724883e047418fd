"""Takes exceptions apart and puts them together, without calling a constructor that the user wrote."""

from contextlib import suppress
from typing import Any

from replay_store.codec import classes, places
from replay_store.errors import DecodeError

_BUILT_IN_ATTRIBUTES = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    ImportError: ("name", "path"),
}


def message_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(its message cannot be printed)"


def summary(error: BaseException) -> str:
    message = places.hide(message_of(error))
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def take_apart(error: BaseException) -> tuple[list[Any], dict[str, Any]]:
    """Its arguments and its attributes."""
    held = classes.attributes(error)
    for cls, names in _BUILT_IN_ATTRIBUTES.items():
        if isinstance(error, cls):
            held |= {name: getattr(error, name) for name in names if getattr(error, name) is not None}
    if _is_validation_error(type(error)):
        failed: Any = error
        return [failed.title, failed.errors(include_url=False)], held
    if isinstance(error, BaseExceptionGroup):
        return [error.message, list(error.exceptions)], held
    return list(error.args), held


def put_together(cls: Any, arguments: list[Any], held: dict[str, Any], message: str) -> BaseException:
    if not issubclass(cls, BaseException):
        raise DecodeError(f"{classes.name_of(cls)} is not an exception, so it is not built from stored text")
    if _is_validation_error(cls):
        return _validation_error(cls, *arguments)
    error = _build(cls, arguments, held)
    if message_of(error) != message:
        # Its message rested on something that could not be stored. Programs put messages in prompts.
        same = {"__module__": cls.__module__, "__qualname__": cls.__qualname__, "__str__": lambda _: message}
        with suppress(TypeError):
            error = _build(type(cls.__name__, (cls,), same), arguments, held)
    return error


def _build(cls: Any, arguments: list[Any], held: dict[str, Any]) -> BaseException:
    layout = cls
    while layout.__module__ != "builtins":
        layout = layout.__base__
    error: BaseException = layout.__new__(cls, *arguments)
    with suppress(TypeError):
        layout.__init__(error, *arguments)
    error.args = tuple(arguments)
    for name, item in held.items():
        classes.set_attribute(error, name, item)
    return error


def _is_validation_error(cls: type) -> bool:
    """pydantic's keeps its state in Rust, and is what a retry after a malformed reply catches."""
    return cls.__name__ == "ValidationError" and cls.__module__.startswith("pydantic_core")


def _validation_error(cls: Any, title: str, errors: list[dict[str, Any]]) -> BaseException:
    from pydantic_core import PydanticCustomError

    try:
        error: BaseException = cls.from_exception_data(title, errors)
    except (KeyError, TypeError):
        custom = [each | {"type": PydanticCustomError(each["type"], each["msg"])} for each in errors]
        error = cls.from_exception_data(title, custom)
    return error
