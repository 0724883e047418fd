"""Whether two values are the same but for how their keys are written.

One may hold a key where the other has its mark: it was stored before the key was known, or by an earlier release, or
the program was handed the mark.
"""

import re
from typing import Any

import msgspec

from replay_store.codec import secrets
from replay_store.codec.places import map_strings
from replay_store.codec.scrubber import may_be_scrubbed, scrub_json, scrub_text

_MARK = re.compile(rb"((?:(?:Bearer|Basic|Token) )?<(?:hidden|secret):[\w.-]+>)")
_QUOTED_MARK = re.compile(rb"%3Csecret%3A([\w.-]+)%3E")


def involves_keys(text: bytes) -> bool:
    """Whether JSON may hold a key or a mark. If not, its digest settles what it equals."""
    return may_be_scrubbed(scrub_json(text)) or b"%3Csecret%3A" in text


def same_but_for_keys(stored: bytes, fresh: bytes) -> bool:
    """Both are JSON."""
    if not involves_keys(fresh):
        return False
    scrub_json(stored), scrub_json(fresh)  # Either may teach a key that the other holds.
    was, now = (_MARK.split(_normal(text)) for text in (stored, fresh))
    if len(was) != len(now) or was[::2] != now[::2]:
        return False
    # A mask, unlike a mark, does not tell which key it hides.
    return all(
        a == b or (a.startswith(b"<hidden:") and b"<secret:" in b) for a, b in zip(was[1::2], now[1::2], strict=True)
    )


def same_text(stored: str | None, fresh: str | None) -> bool:
    return stored == fresh or bool(stored and fresh and normal_text(fresh) == normal_text(stored))


def normal_text(text: str) -> str:
    return scrub_text(secrets.refilled(text))


def _normal(text: bytes) -> bytes:
    tree: Any = map_strings(msgspec.json.decode(_QUOTED_MARK.sub(rb"<secret:\1>", text)), secrets.refilled)
    return msgspec.json.encode(msgspec.json.decode(scrub_json(msgspec.json.encode(tree))), order="sorted")
