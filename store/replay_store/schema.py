"""The tables, triggers and views, as migrations. A released migration is never edited: add one.

Imported only when a store is created or upgraded, since sqlite-utils is slow to import.
"""

import sqlite3

from sqlite_utils import Database, Migrations

migrations = Migrations("replay")

# A Ref column has no declared type, so that text stays text and a row number stays a number. A step's
# id is run * 2^32 + step: one b-tree then serves as table and index, and a commit writes one page.
_TABLES = {
    "runs": """id INTEGER PRIMARY KEY, system TEXT NOT NULL, task, input, expected, family TEXT,
        repeat INTEGER, purpose TEXT NOT NULL, parent INTEGER, experiment INTEGER, slot TEXT, process TEXT,
        started_at REAL NOT NULL, setup TEXT NOT NULL""",
    "run_ends": """run INTEGER PRIMARY KEY, status TEXT NOT NULL, passed INTEGER, output, error TEXT,
        ended_at REAL NOT NULL, details TEXT NOT NULL""",
    "step_starts": """id INTEGER PRIMARY KEY, run INTEGER NOT NULL, step INTEGER NOT NULL, event INTEGER,
        parent INTEGER, kind TEXT NOT NULL, name TEXT NOT NULL, agent TEXT, digest TEXT, input,
        began_as TEXT NOT NULL, started_at REAL NOT NULL, opening TEXT NOT NULL""",
    "step_ends": """id INTEGER PRIMARY KEY, run INTEGER NOT NULL, step INTEGER NOT NULL, event INTEGER,
        origin TEXT NOT NULL, ending TEXT NOT NULL, output, error TEXT, exception, model TEXT,
        input_tokens INTEGER, output_tokens INTEGER, ended_at REAL NOT NULL, closing TEXT NOT NULL""",
    "contents": """id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, size INTEGER NOT NULL, base INTEGER,
        head INTEGER NOT NULL, tail INTEGER NOT NULL, patch BLOB NOT NULL""",
    "labels": """id INTEGER PRIMARY KEY, run INTEGER NOT NULL, kind TEXT NOT NULL, step INTEGER, agent TEXT,
        mode TEXT, note TEXT, substitute, author TEXT NOT NULL, source TEXT NOT NULL,
        created_at REAL NOT NULL, details TEXT NOT NULL""",
    "grades": """id INTEGER PRIMARY KEY, run INTEGER NOT NULL, passed INTEGER, author TEXT NOT NULL,
        created_at REAL NOT NULL""",
    "experiments": """id INTEGER PRIMARY KEY, kind TEXT NOT NULL, digest TEXT NOT NULL, plan,
        started_at REAL NOT NULL""",
    "experiment_ends": "id INTEGER PRIMARY KEY, experiment INTEGER NOT NULL, result, ended_at REAL NOT NULL",
    "notes": """id INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT, run INTEGER, step INTEGER, body,
        created_at REAL NOT NULL""",
}

_INDEXES = [
    ("runs", ["purpose"]),
    ("runs", ["experiment"]),
    ("runs", ["parent"]),
    ("experiment_ends", ["experiment"]),
    ("labels", ["run"]),
    ("grades", ["run"]),
    ("notes", ["kind", "key"]),
    ("notes", ["run", "kind"]),
]


def _readable(column: str) -> str:
    return f"""CASE typeof({column}) WHEN 'integer'
        THEN (SELECT '(' || size || ' bytes: use replay show)' FROM contents WHERE id = {column})
        ELSE {column} END"""


_VIEWS = {
    "run_list": f"""
        SELECT r.id, r.task, r.purpose, r.parent, coalesce(e.status, 'unfinished') AS status,
            coalesce((SELECT passed FROM grades WHERE run = r.id ORDER BY id DESC LIMIT 1), e.passed)
                AS passed,
            {_readable("r.input")} AS input, {_readable("e.output")} AS output, e.error, r.system,
            datetime(r.started_at, 'unixepoch') AS started, e.ended_at - r.started_at AS seconds
        FROM runs r LEFT JOIN run_ends e ON e.run = r.id""",
    "steps": f"""
        SELECT s.run, s.step, s.parent, s.kind, s.name, s.agent, coalesce(e.origin, s.began_as) AS origin,
            {_readable("s.input")} AS input, {_readable("e.output")} AS output, e.error, e.model,
            e.input_tokens, e.output_tokens, e.ended_at - s.started_at AS seconds
        FROM step_starts s LEFT JOIN step_ends e ON e.id = s.id""",
    "messages": f"""
        SELECT s.run, s.step, s.event, 'brief' AS kind, coalesce(p.agent, 'system') AS sender,
            s.name AS receiver, {_readable("s.input")} AS content
        FROM step_starts s LEFT JOIN step_starts p ON p.id = (s.run << 32) + s.parent
        WHERE s.kind = 'agent'
        UNION ALL
        SELECT s.run, s.step, e.event, 'reply', s.name, coalesce(p.agent, 'system'),
            coalesce({_readable("e.output")}, e.error)
        FROM step_starts s JOIN step_ends e ON e.id = s.id
            LEFT JOIN step_starts p ON p.id = (s.run << 32) + s.parent
        WHERE s.kind = 'agent'""",
}


def _create_append_only(db: Database, table: str, columns: str) -> None:
    key = columns.split()[0]
    taken = f"{key} = NEW.{key}" + (" OR digest = NEW.digest" if table == "contents" else "")
    refuse = "BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
    db.execute(f"CREATE TABLE {table} ({columns})")
    db.execute(f"CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} {refuse}")
    db.execute(f"CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} {refuse}")
    # INSERT OR REPLACE deletes a row without firing the delete trigger.
    db.execute(
        f"CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table} "
        f"WHEN EXISTS (SELECT 1 FROM {table} WHERE {taken}) {refuse}"
    )


@migrations()
def format_1(db: Database) -> None:
    for table, columns in _TABLES.items():
        _create_append_only(db, table, columns)
    for table, indexed in _INDEXES:
        db.table(table).create_index(indexed)
    for view, query in _VIEWS.items():
        db.create_view(view, query)
    db.execute("PRAGMA user_version = 1")


@migrations()
def format_2(db: Database) -> None:
    """A conversation ends anew with each turn."""
    db.execute("DROP TRIGGER run_ends_no_update")
    db.execute(
        """CREATE TRIGGER run_ends_no_update BEFORE UPDATE ON run_ends
        WHEN NEW.run != OLD.run
            OR NOT EXISTS (SELECT 1 FROM runs WHERE id = OLD.run AND setup LIKE '%"open_ended":true%')
        BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"""
    )
    db.execute("PRAGMA user_version = 2")


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a store, or an empty database, to the current format. Each migration is one transaction."""
    migrations.apply(Database(connection, execute_plugins=False))
