"""A folder of files, as a resource."""

import fnmatch
import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from replay.engine.provenance import now
from replay.engine.world.resource import Copy, OnDisk
from replay.engine.world.states import MAX_BYTES, Manifest, Scan, States
from replay.engine.world.world import World
from replay_store.codec import secrets
from replay_store.errors import InputError

MAX_FILES = 200_000

_FOLDER = "folder:"
_LINK = "link"
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")

Stamp = tuple[int, int, int, int]


class Directory(OnDisk):
    """Files with their permissions, folders, and symbolic links that stay inside. Not times or owners.

    `ignore` has patterns for names or relative paths that are left out, as Python's caches always are.
    """

    __stored_as__ = "replay.world.directories:Directory"

    def __init__(self, path: str | os.PathLike[str], *, name: str | None = None, ignore: Iterable[str] = ()) -> None:
        super().__init__(path, name=name)
        patterns = [*_CACHES, *([ignore] if isinstance(ignore, str) else ignore)]
        self._ignores = re.compile("|".join(fnmatch.translate(pattern.rstrip("/")) for pattern in patterns)).match

    def _copy(self, world: World) -> Copy:
        return _DirectoryCopy(self, world)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _DirectoryCopy(Copy):
    on_disk = True

    def __init__(self, directory: Directory, world: World) -> None:
        super().__init__(directory)
        self._ignores = directory._ignores
        self._root = self._real = directory._real
        self._store_files = world.store_files
        self._manifest: Manifest = {}
        self._stamps: dict[str, tuple[Stamp, float]] = {}
        """For each file, its stamp when its entry was last known to be right, and when that was."""
        self._ignored: list[str] = []

    def covers(self, real: Path) -> bool:
        if not real.is_relative_to(self._real):
            return False
        inside = real.relative_to(self._real)
        return not any(self._ignores(each.name) or self._ignores(str(each)) for each in [inside, *inside.parents[:-1]])

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        self._ignored, pending = [], [""]
        while pending:
            prefix = pending.pop()
            with os.scandir(f"{self._root}/{prefix}") as entries:
                for entry in entries:
                    name = prefix + entry.name
                    if self._ignores(entry.name) or self._ignores(name) or entry.path in self._store_files:
                        self._ignored.append(name)
                        continue
                    yield name, entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{name}/")

    def scan(self) -> Scan | None:
        if not self._root.is_dir():
            raise InputError(
                f"The resource {self.name} is not a folder: there is none at {self._root}. Create it, or "
                "correct the path."
            )
        scan, began = Scan({}, {}), now()
        try:
            for name, status in self._within_limits():
                if stat.S_ISDIR(status.st_mode):
                    scan.manifest[name] = _FOLDER
                elif stat.S_ISLNK(status.st_mode):
                    scan.add(name, os.fsencode(self._target(name)), _LINK)
                elif self._is_unchanged(name, status):
                    scan.manifest[name] = self._manifest[name]
                elif stat.S_ISREG(status.st_mode):
                    with open(f"{self._root}/{name}", "rb") as file:
                        data = file.read()
                    self._refuse_outside_repository(name, data)
                    scan.add(name, secrets.hide_in_file(data), f"{status.st_mode & 0o777:o}")
                    self._stamps[name] = _stamp(status), began
        except OSError as error:
            raise InputError(
                f"The resource {self.name} cannot be read: {error}. Leave that out with ignore=."
            ) from None
        unchanged, self._manifest = bool(self._manifest) and scan.manifest == self._manifest, scan.manifest
        return None if unchanged else scan

    def _refuse_outside_repository(self, name: str, data: bytes) -> None:
        """A git worktree's `.git` is a file that works as a link."""
        if os.path.basename(name) == ".git" and data.startswith(b"gitdir:"):
            target = os.fsdecode(data.removeprefix(b"gitdir:").strip())
            if os.path.isabs(target) or not (self._root / name).parent.joinpath(target).resolve().is_relative_to(
                self._root
            ):
                raise InputError(
                    f"In the resource {self.name}, {name} leads to the repository at {target}, so a commit in a "
                    "replay would change the real one. Use a full clone, or leave it out with ignore=['.git']."
                )

    def _within_limits(self) -> list[tuple[str, os.stat_result]]:
        found, size = [], 0
        for entry in self._walk():
            found.append(entry)
            size += entry[1].st_size
            if size > MAX_BYTES or len(found) > MAX_FILES:
                raise InputError(
                    f"The resource {self.name} is over the limit of {MAX_BYTES >> 30} GB or {MAX_FILES:,} files. "
                    "Name a smaller folder, or leave parts out with ignore=."
                )
        return found

    def _is_unchanged(self, name: str, status: os.stat_result) -> bool:
        """A file changed within a tick of the file system's clock can change again and keep its stamp."""
        stamp, when = self._stamps.get(name, (None, 0.0))
        tick = 2.0 if status.st_ctime_ns % 10**9 == 0 else 0.05
        return stamp == _stamp(status) and status.st_ctime < when - tick and name in self._manifest

    def _target(self, name: str) -> str:
        """A link's target, made relative, so that in a copy it leads into the copy."""
        link = self._root / name
        resolved = Path(os.path.realpath(link))
        if not resolved.is_relative_to(self._root):
            raise InputError(
                f"In the resource {self.name}, the link {name} leads outside, to {resolved}, so a replay could "
                f"write there. Remove it, or leave it out with ignore=[{name!r}]."
            )
        target = os.readlink(link)
        leaves = (
            os.path.isabs(target) or os.path.normpath(os.path.join(os.path.dirname(name), target)).split("/")[0] == ".."
        )
        return os.path.relpath(resolved, link.parent) if leaves else target

    def restore(self, state: str, states: States, location: Path, shared: Path) -> None:
        wanted = states.manifest(state)
        self._refuse_escapes(wanted)
        if self._root != location:
            location.mkdir()
            self._root, self._manifest, self._stamps, self._ignored = location, {}, {}, []
        stale = [name for name, entry in self._manifest.items() if wanted.get(name) != entry]
        for name in sorted(stale + self._ignored, reverse=True):  # A cache could outlive its source.
            _remove(f"{location}/{name}")
        missing = sorted(name for name, entry in wanted.items() if self._manifest.get(name) != entry)
        stamps = {name: self._create(name, wanted[name], states) for name in missing}
        finished = now()
        self._stamps |= {name: (stamp, finished) for name, stamp in stamps.items() if stamp}
        self._manifest, self._ignored = wanted, []
        for name in [name for name, entry in wanted.items() if entry.startswith(_LINK)]:
            if not Path(os.path.realpath(location / name)).is_relative_to(location):
                os.unlink(location / name)
                raise self._escape(name)

    def _create(self, name: str, entry: str, states: States) -> Stamp | None:
        path, facts = f"{self._root}/{name}", entry.partition(":")[0]
        if entry == _FOLDER:
            os.mkdir(path)
        elif facts == _LINK:
            os.symlink(os.fsdecode(states.part(entry)), path)
        else:
            with open(path, "xb") as file:  # "x" never follows a link.
                file.write(secrets.reveal_bytes(states.part(entry)))
                file.flush()
                os.fchmod(file.fileno(), int(facts, 8) & 0o777)
                return _stamp(os.fstat(file.fileno()))
        return None

    def _refuse_escapes(self, manifest: Manifest) -> None:
        """A store may come from anyone. Each entry must lie in a folder that the state itself makes."""
        for name, entry in manifest.items():
            parent, slash, last = name.rpartition("/")
            well_formed = entry == _FOLDER or re.match(rf"({_LINK}|[0-7]{{1,4}}):", entry)
            if (
                last in ("", ".", "..")
                or "\0" in name
                or (slash and manifest.get(parent) != _FOLDER)
                or not well_formed
            ):
                raise self._escape(name)

    def _escape(self, name: str) -> InputError:
        return InputError(
            f"The stored state of {self.name} has the path {name!r}, which leads outside its folder. It was not "
            "restored. Do not trust this store."
        )


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)
