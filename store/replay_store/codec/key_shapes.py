"""What looks like a key: by the name of its field, by its place in an address, or by its maker's prefix.

A replay cannot always put back what is taken for a key. So a cursor, a placeholder and source code are left alone.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

MIN_LENGTH = 12
_MIN_PASSWORD = 6

Naming = Literal["password", "cookie", "key", "permission", "maybe"]

_NAMINGS: dict[Naming, re.Pattern[str]] = {
    "password": re.compile(r"(passw(or)?d|passphrase|(db|user|admin|smtp)pass|(?<!old)pwd)$"),
    "cookie": re.compile(r"cookie$"),
    "key": re.compile(
        r"((api|access|secret|private|signing|encryption|subscription|account|auth)keys?"
        r"|(access|refresh|auth|api|bearer|session|security|bot|^id)token|secret)$"
    ),
    "permission": re.compile(r"(credentials?|authorization)$"),
    "maybe": re.compile(r"(.key|token)$"),
}
_NO_KEY = re.compile(
    r"page|next|prev|cursor|continu|sync|resum|cancel|cache|idempot|dedup|sort|primary|foreign|partition|object|s3|file"
    r"|row|record|item|issue|project|public|publishable|request|task|job|lock|routing|lookup|group|unique|hash|state"
)
_ONLY_IN_A_QUERY = re.compile(r"key|sig|.*signature", re.I)
_PLACEHOLDER = re.compile(
    r"\$\{?[A-Z_]+\}?|\{.*\}|%s|%\(\w+\)s|:\w+|<.*>|\[.*\]|\W+|.*(\*{3}|\.{3}).*|x+|none|null|true|false|string|required"
    r"|([a-z]+_)*(pass|passw(or)?d\d?|pwd|secret|key|token)|your[-_].*",
    re.I,
)
_MARKED = re.compile(r"(<|%3C)(secret|hidden|theirs|resource)(:|%3A)")
_SCHEME = re.compile(r"(?:Bearer|Basic|Token|ApiKey|Key) +", re.I)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=%~:-]+", re.ASCII)
_PLAIN_WORDS = re.compile(r"[a-z]+(_[a-z]+)+|[A-Z]+(_[A-Z]+)+")

_NAMED = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{3,64}+)(?:\\*["'])?(?P<sign>[ \t]*[:=][ \t]*|(?<=["']),[ ]?(?=b?\\*["']))
    (?=b?\\*(?P<quote>["'])(?P<quoted>(?:(?!(?P=quote))[^\\\n]){1,4096})
      |(?P<bare>(?:(?i:Bearer|Basic|Token)[ ])?[^\s\0-\x1f&;,"'`\\<>(){}\[\]]{1,4096}+)(?![(\[<]))""",
    re.VERBOSE,
)
_SETTING_BEFORE = re.compile(r"\w=[^\s,]+ $|; ?$")
_SETTING_AFTER = re.compile(r"(?: |; ?)\w[\w ]*=")
_ADDRESS = re.compile(r"""://[^\s:/@"'<>]*:(?!\d+[?#,])([^\s\0/"'<>\\]{1,256})@""")
_BY_ITSELF = re.compile(
    r"""(?:(?<![\w-])|(?<=\\n))(?:
        [Bb]earer[ ](?P<token>(?=[\w.+/=~-]*\d)[\w.+/=~-]{11,}[\w=])
      | (?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|xox[abprs]-|hf_|AIza)
        (?=[\w-]*?[\dA-Z][a-z]*[\dA-Z])[\w-]{20,}
      | A[KS]IA[A-Z0-9]{16}\b
      | -----BEGIN[ A-Z]+PRIVATE[ ]KEY-----[\w\s+/=\\:,]{32,}-----END[ A-Z]+-----
    )""",
    re.VERBOSE | re.ASCII,
)


def _backwards(words: bytes) -> bytes:
    return b"(?i:%s)" % words[::-1].replace(b" ", b"|")


