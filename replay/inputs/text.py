"""A file's text, whichever way it was saved, and JSON with errors that say where."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from replay_store.codec.encode import MAX_DEPTH
from replay_store.errors import InputError

MAX_FILE_BYTES = 256 * 2**20

File = str | os.PathLike[str]

_FENCED = re.compile(r"```\w*(\n.*)```\s*", re.DOTALL)


def decode_start(start: bytes) -> str:
    """A file's first bytes as text, to tell what it holds. They may end in the middle of a character."""
    return start.decode(json.detect_encoding(start), "replace")


def name_of(file: File) -> str:
    return "standard input" if file == "-" else os.fspath(file)


def read_text(file: File) -> str:
    """`-` is standard input. Line ends become `\\n`."""
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if file == "-" else Path(file).open("rb") as source:
            too_large = os.fstat(source.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else source.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name_of(file)}: {error.strerror}. Check the path.") from None
    if too_large or len(data) > MAX_FILE_BYTES:
        raise InputError(f"{name_of(file)} is larger than the limit of {MAX_FILE_BYTES >> 20} MB. Split it.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{name_of(file)} is a workbook or an archive. Save it as CSV, or unpack it.")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name_of(file)}, line {line}: this is not UTF-8 or UTF-16. Save it as UTF-8.") from None
    if _is_misread(text[:200], encoding):
        raise InputError(f"{name_of(file)} is not text, or is UTF-16 without a byte order mark. Save it as UTF-8.")
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    if name_of(file).lower().endswith((".json", ".jsonl", ".csv", ".toml")) and (fenced := _FENCED.fullmatch(text)):
        return fenced[1]  # As pasted from a model. Its lines keep their numbers.
    return text


def _is_misread(start: str, encoding: str) -> bool:
    """UTF-16 is full of zero bytes. They become NULs if it is taken for UTF-8, and the low bytes of characters if it is
    read in the wrong byte order, as it is when it has no mark and starts with a character such as U+4E00."""
    guessed_order = encoding.endswith(("-le", "-be"))
    zeros = start.encode("utf-32-le")[::4].count(0) if guessed_order else start.count("\0")
    return 4 * zeros > len(start)


def parse_json(text: str, name: str, first_line: int = 1, advice: str = "") -> Any:
    too_deep = InputError(f"{name}, line {first_line}: the JSON is nested more than {MAX_DEPTH} deep.")
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        where = f"{name}, line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{where}: this is not valid JSON ({error.msg}). {advice}".strip()) from None
    except ValueError as error:
        raise InputError(f"{name}, line {first_line}: {error}") from None
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            item
            for each in level
            if isinstance(each, list | dict)
            for item in (each.values() if isinstance(each, dict) else each)
            if isinstance(item, list | dict)
        ]
        if not level:
            return value
    raise too_deep
