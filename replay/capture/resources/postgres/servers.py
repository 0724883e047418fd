"""Connections, and the databases that are private copies."""

import getpass
import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from replay.engine.context import current
from replay.engine.world.resource import PRIVATE_PATHS
from replay_store.errors import InputError

Connection = psycopg.Connection[tuple[Any, ...]]

_OURS = "replay resource"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SETTINGS = (
    "SET search_path = ''; SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'; "
    "SET extra_float_digits = 3; SET bytea_output = 'hex'; SET row_security = off; SET lock_timeout = '5s'"
)
"""So that equal rows give equal text, and none is hidden."""
_guarded: dict[str, str] = {}


def address_of(dsn: str) -> str:
    """The same for two ways to reach one database, and free of secrets."""
    try:
        return _address(conninfo_to_dict(dsn))
    except (psycopg.Error, TypeError, AttributeError):  # Its message would quote the password.
        raise InputError("That is no PostgreSQL address. Give one such as postgresql://user@host/database.") from None


def _address(given: dict[str, Any]) -> str:
    def setting(name: str, variable: str, default: str) -> str:
        return str(given.get(name) or os.environ.get(variable) or default)

    host, user = setting("host", "PGHOST", "localhost"), setting("user", "PGUSER", getpass.getuser())
    port, database = setting("port", "PGPORT", "5432"), setting("dbname", "PGDATABASE", user)
    return f"postgres at {'localhost' if host in _LOOPBACK else host}:{port}/{database}"


def connect(dsn: str) -> Connection:
    connection = psycopg.connect(
        dsn, autocommit=True, application_name=_OURS, client_encoding="utf8", connect_timeout=10
    )
    settle(connection)
    return connection


def settle(connection: Connection) -> None:
    connection.execute(_SETTINGS)


# Private copies


def name_of_copy(location: Path) -> str:
    return f"replay_copy_{hashlib.sha256(os.fsencode(location)).hexdigest()[:24]}"


def dsn_of_copy(server: str, location: Path) -> str:
    """In the form that `server` has, since some drivers read only one."""
    parts = urlsplit(server)
    if not parts.scheme.startswith("postgres") or "dbname=" in parts.query:
        return make_conninfo(server, dbname=name_of_copy(location))
    return f"{parts.scheme}://{parts.netloc}/{name_of_copy(location)}" + f"?{parts.query}" * bool(parts.query)


def create(server: str, location: Path, encoding: str, collation: str, ctype: str) -> None:
    """A note beside `location` is written first, so that whoever removes that folder can drop the database."""
    with open(note_of(location), "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as note:
        note.write(server)
    statement = sql.SQL("CREATE DATABASE {} TEMPLATE template0 ENCODING {} LC_COLLATE {} LC_CTYPE {}")
    with connect(server) as connection:
        connection.execute(statement.format(sql.Identifier(name_of_copy(location)), encoding, collation, ctype))


def note_of(location: Path) -> Path:
    return Path(f"{location}.postgres")


def drop(note: Path) -> None:
    name = sql.Identifier(name_of_copy(note.with_suffix("")))
    with suppress(psycopg.Error, OSError), connect(note.read_text()) as connection:
        connection.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(name))
        note.unlink()


# The real one


def guard(address: str, name: str) -> None:
    """Stop a run that has a private copy, if it connects to the real database through psycopg."""
    if PRIVATE_PATHS in os.environ:
        _guarded[address] = name
        _watch_connections()


@cache
def _watch_connections() -> None:
    """For good: only a worker does this."""

    def watching(original: Any) -> Any:
        def connection_params(cls: Any, /, conninfo: str, **options: Any) -> Any:
            given, frame = conninfo_to_dict(conninfo, **options), current()
            if (name := _guarded.get(_address(given))) and given.get("application_name") != _OURS:
                reason = f"The program went to the real {name}, and was stopped. Reach it through `.dsn`."
                raise frame.stop("blocked", reason) if frame and frame.session else InputError(reason)
            return original(cls, conninfo, **options)

        return classmethod(connection_params)

    for kind in (psycopg.Connection, psycopg.AsyncConnection):
        setattr(kind, "_get_connection_params", watching(vars(kind)["_get_connection_params"].__func__))  # noqa: B010
