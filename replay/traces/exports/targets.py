"""The file that `export` or `report` writes: whole or not at all, and never in a store's place."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from replay.inputs.text import File
from replay_store.errors import InputError, StoreError

_PARTS_OF_A_STORE = ("-wal", "-shm", ".lock")


def start_of(file: Path) -> bytes:
    """Enough of it to tell its kind. Nothing, if it is not there."""
    if not file.is_file():
        return b""
    with file.open("rb") as opened:
        return opened.read(15)


@contextmanager
def replacing(out: File) -> Iterator[Path]:
    """Gives a draft of the same name, which does not exist yet. It takes the place of `out` if the block ends well."""
    target = Path(out).resolve()
    try:
        if not target.parent.is_dir() or target.is_dir():
            raise InputError(f"Cannot write {out}: name a file in a folder that exists.")
        if target.exists() and not target.is_file():
            raise InputError(f"{out} is not an ordinary file. Name one.")
        wholes = {Path(str(target).removesuffix(ending)) for ending in ("", *_PARTS_OF_A_STORE)}
        if any(start_of(each) == b"SQLite format 3" for each in wholes):
            raise InputError(f"{out} is a database, or part of one, and is not overwritten. Name a new file.")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".replay-") as folder:
            yield (draft := Path(folder, target.name))
            os.replace(draft, target)
    except OSError as error:
        raise StoreError(f"Could not write {out}: {error.strerror}.") from None