_NAME = rb"\\*" + _backwards(
    b"key keys token secret password passwd pass passphrase pwd authorization cookie credential credentials"
)
_HINTS = [
    (pattern[0], re.compile(pattern).search)
    for pattern in (
        rb""":[ \t]*["']?""" + _NAME,
        rb"""=[ \t]*["']?(?:%s|%s)""" % (_NAME, _backwards(b"sig signature")),
        rb""",["']""" + _NAME,
        rb"@[^\s/@]*+//:",
        rb"-(?:%s(?:\W|n\\|$)|\wxox|----YEK)" % _backwards(b"sk"),
        rb"_" + _backwards(b"k_live k_test hf ghp gho ghu ghs ghr github_pat"),
        rb"A(?:I[KS]A|(?<=azIA))",
    )
]
"""For text that is reversed. Each then starts with one sign, which `re` finds far faster than any of some words."""


def may_hold_one(text: bytes) -> bool:
    """False for most text, and quickly. It may be JSON."""
    backwards = text[::-1]
    for sign, search in _HINTS:
        if sign in text and search(backwards):
            return True
    return b"earer " in text


@lru_cache(maxsize=1024)
def _naming(name: str) -> Naming | None:
    letters = re.sub(r"[\W_]", "", name[-64:]).lower()
    found = next((naming for naming, pattern in _NAMINGS.items() if pattern.search(letters)), None)
    return None if found == "maybe" and _NO_KEY.search(letters) else found


def is_words(value: str) -> bool:
    """As a status or a route is: `not_required`."""
    return _PLAIN_WORDS.fullmatch(value) is not None


def in_field(name: str, value: str) -> str | None:
    """The key that a field, an argument or a header holds."""
    naming = _naming(name)
    return naming and _key(naming, value, _MIN_PASSWORD)


def _key(naming: Naming, value: str, shortest_password: int) -> str | None:
    key = value.strip()
    if scheme := _SCHEME.match(key):
        key = key[scheme.end() :]
    if not key or len(key) > 4096 or _PLACEHOLDER.fullmatch(key) or _MARKED.search(key):
        return None
    if naming == "password":
        is_path = key.startswith("/")  # PWD is also the working directory.
        return key if len(key) >= shortest_password and not is_path else None
    is_one_word = len(key.split()) == 1
    fits = {
        "cookie": "=" in key,
        "key": is_one_word,
        "permission": is_one_word and not is_words(key),
        "maybe": _RANDOM.fullmatch(key),
    }[naming]
    return key if fits and len(key) >= MIN_LENGTH else None


def in_text(text: str) -> list[tuple[int, int]]:
    """Where each key starts and ends, in order."""
    if not may_hold_one(text.encode(errors="replace")):
        return []
    found = [each.span(1) for each in _ADDRESS.finditer(text) if not _PLACEHOLDER.fullmatch(each[1])]
    found += (each.span(each.lastgroup or 0) for each in _BY_ITSELF.finditer(text))
    found += _named(text)
    spans: list[tuple[int, int]] = []
    for start, end in sorted(found, key=lambda span: (span[0], -span[1])):
        if not spans or start >= spans[-1][1]:
            spans.append((start, end))
    return spans


def _named(text: str) -> Iterator[tuple[int, int]]:
    """As in `api_key=...` and `"password": "..."`."""
    for found in _NAMED.finditer(text):
        name, group = found["name"], "quoted" if found["quoted"] else "bare"
        before, value = text[max(0, found.start() - 80) : found.start()], found[group]
        in_query = found["sign"] == "=" and before.endswith(("?", "&"))
        naming = "maybe" if in_query and _ONLY_IN_A_QUERY.fullmatch(name) else _naming(name)
        if naming is None or before.endswith(("<", "//")) or ("," in found["sign"] and not _is_pair(before, value)):
            continue
        listed = in_query or bool(
            found["sign"] == "=" and (_SETTING_BEFORE.search(before) or _SETTING_AFTER.match(text, found.end(group)))
        )
        key = _key(naming, value if listed or group == "quoted" else value.rstrip(".:"), 1 if listed else _MIN_PASSWORD)
        # Anywhere else, bare letters are a variable or prose, and so are several words.
        if key and (listed or (" " not in key if group == "quoted" else any(map(str.isdigit, key)))):
            start = found.start(group) + value.rindex(key)
            yield start, start + len(key)


def _is_pair(before: str, value: str) -> bool:
    """A header, printed as a tuple, and not a list of names."""
    return before.rstrip("b\\\"'").endswith(("(", "[")) and any(map(str.isdigit, value))
