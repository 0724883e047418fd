"""What Python does as it exits, for processes that leave by `os._exit`."""

import atexit
import gc
import io
import os
import sys
import traceback
from contextlib import suppress

_BUFFERED = (io.TextIOWrapper, io.BufferedWriter)


def flush_files() -> None:
    """As Python does when it exits, for those that a program never closed."""
    files = [each for each in gc.get_objects() if issubclass(type(each), _BUFFERED)]
    for stream in (*files, sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):
            stream.flush()  # type: ignore[union-attr]


def wind_up() -> None:
    """Exit handlers may write, so they go first."""
    atexit._run_exitfuncs()
    flush_files()


def status_of(exit_: SystemExit) -> int:
    """A message in its place is printed."""
    if exit_.code is None or isinstance(exit_.code, int):
        return exit_.code or 0
    print(exit_.code, file=sys.stderr)
    return 1


def end_if_forked(parent: int, error: BaseException | None) -> None:
    """A process that the program forked has come to the program's end. The run is its parent's to end."""
    if os.getpid() == parent:
        return
    if error is not None and not isinstance(error, SystemExit):
        traceback.print_exception(error)
    status = status_of(error) if isinstance(error, SystemExit) else int(error is not None)
    wind_up()
    os._exit(status)
