"""What an application pays to record a request that only reads a database, which has not changed.

python -m benchmarks.live_reads
"""

import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import replay
from benchmarks.timing import Targets, medians, seconds


def serve(file, at_once):
    """Prints the median seconds of a request, and the most memory that the process had."""
    database, together = replay.Sqlite(file), threading.Barrier(at_once)

    @replay.tool(effect="read", uses=database)
    def look_up(row):
        with closing(sqlite3.connect(database.path)) as connection:
            return connection.execute("SELECT length(text) FROM notes WHERE id = ?", [row]).fetchone()

    @replay.system
    def request(row):
        together.wait()
        return look_up(row)

    with replay.recording(f"{file}.store") as recording, ThreadPoolExecutor(at_once) as pool:
        taken = list(pool.map(lambda row: seconds(lambda: request(row)), range(1, 161)))
    assert len(recording.runs) == len(taken)
    print(statistics.median(taken), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def make(file, megabytes):
    with closing(sqlite3.connect(file)) as connection, connection:
        connection.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT)")
        connection.executemany("INSERT INTO notes VALUES (NULL, hex(randomblob(490)))", [()] * (megabytes * 1000))
    return file


def served(file, at_once=1):
    command = [sys.executable, "-m", __spec__.name, file, str(at_once)]
    return [float(each) for each in subprocess.run(command, check=True, capture_output=True).stdout.split()]


def main():
    targets = Targets()
    with tempfile.TemporaryDirectory() as folder:
        small, large = make(Path(folder, "small"), 5), make(Path(folder, "large"), 50)
        quick, slow = medians([lambda: served(small)[0], lambda: served(large)[0]], 3)
        one, many = served(large)[1], served(large, 16)[1]
    targets.at_most("A request on 50 MB, in its time on 5 MB", slow / quick, 2, f"{slow * 1000:.1f} ms")
    targets.at_most("The memory of 16 at once, in that of one", many / one, 1.5, f"{many:.0f} MB")
    return targets.status()


if __name__ == "__main__":
    sys.exit(serve(sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else main())
