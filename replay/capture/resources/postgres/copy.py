"""One run's hold on a database.

Its state is its definitions, its sequences, and each table's rows as COPY writes them, in order of key and in chunks.
"""

import itertools
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import psycopg

from replay.capture.resources.postgres import catalog, servers
from replay.capture.resources.postgres.catalog import Table
from replay.engine.world.resource import Copy
from replay.engine.world.states import Manifest, Scan, States
from replay_store.codec import secrets
from replay_store.errors import InputError
from replay_store.records import Change

if TYPE_CHECKING:
    from replay.capture.resources.postgres.resource import Postgres

MAX_BYTES = 2**28
"""Of its tables on the server. Each trial that reaches it loads them anew."""
_ROWS = 1000
"""In a chunk."""
_DEFINITIONS, _LAYOUT, _SEQUENCES = "definitions", "layout", "sequences"


class PostgresCopy(Copy):
    on_disk = is_shareable = True

    def __init__(self, database: "Postgres") -> None:
        super().__init__(database)
        self._dsn, self._scratch, self._wanted = database._dsn, database._scratch, database._tables
        self._connection: servers.Connection | None = None
        self._location: Path | None = None
        self._is_kept = False
        self._manifest: Manifest = {}
        self._tables: list[Table] = []
        self._versions: dict[str, object] = {}
        """Of the database, its definitions and each table, when `_manifest` was true."""

    @contextmanager
    def _connected(self, doing: str) -> Iterator[servers.Connection]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = servers.connect(self._dsn)
            yield self._connection
        except psycopg.Error as error:
            advice = ""
            if isinstance(error, psycopg.errors.InsufficientPrivilege) and self._location is not None:
                advice = " Copies need a role that may create databases and set session_replication_role: see scratch=."
            raise InputError(f"The resource {self.name} cannot be {doing}: {str(error).strip()}.{advice}") from None

    # Reading

    def scan(self) -> Scan | None:
        scan = Scan({}, {})
        with self._connected("read") as connection, connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            versions = self._look(connection)
            changed = {name for name, version in versions.items() if self._versions.get(name) != version}
            scan.manifest.update(self._manifest)
            if _DEFINITIONS in changed:
                scan.manifest.clear()
                layout = {"locale": catalog.locale(connection), "tables": {t.name: t.columns for t in self._tables}}
                scan.add(_DEFINITIONS, secrets.hide_in_file(catalog.definitions(connection, self._dsn)))
                scan.add(_LAYOUT, json.dumps(layout).encode())
            for table in (each for each in self._tables if not changed.isdisjoint((each.name, _DEFINITIONS))):
                self._read(connection, table, scan)
            scan.add(_SEQUENCES, json.dumps(catalog.sequences(connection, self._tables)).encode())
        self._versions, before, self._manifest = versions, self._manifest, scan.manifest
        return None if scan.manifest == before else scan

    def forget(self) -> None:
        self._manifest, self._versions = {}, {}

    def _look(self, connection: servers.Connection) -> dict[str, object]:
        """A row's `xmin` is the transaction that wrote it. While the server has committed none, no row is looked at."""
        [(snapshot,)] = connection.execute("SELECT pg_current_snapshot()::text")
        if snapshot == self._versions.get("snapshot"):
            return self._versions
        self._tables = catalog.tables(connection, self._wanted)
        if sum(table.size for table in self._tables) > MAX_BYTES:
            limit = f"{MAX_BYTES >> 20} MB"
            raise InputError(f"The resource {self.name} is over the limit of {limit}. Name fewer tables in tables=.")
        stamp = "SELECT count(*), sum(hashint8extended(xmin::text::bigint, 0)) FROM ONLY "
        versions: dict[str, object] = {t.name: connection.execute(stamp + t.name).fetchone() for t in self._tables}
        return versions | {"snapshot": snapshot, _DEFINITIONS: catalog.version_of_definitions(connection)}

    def _read(self, connection: servers.Connection, table: Table, scan: Scan) -> None:
        for name in _chunks(scan.manifest, table.name):
            del scan.manifest[name]
        order = f"ORDER BY {', '.join(table.columns[: table.keys])}" * bool(table.keys)
        statement = f"COPY (SELECT {', '.join(table.columns)} FROM ONLY {table.name} {order}) TO STDOUT"
        with connection.cursor().copy(statement) as copy:
            rows = map(bytes, copy)
            for at, chunk in enumerate(iter(lambda: b"".join(itertools.islice(rows, _ROWS)), b"")):
                scan.add(f"{table.name}/{at}", secrets.hide_in_file(chunk), str(table.keys))

    def has_unsaved_changes(self) -> bool:
        """In the real database, an open transaction may be anyone's."""
        if self._location is None:
            return False
        with self._connected("read") as connection:
            writing = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"
            return bool(connection.execute(f"{writing} AND backend_type = 'client backend'").rowcount)

    # Restoring

    def restore(self, state: str, states: States, location: Path, shared: Path) -> None:
        wanted = states.manifest(state)
        layout = json.loads(states.part(wanted.get(_LAYOUT, "")))
        if self._location is None:
            self._begin_copy(location, layout["locale"])
        with self._connected("restored") as connection:
            with connection.transaction():
                # So that no trigger fires, and no key is checked.
                connection.execute("SET LOCAL session_replication_role = replica")
                if rebuilt := wanted[_DEFINITIONS] != self._manifest.get(_DEFINITIONS):
                    self._define(connection, secrets.reveal_bytes(states.part(wanted[_DEFINITIONS])), layout["tables"])
                for table, columns in layout["tables"].items():
                    if rebuilt or _chunks(wanted, table) != _chunks(self._manifest, table):
                        _load(connection, table, columns, map(states.part, _chunks(wanted, table).values()))
                for name, (value, is_called) in json.loads(states.part(wanted[_SEQUENCES])).items():
                    connection.execute("SELECT setval(%s, %s, %s)", [name, value, is_called])
                views = (
                    "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm' AND NOT relispopulated ORDER BY oid"
                )
                for (view,) in connection.execute(views).fetchall():
                    connection.execute(f"REFRESH MATERIALIZED VIEW {view}")
            self._manifest, self._versions = wanted, self._look(connection)

    def _begin_copy(self, location: Path, locale: list[str]) -> None:
        self.close()
        self._dsn, self._manifest, self._versions = servers.dsn_of_copy(self._scratch, location), {}, {}
        self._location = location
        try:
            servers.create(self._scratch, location, *locale)
        except psycopg.Error as error:
            raise InputError(
                f"No private copy of {self.name} can be made: {str(error).strip()}. That takes a role that may create "
                "databases. scratch= names another server, or another role."
            ) from None

    def _define(self, connection: servers.Connection, definitions: bytes, kept: dict[str, list[str]]) -> None:
        if self._manifest:  # Not a new database: the program may hold connections to this one.
            connection.execute(f"DROP SCHEMA {', '.join(catalog.schemas(connection))} CASCADE; CREATE SCHEMA public")
        connection.execute(definitions)
        servers.settle(connection)
        # So that a query of one that was left out fails, and does not find it empty.
        for root in {table.root for table in catalog.tables(connection, None) if table.name not in kept}:
            connection.execute(f"DROP TABLE IF EXISTS {root} CASCADE")

    def changes(self, before: Manifest, after: Manifest, states: States) -> list[Change]:
        found = []
        for table in sorted({name.rpartition("/")[0] for name in before | after} - {""}):
            old, new = (set(_chunks(each, table).values()) for each in (before, after))
            gone, come = _rows(old - new, states), _rows(new - old, states)
            gone, come = gone - come, come - gone
            altered = len({key for key, _ in gone if key} & {key for key, _ in come})
            if gone or come:
                name = table.removeprefix("public.")
                found.append(Change(name, come.total() - altered, gone.total() - altered, altered, "row"))
        return found

    def leave(self, location: Path) -> None:
        self._is_kept = True
        servers.note_of(location).unlink()
        Path(f"{location}.txt").write_text(f"Database {servers.name_of_copy(location)}. Drop it when you are done.\n")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        if self._location is not None and not self._is_kept:
            servers.drop(servers.note_of(self._location))


def _chunks(manifest: Manifest, table: str) -> Manifest:
    names = itertools.takewhile(manifest.__contains__, (f"{table}/{at}" for at in itertools.count()))
    return {name: manifest[name] for name in names}


def _load(connection: servers.Connection, table: str, columns: list[str], chunks: Iterator[bytes]) -> None:
    """DELETE, since TRUNCATE would wait for any transaction in which the program has read the table."""
    connection.execute(f"DELETE FROM ONLY {table}")
    named = f"({', '.join(columns)})" * bool(columns)
    with connection.cursor().copy(f"COPY {table} {named} FROM STDIN") as copy:
        for chunk in chunks:
            copy.write(secrets.reveal_bytes(chunk))


def _rows(entries: set[str], states: States) -> Counter[tuple[tuple[bytes, ...], bytes]]:
    """Each with its key."""
    lines = ((int(entry.partition(":")[0]), line) for entry in entries for line in states.part(entry).splitlines())
    return Counter((tuple(line.split(b"\t")[:keys]), line) for keys, line in lines)
