"""Whether the process that began a run still lives: what tells `running` from `interrupted`."""

import os
import zlib
from pathlib import Path


def identify(pid: int) -> str | None:
    """A name for a living process, which a later one with the same id does not share. None if it is dead."""
    try:
        os.kill(pid, 0)
    except PermissionError:
        pass
    except (ProcessLookupError, OverflowError):
        return None
    born = ""
    if Path("/proc/self").exists():
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            return None
        if fields[0] == b"Z":
            return None
        born = fields[19].decode()
    return f"{pid}:{zlib.crc32(f'{os.uname().nodename} {born}'.encode()):08x}"


def number_of(process: str | None) -> str:
    return (process or "").partition(":")[0]


def is_alive(process: str | None) -> bool:
    pid = number_of(process)
    return pid.isdecimal() and identify(int(pid)) == process
