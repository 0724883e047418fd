"""The processes that a run starts end with it."""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_SET_CHILD_SUBREAPER = 36
_GRACE = 1.0
"""Seconds between asking them to end and killing them."""


def wind_up_pools(grace: float) -> None:
    """In a worker. Python shuts process pools down before its exit handlers, one of which waits for their processes."""
    deadline = time.monotonic() + grace
    if pools := sys.modules.get("concurrent.futures.process"):
        closing = threading.Thread(target=pools._python_exit, daemon=True)
        closing.start()
        closing.join(grace)
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            if not child.daemon:
                child.join(max(0, deadline - time.monotonic()))
                child.kill()


def adopt_orphans() -> None:
    """In a monitor. On Linux it then becomes the parent even of a daemon, which leaves its worker's group."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def wait_for(worker: int) -> int:
    """Gives its exit code, once all that it left running has ended too."""
    while (ended := os.wait())[0] != worker:
        pass
    deadline, asked = time.monotonic() + _GRACE, set[int]()
    while left := _left_by(worker):
        late = time.monotonic() > deadline
        for each in left if late else left - asked:
            with suppress(OSError):
                os.kill(each, signal.SIGKILL if late else signal.SIGTERM)
        if time.monotonic() > deadline + _GRACE:
            break  # They are another user's, or cannot be woken.
        asked |= left
        time.sleep(0.005)
    return os.waitstatus_to_exitcode(ended[1])


def _left_by(worker: int) -> set[int]:
    """As `os.kill` names them: its process group, and the orphans."""
    left = set[int]()
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        left.update(filter(_is_child, map(int, filter(str.isdecimal, os.listdir("/proc")))))
    with suppress(OSError):
        os.killpg(worker, 0)
        left.add(-worker)
    return left


def _is_child(process: int) -> bool:
    try:
        return int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid()
    except (OSError, IndexError):
        return False
