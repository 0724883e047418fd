"""Holds the pieces of traces on disk until all have been read, since a trace's spans may lie anywhere."""

import json
import marshal
import sqlite3
from collections.abc import Iterable, Iterator

from replay.traces.imports.spans import Location, Piece


class Spool:
    """Files are known by their position in the command."""

    def __init__(self) -> None:
        # With no name, SQLite makes a private file that goes when it is closed. Nothing else is unmarshalled.
        self._db = sqlite3.connect("")
        self._db.executescript("""
            CREATE TABLE pieces (file INTEGER, format TEXT, trace TEXT, piece BLOB);
            CREATE INDEX by_trace ON pieces (format, trace, file);
            CREATE INDEX by_file ON pieces (file, format, trace);
            CREATE TABLE absorbed (trace TEXT, file INTEGER, PRIMARY KEY (trace, file));
        """)

    def close(self) -> None:
        self._db.close()

    def add(self, file: int, format: str, pieces: Iterable[Piece]) -> None:
        """All of a file's pieces, or none."""
        with self._db:
            for piece in pieces:
                packed = marshal.dumps((*piece.place, piece.body))
                self._db.execute("INSERT INTO pieces VALUES (?, ?, ?, ?)", (file, format, piece.trace, packed))
                for part in piece.absorbs:
                    self._db.execute("INSERT OR IGNORE INTO absorbed VALUES (?, ?)", (part, file))

    def groups(self) -> list[list[int]]:
        """The files, with those that share a trace together."""
        group = {file: [file] for (file,) in self._db.execute("SELECT DISTINCT file FROM pieces")}
        shared = "SELECT DISTINCT json_group_array(DISTINCT file) FROM pieces GROUP BY format, trace"
        for (files,) in self._db.execute(shared).fetchall():
            joined = sorted({member for file in json.loads(files) for member in group[file]})
            group |= dict.fromkeys(joined, joined)
        return sorted({members[0]: members for members in group.values()}.values())

    def traces(self, files: list[int]) -> Iterator[tuple[str, list[Piece]]]:
        """Each trace of a group, with its format, in the order they were first met."""
        query = """SELECT format, trace FROM pieces WHERE file IN (SELECT value FROM json_each(?))
            AND trace NOT IN (SELECT trace FROM absorbed) GROUP BY format, trace ORDER BY min(rowid)"""
        for format, trace in self._db.execute(query, [json.dumps(files)]):
            rows = self._db.execute(
                "SELECT piece FROM pieces WHERE format = ? AND trace = ? ORDER BY rowid", (format, trace)
            )
            unpacked = (marshal.loads(packed) for (packed,) in rows)
            yield format, [Piece(trace, Location(file, within), body) for file, within, body in unpacked]

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM (SELECT DISTINCT format, trace FROM pieces)").fetchone()[0])

    def drop(self, file: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM pieces WHERE file = ?", [file])
            self._db.execute("DELETE FROM absorbed WHERE file = ?", [file])
