"""Which readings of the clock, in a replay, get the real time.

The recorded time is for the program's prompts, which must come out as they did. The world has moved on, and refuses a
signature or a token that says otherwise. One process does both, often in one function, so each reading is judged by
the code that makes it.
"""

import dis
import re
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FrameType
from typing import Literal

from replay.engine import context
from replay.engine.provenance import OUR_FOLDER, is_installed

_SIGNING = frozenset(("hmac", "jose", "jws", "jwt", "pyotp", "sign", "signer", "sigv4", "totp"))
"""Words in the names that a function which signs, or checks a signature, goes by or uses."""
_SIGNING_MODULES = _SIGNING | {
    *("auth", "authlib", "oauth", "oauth1", "oauth2", "oauthlib", "credential", "credentials", "identity", "msal"),
    *("signers", "signing", "signature", "signatures", "cryptography", "itsdangerous", "joserfc", "jwcrypto"),
}
_CALENDAR = frozenset(("now", "utcnow", "strftime", "localtime", "gmtime", "fromtimestamp", "utcfromtimestamp"))
_SECONDS = frozenset(("time", "time_ns", "clock_gettime", "clock_gettime_ns"))
_WORD = re.compile(r"[a-z0-9]+|[A-Z]+(?![a-z])[0-9]*|[A-Z][a-z0-9]+")

_Owner = Literal["ours", "python", "library", "program"]


def is_for_the_world(reader: FrameType | None) -> bool:
    """`reader` is the frame that asked for the time."""
    callers = _callers(reader)
    if (first := next(callers, None)) is None:
        return False
    reading = _reading(first.f_code, first.f_lineno)
    if reading == "day":
        return False
    if _is_live() and (reading == "seconds" or _owner(first.f_code.co_filename) == "library"):
        return True
    for caller in (first, *callers):
        if _signs(caller.f_code, caller.f_globals.get("__name__")):
            return True
        if reading == "calendar" and _owner(caller.f_code.co_filename) == "program":
            break  # A function that signs may call another that writes the prompt.
    return False


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """Outwards, as far as the step, and without Python's own."""
    while frame is not None and (owner := _owner(frame.f_code.co_filename)) != "ours":
        if owner != "python":
            yield frame
        frame = frame.f_back


def _is_live() -> bool:
    """Whether this code is no part of what must replay: a live model or tool, the check, or an oracle."""
    frame = context.current()
    if frame is None or frame.session is None:
        return False
    if frame.hidden:
        return not frame.session.importing
    return frame.step is not None and frame.step.origin == "live" and frame.step.definition.kind in ("model", "tool")


@lru_cache(maxsize=4096)
def _owner(file: str) -> _Owner:
    if file.startswith(OUR_FOLDER):
        return "ours"
    if "site-packages" in file or "dist-packages" in file:
        return "library"
    return "python" if is_installed(file) or file.startswith("<") else "program"


@lru_cache(maxsize=4096)
def _reading(code: CodeType, line: int) -> Literal["day", "calendar", "seconds"]:
    """What a line takes from the clock. Every function that reads it looks alike from inside."""
    on_line = (each for each in dis.get_instructions(code) if each.positions and each.positions.lineno == line)
    names = {each.argval for each in on_line if each.opcode in dis.hasname}
    if "timestamp" in names or (names & _SECONDS and not names & {"today", *_CALENDAR}):
        return "seconds"
    return "day" if "today" in names else "calendar"


@lru_cache(maxsize=4096)
def _signs(code: CodeType, module: str | None) -> bool:
    if _owner(code.co_filename) == "library" and not _SIGNING_MODULES.isdisjoint(_words(module or "")):
        return True
    return not _SIGNING.isdisjoint(_words(" ".join((code.co_name, *code.co_names))))


def _words(names: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(names)}
