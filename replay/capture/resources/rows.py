"""Counts the rows that differ between two SQLite files. The counts are shown, and never matched on."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from replay_store.records import Change


def changed(old: Path, new: Path) -> list[Change]:
    """Empty if only something else changed, such as an index. A table that SQLite cannot read without the
    program's own collations is left out."""
    changes = []
    with closing(sqlite3.connect(":memory:", uri=True)) as db, suppress(sqlite3.Error):
        before, after = _attach(db, "old", old), _attach(db, "new", new)
        for table in sorted(before | after):
            with suppress(sqlite3.Error):
                was = _count(db, "old", table) if table in before else 0
                now = _count(db, "new", table) if table in after else 0
                kept, altered = _compare(db, table) if was and now else (0, 0)
                if altered or not was == kept == now or (table in before) != (table in after):
                    changes.append(Change(table, now - kept, was - kept, altered, "row"))
    return changes


def _attach(db: sqlite3.Connection, schema: str, file: Path) -> set[str]:
    """Gives the names of its tables."""
    db.execute(f"ATTACH ? AS {schema}", [f"{file.as_uri()}?immutable=1"])
    db.execute(f"PRAGMA {schema}.mmap_size = {file.stat().st_size}")  # Or each scan would copy every page.
    names = db.execute(f"SELECT name FROM {schema}.sqlite_master WHERE type = 'table' AND rootpage")
    return {name for (name,) in names if not name.startswith("sqlite_")}


def _count(db: sqlite3.Connection, schema: str, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {schema}.{_quoted(table)} NOT INDEXED").fetchone()[0])


def _compare(db: sqlite3.Connection, table: str) -> tuple[int, int]:
    """How many rows are in both files, by their rowid or else their primary key, and how many of those differ."""
    name = _quoted(table)
    describe = "SELECT name, ifnull(dflt_value, 'NULL') FROM pragma_table_info(?, ?)"
    old, new = ({_quoted(n): v for n, v in db.execute(describe, [table, schema])} for schema in ("old", "new"))
    # By position, so that a renamed column is the same one. A column that was added held its default.
    before = [f"a.{column}" for column in old] + list(new.values())[len(old) :]
    was = dict(zip(new, before, strict=False))
    differs = " ".join(f"WHEN b.{column} COLLATE BINARY IS NOT ({value}) THEN 1" for column, value in was.items())
    # Only a table without rowids is also an index.
    key = [_quoted(row[2]) for row in db.execute(f"PRAGMA new.index_info({name})")] or ["_rowid_"]
    kept, altered = db.execute(
        f"SELECT count(*), count(CASE {differs} END) "
        f"FROM old.{name} AS a JOIN new.{name} AS b ON {' AND '.join(f'a.{each} = b.{each}' for each in key)}"
    ).fetchone()
    return kept, altered


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
