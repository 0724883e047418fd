"""What a program may ask of, or tell, the run that it is in."""

from contextlib import AbstractContextManager
from typing import Any, TypeVar, overload

from replay.engine.context import current, inside

T = TypeVar("T")

_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def enabled(name: str) -> bool:
    """A switch, which is on unless an experiment has turned it off."""
    frame = current()
    return frame is None or frame.session is None or frame.session.read(frame, f"switch:{name}") == "on"


@overload
def config(name: str, default: None = None) -> str | None: ...
@overload
def config(name: str, default: T) -> T: ...
def config(name: str, default: Any = None) -> Any:
    """The setting given as `--config NAME=VALUE`, converted to a default's bool, int or float."""
    frame = current()
    if frame is None or frame.session is None:
        return default
    given = frame.session.read(frame, f"setting:{name}")
    if given is None:
        return default
    try:
        if isinstance(default, bool):
            return _TRUTHS[given.lower()]
        return type(default)(given) if type(default) in (int, float) else given
    except (KeyError, ValueError):
        reason = f"The setting {name}={given} must be like its default, {default!r}."
        raise frame.stop("input", reason) from None


def unrecorded() -> AbstractContextManager[None]:
    """Calls inside this block leave no steps, and run again in each replay."""
    frame = current()
    return inside(frame and frame.hide())


def usage(input_tokens: int = 0, output_tokens: int = 0, model: str | None = None) -> None:
    """Report what the current model step spent. Not needed if it returns the provider's response."""
    frame = current()
    if frame is not None and not frame.hidden and (step := frame.handle) is not None:
        step.report_usage(input_tokens, output_tokens, model)
    elif frame is not None and frame.usage is not None:
        frame.usage.add(input_tokens, output_tokens, model)
