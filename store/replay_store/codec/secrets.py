"""The marks that stand for secrets, and the secrets that the environment holds.

The value of a variable gives way to its mark before any digest is taken, so that a run matches after the key is
rotated. That makes the rule for it part of the format: anything more belongs in `codec.scrubber`.
"""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from replay_store.codec import known_keys
from replay_store.codec.places import map_strings

MIN_LENGTH = 12

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?![A-Z])", re.IGNORECASE)
_ANY_SECRET_NAME = re.compile(rf"{_SECRET_NAME.pattern}|_(PASS|PWD)$", re.IGNORECASE)
"""For the scrubber, which is free to know more."""
_MARK = re.compile(r"<secret:(:*)([\w.-]+)>", re.ASCII)
"""With more colons it is no mark, but text that looked like one."""
_BY_DIGEST = re.compile(rb"<secret:(%s\w+)>" % re.escape(known_keys.BY_DIGEST.encode()))


class Secrets:
    def __init__(self, names: dict[str, str]) -> None:
        """`names` maps each secret to its variable."""
        self.names = names
        # Longest first, for a secret that holds another.
        self._texts = [(value, f"<secret:{names[value]}>") for value in sorted(names, key=len, reverse=True)]
        self._bytes = [(value.encode(), mark.encode()) for value, mark in self._texts]
        self._json = [msgspec.json.encode(value)[1:-1] for value in names]

    def hide(self, text: str) -> str:
        for value, mark in self._texts:
            text = text.replace(value, mark)
        return text

    def hide_bytes(self, data: bytes) -> bytes:
        for value, mark in self._bytes:
            data = data.replace(value, mark)
        return data

    def hide_json(self, text: bytes) -> bytes:
        for value in self._json:
            if value in text:
                return msgspec.json.encode(map_strings(msgspec.json.decode(text), self.hide))
        return text


_secrets = Secrets({})
_environment: dict[Any, Any] = {}
_unfilled: set[str] = set()
"""Marks that the program was given in place of their secrets."""


def raw_environment() -> Mapping[Any, Any]:
    """Undecoded. Comparing this takes a microsecond; going through os.environ takes fifty."""
    return getattr(os.environ, "_data", os.environ)


def current() -> Secrets:
    """Every secret that this process has had in its environment, including ones since removed."""
    global _secrets, _environment
    raw = raw_environment()
    if raw != _environment:
        seen = dict(raw)
        new = [(os.fsdecode(name), os.fsdecode(value)) for name, value in seen.items() - _environment.items()]
        found = {
            value: name
            for name, value in sorted(new, reverse=True)
            if len(value) >= MIN_LENGTH and _SECRET_NAME.search(name) and is_text(name + value)
        }
        for name, value in sorted(new):
            if is_text(name + value):
                known_keys.learn_variable(name, value, named_like_a_key=bool(_ANY_SECRET_NAME.search(name)))
        _secrets, _environment = Secrets(found | _secrets.names), seen
    return _secrets


def hide(text: str) -> str:
    return text if len(text) < MIN_LENGTH else current().hide(text)


def is_text(value: str) -> bool:
    return value.isascii() or not any("\ud800" <= character <= "\udfff" for character in value)


def escape(text: str) -> str:
    """For what a program got from elsewhere, such as a web page: a replay must not fill a secret into that."""
    return _MARK.sub(lambda mark: mark[0] if mark[0] in _unfilled else f"<secret::{mark[1]}{mark[2]}>", text)


def escape_bytes(data: bytes) -> bytes:
    return _in_bytes(escape, data)


def hide_in_file(data: bytes) -> bytes:
    return current().hide_bytes(escape_bytes(data))


def reveal(text: str) -> str:
    """Put today's value of each secret back. One that is not set keeps its mark, and so still matches."""
    if "<secret:" not in text:
        return text
    return _MARK.sub(_value, text)


def reveal_bytes(data: bytes) -> bytes:
    return _in_bytes(reveal, data)


def _in_bytes(change: Callable[[str], str], data: bytes) -> bytes:
    if b"<secret:" not in data:
        return data
    return change(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _value(mark: re.Match[str]) -> str:
    if mark[1]:
        return f"<secret{mark[1]}{mark[2]}>"
    if value := _value_of(mark[2]):
        return value
    _unfilled.add(mark[0])
    return mark[0]


def _value_of(name: str) -> str | None:
    value = os.environ.get(name, "")
    if len(value) >= MIN_LENGTH and _SECRET_NAME.search(name):
        return value
    current()
    return known_keys.value_of(name)


def refilled(text: str) -> str:
    """As `reveal`, for text that is only compared."""
    return _MARK.sub(lambda mark: (not mark[1] and _value_of(mark[2])) or mark[0], text) if "<secret:" in text else text


def digest_names(text: bytes) -> list[str]:
    """Of the keys that are marked in it and came from no variable, in order."""
    return [name.decode() for name in dict.fromkeys(_BY_DIGEST.findall(text))]


def lacks_a_key(text: bytes) -> bool:
    return not all(map(_value_of, digest_names(text)))


def handed_out() -> list[str]:
    """The names of such keys, where the program was given the mark."""
    return digest_names("".join(sorted(_unfilled)).encode()) if _unfilled else []
