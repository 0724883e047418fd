"""The scrubber: all text passes through it on its way into the store, and again on its way into an export.

It writes a mark in place of each key that this process knows, and of whatever looks like one. What it knows depends on
what it has met, so it runs after digests are taken, and changes none. `codec.secrets` puts the keys back.
"""

import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import msgspec

from replay_store.codec import key_shapes, known_keys, secrets

KEEP_LOOKALIKES = "REPLAY_KEEP_LOOKALIKES"

_MARK = re.compile(r"(<(?:secret|theirs|hidden):[:\w.-]+>)", re.ASCII)
_BINARY = ("bytes", "bytearray", "str")
_DOLLAR = ord("$")
_has_binary = re.compile(rb'\$":"(?:byte|str")').search

on_reading: ContextVar[bool] = ContextVar("replay_scrub_on_reading", default=False)


@contextmanager
def leaving_keys_out() -> Iterator[None]:
    """A store that is opened in this block is read through the scrubber. It may have been written without."""
    token = on_reading.set(True)
    try:
        yield
    finally:
        on_reading.reset(token)


def scrub_text(text: str) -> str:
    if len(text) < 8:
        return text
    secrets.current()
    known_keys.recognise(text)
    scrubbed = _string(text, "")
    return text if scrubbed == text else _known(scrubbed)


def scrub_json(text: bytes) -> bytes:
    """Gives the very same object if it holds no key."""
    secrets.current()
    return scrub_encoded(text)


def scrub_encoded(text: bytes) -> bytes:
    """As `scrub_json`, for a value that was just encoded, which has looked at the environment."""
    known_keys.recognise(text)
    known = known_keys.sought()
    for _, spelt in known:  # A loop, since this runs for every value.
        if spelt in text:
            break
    else:
        if not (key_shapes.may_hold_one(text) or (_DOLLAR in text and _has_binary(text))):
            return text
    scrubbed = _tree(tree := msgspec.json.decode(text), "")
    if known_keys.sought() is not known:  # A new key may also be in a part that came before it.
        scrubbed = _tree(scrubbed, "")
    return text if scrubbed == tree else msgspec.json.encode(scrubbed)


def scrub_cell(data: bytes) -> str:
    """Any column's text, which may be JSON."""
    if data.startswith((b"{", b"[", b'"')):
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            return scrub_json(data).decode()
    return scrub_text(data.decode(errors="replace"))


def may_be_scrubbed(text: bytes) -> bool:
    """Whether stored JSON has a mark, or bytes that may hold one."""
    return b"<secret:" in text or b"<theirs:" in text or _has_binary(text) is not None


def blanked(data: bytes) -> bytes:
    """A file, or pages of a database, with stars for each key. It keeps its length, and so stays sound."""
    secrets.current()
    text, binary = data.decode("latin-1"), b"\0" in data
    blank = bytearray(data)
    for start, end in _lookalikes(text):
        if not binary or text[end : end + 1] in tuple("@&\"'"):  # Or it may run on into the bytes after it.
            known_keys.meet(data[start:end].decode(errors="replace"))
            blank[start:end] = b"*" * (end - start)
    for key, _ in known_keys.sought():
        blank = blank.replace(key.encode(), b"*" * len(key.encode()))
    return bytes(blank)


def _tree(tree: Any, name: str) -> Any:
    """`name` is that of the field which holds it."""
    if isinstance(tree, str):
        return _string(tree, name)
    if isinstance(tree, list):
        match tree:
            case [str(header), str(value)] if _field(header, value) and any(map(str.isdigit, value)):
                return [header, _string(value, header)]
        return [_tree(item, name) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "$" not in tree:
        return {_string(key, ""): _tree(item, key) for key, item in tree.items()}
    if isinstance(written := tree.get("v"), str) and tree["$"] in (*_BINARY, "ndarray", "numpy"):
        return tree | {"v": _binary(written, name)} if tree["$"] in _BINARY else tree
    return {key: item if key in ("$", "class") else _tree(item, name) for key, item in tree.items()}


def _binary(written: str, name: str) -> str:
    try:
        data = b64decode(written)
    except ValueError:
        return written
    known_keys.recognise(text := data.decode(errors="surrogateescape"))
    scrubbed = _known(text) if "\0" in text else _string(text, name)
    return written if scrubbed == text else b64encode(scrubbed.encode(errors="surrogateescape")).decode()


def _string(text: str, name: str) -> str:
    if len(text) < 6:
        return text
    if _known(text) != text:  # A key may hold a known one, and only the longer's mark leaves nothing of it.
        for whole in (_field(name, text), *(text[start:end] for start, end in _lookalikes(text))):
            if whole and secrets.is_text(whole):
                known_keys.meet(whole)
        text = _known(text)
    for start, end in reversed(_lookalikes(text)):
        if secrets.is_text(found := text[start:end]):
            text = text[:start] + known_keys.mark(found) + text[end:]
    key = _field(name, text)
    return text.replace(key, known_keys.mark(key)) if key and secrets.is_text(key) else text


def _lookalikes(text: str) -> list[tuple[int, int]]:
    spans = key_shapes.in_text(text)
    return [] if spans and os.environ.get(KEEP_LOOKALIKES) else spans


def _field(name: str, text: str) -> str | None:
    key = key_shapes.in_field(name, text)
    return None if key and os.environ.get(KEEP_LOOKALIKES) else key


def _known(text: str) -> str:
    for key, _ in known_keys.sought():
        if key in text:
            parts = _MARK.split(text)
            parts[::2] = [part.replace(key, known_keys.mark(key)) for part in parts[::2]]
            text = "".join(parts)
    return text
