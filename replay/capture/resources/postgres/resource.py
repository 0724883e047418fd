"""`replay.Postgres`: what a program declares. psycopg is imported only once a run holds it."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from replay.engine.world.resource import Copy, Located
from replay.extras import require
from replay_store.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from replay.engine.world.world import World


class Postgres(Located):
    """A PostgreSQL database. Connect to `.dsn`, and commit before the tool returns.

    tables
        Only these, and those that their foreign keys refer to, are recorded. A private copy has no others.
    scratch
        The server on which private copies are made, if not the database's own.
    """

    def __init__(
        self, dsn: str, *, tables: "Iterable[str] | None" = None, scratch: str | None = None, name: str | None = None
    ) -> None:
        require("psycopg", "postgres")
        from replay.capture.resources.postgres import servers

        self._dsn, self._scratch = dsn, scratch or dsn
        self._tables = None if tables is None else [tables] if isinstance(tables, str) else list(tables)
        if self._tables == []:
            raise InputError("tables= names no table. Leave it out to record them all.")
        self._address = servers.address_of(dsn)
        servers.address_of(self._scratch)
        self.name = name or self._address.rpartition("/")[2]
        servers.guard(self._address, self.name)

    @property
    def dsn(self) -> str:
        """Where to connect: the private copy in a run that a command started, else the real database."""
        from replay.capture.resources.postgres import servers

        location = self._private_location()
        return self._dsn if location is None else servers.dsn_of_copy(self._scratch, location)

    @property
    def _identity(self) -> Hashable:
        return self._address

    def _copy(self, world: "World") -> Copy:
        from replay.capture.resources.postgres.copy import PostgresCopy

        return PostgresCopy(self)
