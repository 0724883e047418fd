"""Starts a Python that can import replay. A command may name another than the one that replay is installed in."""

import functools
import os
import subprocess
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

import replay_store
from replay.engine.provenance import OUR_FOLDER

_SERVE = "import sys; sys.path += sys.argv[3:]; from replay.workers.fork_server import serve; serve()"
_PROBE = "import sys; sys.path += sys.argv[1:]; from replay.workers.fork_server import warm_up; warm_up()"
_VERSION = "; import replay.workers.interpreters as found; print(found.fingerprint())"


def _homes() -> list[str]:
    """They come last on its path, so that its own packages win."""
    return list(
        dict.fromkeys(str(Path(each).parent) for each in (OUR_FOLDER, *replay_store.__path__, *msgspec.__path__))
    )


def server_command(interpreter: Sequence[str], control: int, shared: Path) -> list[str]:
    return [*(interpreter or [sys.executable]), "-P", "-c", _SERVE, str(control), str(shared), *_homes()]


def fingerprint() -> int:
    """Differs between releases of replay whose workers could not talk to each other."""
    protocol = ("workers/jobs.py", "workers/lines.py", "engine/plans.py")
    return zlib.crc32(b"".join(Path(OUR_FOLDER, file).read_bytes() for file in protocol))


@functools.cache
def for_capture(interpreter: tuple[str, ...]) -> tuple[str, ...] | None:
    """It itself, or nothing if it is this Python, or None if it cannot import this replay."""
    [path, *options] = interpreter
    beside = os.path.dirname(os.path.abspath(path)) == os.path.dirname(sys.executable)
    if beside and os.path.samefile(path, sys.executable):
        return interpreter if options else ()
    try:
        asked = [*interpreter, "-P", "-c", _PROBE + _VERSION, *_homes()]
        said = subprocess.run(asked, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return interpreter if said.split()[-1:] == [b"%d" % fingerprint()] else None
