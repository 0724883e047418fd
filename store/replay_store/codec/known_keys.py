"""The keys that this process knows, each under the name that stands for it in the store.

One from the environment is named after its variable, as in `DATABASE_URL.key`, and so may be rotated. Any other is
named by its digest, as in `sha256.5d41402abc4b2a76`, and can be put back only by a process that has met it too.
"""

import hashlib
import re
import time
from collections import OrderedDict
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote

import msgspec

from replay_store.codec import key_shapes

BY_DIGEST = "sha256."
MOST_MET = 128
"""Every value is searched for each, and a server meets a new token with each user."""

_WORDS = [re.compile(f"{letter}{{8,}}") for letter in (r"[\w-]", r"[\w.+/=~%-]", r"""[^\s"'\\]""")]

_names_of_variables: dict[str, str] = {}
_values_of_variables: dict[str, str] = {}
_met = OrderedDict[str, str]()
"""The names of the others, by value. The latest met is last."""
_marked: dict[str, float] = {}
"""When the mark of each of those was last written, by its name."""
_wanted: set[str] = set()
_version = object()
"""Replaced after each addition. Threads share all this without a lock, which a fork could leave held."""
_sought: tuple[object, list[tuple[str, bytes]]] = (_version, [])


def _forms(key: str) -> dict[str, str]:
    """As it is, and as an address would hold it. By the ending of each one's name."""
    encoded = {".quoted": quote(key, safe=""), ".path": quote(key), ".form": quote_plus(key)}
    return {"": key, **encoded, ".unquoted": unquote(key)}


def _digest_name(key: str) -> str:
    return BY_DIGEST + hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]


def learn_variable(name: str, value: str, *, named_like_a_key: bool) -> None:
    global _version
    keys = {}
    if named_like_a_key:
        _values_of_variables.update({_digest_name(form): form for form in _forms(value.strip()).values()})
        if len(value) >= key_shapes.MIN_LENGTH:
            keys[name] = value
        if len(value.strip()) >= key_shapes.MIN_LENGTH or key_shapes.in_field(name, value):
            keys[f"{name}.stripped"] = value.strip()
    for position, (start, end) in enumerate(key_shapes.in_text(value), 1):
        keys[f"{name}.key{position if position > 1 else ''}"] = value[start:end]
    for whole, key in keys.items() if re.fullmatch(r"[\w.-]+", name, re.ASCII) else ():
        for ending, form in _forms(key).items():
            _names_of_variables.setdefault(form, whole + ending)
            _values_of_variables.update({whole + ending: form, _digest_name(form): form})
            _version = object()


def meet(key: str, name: str | None = None) -> str:
    """Remember a key, and give its name. With a `name`, it takes the place of the key that had that name."""
    global _version
    if key in _names_of_variables and name is None:
        return _names_of_variables[key]
    if name is None:
        with suppress(KeyError):
            _met.move_to_end(key)
            return _met[key]
        name = _digest_name(key)
    _met.update({form: _digest_name(form) for form in _forms(key).values() if form not in _met} | {key: name})
    for oldest in list(_met)[:-MOST_MET]:
        _marked.pop(_met.pop(oldest, ""), None)
    _version = object()
    return name


def meet_fields(fields: Iterable[tuple[str, str]]) -> None:
    """For keys that are not stored where they are, such as in a header, but may turn up in an error."""
    for name, value in fields:
        if (key := key_shapes.in_field(name, value)) and key.isprintable():
            meet(key)


def mark(key: str) -> str:
    if (name := meet(key)).startswith(BY_DIGEST):
        _marked[name] = time.monotonic()
    return f"<secret:{name}>"


def marked_since(moment: float) -> tuple[str, ...]:
    """The names that a replay of this run should `watch_for`."""
    return tuple(sorted({*_wanted, *(name for name, last in list(_marked.items()) if last >= moment)}))


def watch_for(names: Iterable[str]) -> None:
    """A program may hold a key that only a call which is now reused showed to be one. Its digest still tells it."""
    _wanted.update(name for name in names if value_of(name) is None)


def recognise(text: str | bytes) -> None:
    if _wanted:
        text = text if isinstance(text, str) else text.decode(errors="replace")
        for word in {word.rstrip(".,") for pattern in _WORDS for word in pattern.findall(text)}:
            if (name := _digest_name(word)) in _wanted:
                _wanted.discard(name)
                meet(word)


def met() -> tuple[str, ...]:
    return tuple(_met)


def value_of(name: str) -> str | None:
    if "." not in name:
        return None
    return _values_of_variables.get(name) or next((key for key, its in list(_met.items()) if its == name), None)


def sought() -> list[tuple[str, bytes]]:
    """Those that are hidden wherever they occur, longest first, each also as JSON spells it. A short word or number
    is not: it would be found by chance. The list is replaced when a key is added."""
    global _sought
    if _sought[0] is not (version := _version):
        keys = sorted({*_names_of_variables, *_met}, key=len, reverse=True)
        _sought = version, [(key, msgspec.json.encode(key)[1:-1]) for key in keys if _is_distinct(key)]
    return _sought[1]


def _is_distinct(key: str) -> bool:
    return len(key) >= key_shapes.MIN_LENGTH or (len(key) >= 8 and not (key.isalpha() or key.isdigit()))
