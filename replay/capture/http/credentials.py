"""Masks the credentials in a request and its response. Masks enter digests, so these rules are fixed."""

import math
import re
from functools import lru_cache
from typing import Any

from replay_store.codec import known_keys, secrets
from replay_store.codec.encode import digest_of

_NAME = re.compile(r"(key|token|secret|credentials?|signature|assertion|authorization|cookie|^auth|^sig)$", re.I)
_PASSWORD = re.compile(r"passw(or)?d$", re.I)
_GRANTED = re.compile(r'("(?:access_token|refresh_token|id_token|client_secret)"\s*:\s*")([^"\\]{12,})')


def is_credential(name: object, value: object) -> bool:
    if not isinstance(name, str) or not isinstance(value, str):
        return False
    return len(value) >= _shortest_credential(name)


@lru_cache(maxsize=1024)
def _shortest_credential(name: str) -> float:
    return 0 if _PASSWORD.search(name) else secrets.MIN_LENGTH if _NAME.search(name) else math.inf


def mask(value: str) -> str:
    """Its variable's name, or else a digest: it still takes part in a match. A mask is its own mask."""
    hidden = secrets.current().hide(value)
    if "<secret:" in hidden or hidden.startswith("<hidden:"):
        return hidden
    return f"<hidden:{digest_of(ascii(value))[:16]}>"


def mask_field(name: str, value: str) -> str:
    known_keys.meet_fields([(name, value)])  # The scrubber sees only the mask, and an error may hold the value.
    return mask(value)


def masked(value: Any) -> Any:
    """Plain JSON, with each field that is named like a credential masked."""
    if isinstance(value, dict):
        return {
            name: mask_field(name, item) if is_credential(name, item) else masked(item) for name, item in value.items()
        }
    return [masked(item) for item in value] if isinstance(value, list) else value


def scrubbed(body: str, sent: list[str]) -> str:
    """A response without the credentials that it echoes or grants. The store hides the environment's itself."""
    for value in sent:
        if value in body and secrets.current().hide(value) == value:
            body = body.replace(value, mask(value))
    return _GRANTED.sub(lambda found: found[1] + mask(found[2]), body)


def restored(body: str, sent: list[str]) -> str:
    """A response with its echoes put back. What is named like a key may be a cursor, or a record's id."""
    for value in sent:
        body = body.replace(mask(value), value)
    return body
