"""What a database holds besides its rows."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from replay.capture.ambient import unrecorded
from replay.capture.resources.postgres.servers import Connection
from replay.wording import near_names
from replay_store.errors import InputError

_USERS = "n.nspname !~ '^pg_' AND n.nspname != 'information_schema'"
_NOT_AN_EXTENSIONS = "NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')"
_DEFINITIONS = ("pg_attrdef", "pg_constraint", "pg_trigger", "pg_proc", "pg_enum", "pg_rewrite", "pg_policy")
_FIRST_USER_ID = 16384
_LEFT_OUT = ("owner", "privileges", "comments", "publications", "subscriptions", "tablespaces", "security-labels")


class Table(NamedTuple):
    name: str
    """Quoted, with its schema."""
    columns: list[str]
    """Quoted. Those of the primary key come first."""
    keys: int
    size: int
    root: str
    """The table of which it is a partition, or itself."""


def tables(connection: Connection, wanted: list[str] | None) -> list[Table]:
    found = [
        Table(*row)
        for row in connection.execute(f"""
            SELECT c.oid::regclass::text,
                ARRAY(SELECT quote_ident(attname) FROM pg_attribute
                    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                    ORDER BY array_position(k.conkey, attnum), attnum),
                coalesce(cardinality(k.conkey), 0), pg_table_size(c.oid),
                coalesce(pg_partition_root(c.oid), c.oid::regclass)::text
            FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
            WHERE c.relkind = 'r' AND {_USERS} AND {_NOT_AN_EXTENSIONS} ORDER BY 1""")
    ]
    if wanted is None:
        return found
    spellings = {table.name: {(plain := table.root.replace('"', "")), plain.partition(".")[2]} for table in found}
    known = {each for names in spellings.values() for each in names}
    if missing := next((name for name in wanted if name not in known), None):
        raise InputError(f"tables= names {missing}, which the database lacks. {near_names(missing, known, 'tables')}")
    roots = {table.root for table in found if not spellings[table.name].isdisjoint(wanted)}
    references = "SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint WHERE contype = 'f'"
    keys = connection.execute(references).fetchall()
    while referred := {target for source, target in keys if source in roots} - roots:  # Or a copy would refuse less.
        roots |= referred
    return [table for table in found if table.root in roots]


def sequences(connection: Connection, kept: list[Table]) -> dict[str, tuple[int, bool]]:
    """But for those of tables that are left out."""
    owners = {None, *(table.name for table in kept), *(table.root for table in kept)}
    rows = connection.execute(f"""
        SELECT c.oid::regclass::text, (SELECT refobjid::regclass::text FROM pg_depend
            WHERE objid = c.oid AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i') LIMIT 1)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind = 'S' AND {_USERS} AND {_NOT_AN_EXTENSIONS} ORDER BY 1""")
    reads = [
        sql.SQL("SELECT {}, last_value, is_called FROM {}").format(name, sql.SQL(name))
        for name, owner in rows
        if owner in owners
    ]
    found = connection.execute(sql.SQL(" UNION ALL ").join(reads)) if reads else ()
    return {name: (value, is_called) for name, value, is_called in found}


def schemas(connection: Connection) -> list[str]:
    return [name for (name,) in connection.execute(f"SELECT quote_ident(nspname) FROM pg_namespace n WHERE {_USERS}")]


def version_of_definitions(connection: Connection) -> object:
    """It changes with any of them, and is far cheaper than a dump."""
    stamps = [f"SELECT oid || '.' || xmin FROM {each} WHERE oid >= {_FIRST_USER_ID}" for each in _DEFINITIONS]
    stamps.append(f"""SELECT c.oid || relname || n.nspname || relrowsecurity
            || (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = c.oid)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {_USERS}""")
    return connection.execute(f"SELECT sum(hashtextextended(x, 0)) FROM ({' UNION ALL '.join(stamps)}) t(x)").fetchone()


def locale(connection: Connection) -> tuple[str, str, str]:
    query = (
        "SELECT pg_encoding_to_char(encoding), datcollate, datctype FROM pg_database WHERE datname = current_database()"
    )
    [(encoding, collation, ctype)] = connection.execute(query)
    return encoding, collation, ctype


def definitions(connection: Connection, dsn: str) -> bytes:
    """As SQL, without what differs from one dump to the next."""
    if connection.execute("SELECT FROM pg_foreign_server").rowcount:
        raise InputError("The database has a foreign server, which a private copy would write to as well.")
    if (program := shutil.which("pg_dump")) is None:
        raise InputError("replay.Postgres needs the program pg_dump. Install PostgreSQL's client tools.")
    given = conninfo_to_dict(dsn)
    password = {"PGPASSWORD": str(given.pop("password"))} if "password" in given else {}
    options = ["--schema-only", "--no-password", "--encoding=UTF8", "--lock-wait-timeout=5s"]
    options += [*(f"--no-{each}" for each in _LEFT_OUT), f"--dbname={make_conninfo('', **given)}"]
    with unrecorded():
        done = subprocess.run([program, *options], env=os.environ | password, capture_output=True, check=False)
    if done.returncode:
        raise InputError(f"pg_dump failed: {done.stderr.decode(errors='replace').strip()}")
    return re.sub(rb"(?m)^(\\(un)?restrict |-- Dumped |SET transaction_timeout).*\n", b"", done.stdout)
