"""What a program needs of its machine. Each question here is asked in a process that has imported the program.

A run that lacks something on a worker would fail, and its failure would be counted against an agent. So what can
be compared is compared before the first run, and what shows only as an error is recognised in `lacking`.
"""

import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

import msgspec
from msgspec import Struct

from replay.engine.definitions import defined, source_digest
from replay.engine.provenance import is_installed
from replay.engine.systems import System
from replay.engine.world.resource import OnDisk, current_world
from replay.engine.world.states import States
from replay.workers.dask import files
from replay_store.codec import secrets
from replay_store.store import Store

TIMEOUT = 600.0
"""Seconds for importing the program, and again for the answer."""

_OF_THE_MACHINE = re.compile(
    r"(REPLAY|DASK|PYTEST|XDG|LC)_.*|PYTHON.*|HOME|PATH|USER|LOGNAME|PWD|SHELL|TERM|TMPDIR|LANG"
)
_NO_FILE = re.compile(r"No such file or directory: '([^']+)'")
_NO_MODULE = re.compile(r"No module named '(\w+)'")


class SurveyScope(Struct, frozen=True):
    project: str
    folder: str
    """For `project` and `states.db`, the answer."""
    recorded: frozenset[str]
    """Resources whose state the parent run has."""
    environment: frozenset[str]
    """The variables that were set before the program was imported."""


class Identity(Struct, frozen=True):
    code: str
    variables: dict[str, str]
    """For each that is set, the digest of its value. A secret's is empty."""


class Project(Struct, frozen=True):
    packed: files.Packed
    search_path: tuple[str, ...]
    identity: Identity
    today: dict[str, str]
    """The state of each resource on disk, in `states.db`."""


def version() -> str:
    try:
        return metadata.version("replay-swap")
    except metadata.PackageNotFoundError:
        return "unknown"


def survey(system: System, question: bytes) -> bytes:
    """On the command's machine."""
    asked, world = msgspec.msgpack.decode(question, type=SurveyScope), current_world()
    assert world is not None
    project, modules = Path(asked.project), _own_modules()
    tops = dict.fromkeys(_top_of(name, file) for name, file in modules.items())
    outside = [top for top in tops if not top.is_relative_to(project)]
    on_disk = {held: each for held in world.all() if isinstance(each := held.copy.resource, OnDisk)}

    today = {}
    with Store(Path(asked.folder, "states.db"), "create") as store:
        for held, resource in on_disk.items():
            # A new hold, since importing the program may have changed the private copy, and will again.
            if held.key not in asked.recorded and (scan := resource._copy(world).scan()) is not None:
                today[held.key] = States(store, lambda write: write() is None).keep(scan, {})

    roots = [*(entry for entry in sys.path if Path(entry).is_relative_to(project)), *(str(t.parent) for t in tops)]
    found = Project(
        files.pack(project, outside, {resource._real for resource in on_disk.values()}),
        tuple(dict.fromkeys(root for root in roots if not is_installed(root))),
        _identity(system, _variables(modules.values(), asked.environment)),
        today,
    )
    Path(asked.folder, "project").write_bytes(msgspec.msgpack.encode(found))
    return b""


def identify(system: System, question: bytes) -> bytes:
    """On a worker, which is told only the names of the variables."""
    return msgspec.msgpack.encode(_identity(system, msgspec.msgpack.decode(question)))


def _identity(system: System, names: Iterable[str]) -> Identity:
    code = [source_digest(system.function), system.check and source_digest(system.check)]
    code += sorted({each.code[1] for each in list(defined) if each.kind != "value" and each.view is None})
    values = {name: os.environ[name] for name in names if name in os.environ}
    hidden = secrets.current()
    return Identity(_digest(code), {n: _digest(v) if hidden.hide(v) == v else "" for n, v in values.items()})


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _own_modules() -> dict[str, Path]:
    found = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {
        name: Path(os.path.abspath(file))
        for name, file in found.items()
        if isinstance(file, str) and os.path.isfile(file) and not is_installed(file)
        if name.partition(".")[0] not in ("replay", "replay_store")
    }


def _top_of(name: str, file: Path) -> Path:
    """The file or folder of a module's outermost package."""
    depth = name.count(".") + (file.stem == "__init__")
    top = [file, *file.parents][min(depth, len(file.parents))]
    return top if top.name == name.partition(".")[0] else file  # A module's name need not follow its path.


def _variables(sources: Iterable[Path], before: frozenset[str]) -> list[str]:
    """Those that the code names, that importing it set, or that bear the name of a library which it uses."""
    quoted = {name for file in sources for name in re.findall(rb"""["'](\w+)["']""", file.read_bytes())}
    libraries = sys.modules.keys() - sys.stdlib_module_names
    return [
        name
        for name in os.environ
        if os.fsencode(name) in quoted or name not in before or name.partition("_")[0].lower() in libraries
        if name.isupper() and not _OF_THE_MACHINE.fullmatch(name)
    ]


def lacking(errors: Iterable[str], directory: str, home: str) -> str | None:
    """A file or module that a run missed on a worker, where `home` mirrored this machine, and that is here."""
    for error in errors:
        if file := _NO_FILE.search(error):
            path = os.path.join(directory, file[1].removeprefix(home))
            if os.path.exists(path):
                return f"the file {path}"
        if (module := _NO_MODULE.search(error)) and (module[1] in sys.modules or importlib.util.find_spec(module[1])):
            return f"the module {module[1]}"
    return None
