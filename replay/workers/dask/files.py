"""The user's files that travel to the workers, and those that stay."""

import fnmatch
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from replay.inputs.text import read_text
from replay_store.codec import secrets
from replay_store.database import APPLICATION_ID
from replay_store.errors import InputError

IGNORE_FILE = ".replayignore"
MAX_BYTES = 256 * 2**20
MAX_FILES = 20_000

_CLUTTER = (".*", "__pycache__", "node_modules", "*.pyc", "*-shm", "*.db.lock")
_KEYS = (".env", ".env.*", "*.env", "*.pem", "*.key", "*.p12", "*.pfx", "id_rsa*", "id_ecdsa*", "id_ed25519*")
_KEYS_UNLESS_CODE = ("secret", "secrets", "secrets.*", "*_secret*.json", "*credentials*", "*service?account*.json")


class ProjectFile(Struct, frozen=True):
    path: str
    """Absolute, on the command's machine."""
    data: bytes | None
    """None for a folder."""
    executable: bool = False


class Packed(Struct, frozen=True):
    files: list[ProjectFile]
    withheld: list[str]
    """Files that stay because they hold, or look as if they hold, a secret."""


def pack(project: Path, others: Iterable[Path], skip: Collection[Path]) -> Packed:
    """The project's folder, and the modules and packages outside it."""
    ignore = project / IGNORE_FILE
    lines = [line.strip() for line in read_text(ignore).splitlines()] if ignore.is_file() else []
    ignored = [line.strip("/") for line in lines if line and not line.startswith("#")]
    packed, size, hidden = Packed([], []), 0, secrets.current()
    for path in (each for top in [project, *others] for each in _walk(top, top, ignored, set())):
        if _looks_secret(path.name):
            packed.withheld.append(os.path.relpath(path, project))
        elif path.is_dir():
            packed.files.append(ProjectFile(str(path), None))
        elif path.is_file() and _is_wanted(Path(str(path).removesuffix("-wal")), skip):
            size += path.stat().st_size
            if size > MAX_BYTES or len(packed.files) > MAX_FILES:
                raise InputError(
                    f"{project} is too large to send to the workers: at {path.name} it passes the limit of "
                    f"{MAX_BYTES >> 20} MB or {MAX_FILES:,} files. List what the runs do not need in {IGNORE_FILE}."
                )
            data = path.read_bytes()
            if hidden.hide_bytes(data) == data:
                packed.files.append(ProjectFile(str(path), data, os.access(path, os.X_OK)))
            else:
                packed.withheld.append(os.path.relpath(path, project))
    return packed


def _walk(path: Path, top: Path, ignored: list[str], around: set[Path]) -> Iterator[Path]:
    """Links are followed, since what they lead to is not on the workers."""
    yield path
    if not path.is_dir() or _looks_secret(path.name) or path.resolve() in around or not os.access(path, os.R_OK):
        return
    for child in sorted(path.iterdir()):
        if _fits(child.name, ignored) or _fits(str(child.relative_to(top)), ignored):
            continue
        is_environment = any(os.path.exists(child / mark) for mark in ("pyvenv.cfg", "conda-meta"))
        if not is_environment and (_looks_secret(child.name) or not _fits(child.name, _CLUTTER)):
            yield from _walk(child, top, ignored, around | {path.resolve()})


def _fits(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def _looks_secret(name: str) -> bool:
    return _fits(name.lower(), _KEYS) or (_fits(name.lower(), _KEYS_UNLESS_CODE) and not name.endswith(".py"))


def _is_wanted(path: Path, skip: Collection[Path]) -> bool:
    """A store is not: a job gets only the runs that it needs."""
    if path.resolve() in skip or not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(72)
    return not start.startswith(b"SQLite format 3") or int.from_bytes(start[68:]) != APPLICATION_ID


def mirrored(home: Path, path: str) -> str:
    """Where a worker has a file of the command's machine. Relative paths between files still hold."""
    return f"{home}{path}"


def unpack(files: Iterable[ProjectFile], home: Path) -> None:
    for file in files:
        path = Path(mirrored(home, file.path))
        (path if file.data is None else path.parent).mkdir(parents=True, exist_ok=True)
        if file.data is not None:
            path.write_bytes(file.data)
            path.chmod(0o700 if file.executable else 0o600)
