"""The processes that a run starts end with it."""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

from replay.workers.jobs import Exited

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


class Family:
    """A monitor's workers, one at a time, with all that they start."""

    def __init__(self) -> None:
        if sys.platform == "linux":  # It then becomes the parent even of a daemon, which leaves its worker's group.
            ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
        self._deaths, self._bell = os.pipe()
        os.set_blocking(self._bell, False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        self._blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGCHLD])

    def fork(self) -> int:
        """A worker, in a process group of its own."""
        if (worker := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, self._blocked)
            os.close(self._deaths)
            os.close(self._bell)
        with suppress(OSError):
            os.setpgid(worker, worker)  # In both, since either may come first.
        return worker

    def wait_for(self, worker: int, kill_on: int) -> Exited:
        """Until it and all that it left running have ended. It is killed if `kill_on` can be read."""
        watched = [self._deaths, kill_on]
        while (ended := os.waitpid(-1, os.WNOHANG))[0] != worker:
            for ready in () if ended[0] else wait(watched):
                if ready == self._deaths:
                    os.read(self._deaths, 4096)
                else:
                    watched.remove(kill_on)
                    with suppress(OSError):
                        os.killpg(worker, signal.SIGKILL)
        return Exited(os.waitstatus_to_exitcode(ended[1]), left_running=not _end_what_is_left_by(worker))


def _end_what_is_left_by(worker: int) -> bool:
    deadline, asked = time.monotonic() + _GRACE, set[int]()
    while left := _left_by(worker):
        late = time.monotonic() > deadline
        for each in left if late else left - asked:
            with suppress(OSError):
                os.kill(each, signal.SIGKILL if late else signal.SIGTERM)
        if time.monotonic() > deadline + _GRACE:
            return False  # They are another user's, or cannot be woken.
        asked |= left
        time.sleep(0.005)
    return True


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
