"""One database of a scratch cluster: queries, sessions and client programs."""

import select
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import sql
from psycopg.rows import dict_row

from . import programs
from .paths import postgres_program

if TYPE_CHECKING:
    from .cluster import Cluster

SUPERUSER = "postgres"

Connection = psycopg.Connection[tuple[Any, ...]]
Query = str | sql.SQL | sql.Composed


class Database:
    """Queries run in one autocommit session, which is opened again after a server restart.

    Arguments replace %s on the client, so the server sees the literals that a person would type.
    """

    def __init__(self, cluster: "Cluster", name: str) -> None:
        self.cluster = cluster
        self.name = name
        self._connection: Connection | None = None

    def connect(self, user: str = SUPERUSER, *, autocommit: bool = True) -> Connection:
        """Opens another session, which the caller closes."""
        return psycopg.connect(
            host=str(self.cluster.directory),
            hostaddr="",
            port=self.cluster.port,
            dbname=self.name,
            user=user,
            client_encoding="UTF8",
            autocommit=autocommit,
            cursor_factory=psycopg.ClientCursor,
        )

    @property
    def connection(self) -> Connection:
        if self._connection is None or self.has_lost(self._connection):
            self.close()
            self._connection = self.connect()
        return self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def execute(self, query: Query, *arguments: object) -> psycopg.Cursor[tuple[Any, ...]]:
        """Several statements in one query are one transaction."""
        return self.connection.execute(query, arguments or None)

    def rows(self, query: Query, *arguments: object) -> list[tuple[Any, ...]]:
        return self.execute(query, *arguments).fetchall()

    def dicts(self, query: Query, *arguments: object) -> list[dict[str, Any]]:
        cursor = self.connection.cursor(row_factory=dict_row)
        return cursor.execute(query, arguments or None).fetchall()

    def column(self, query: Query, *arguments: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *arguments)]

    def value(self, query: Query, *arguments: object) -> Any:
        """The first column of the first row, or None if there is no row."""
        row = self.execute(query, *arguments).fetchone()
        return row[0] if row else None

    def call(self, function: str, *arguments: object, **named: object) -> Any:
        """call("sys.f", 1, b=2) runs SELECT sys.f(1, b => 2)."""
        places = ["%s"] * len(arguments) + [f"{name} => %s" for name in named]
        return self.value(f"SELECT {function}({', '.join(places)})", *arguments, *named.values())

    def run(self, program: str, *arguments: str | Path) -> str:
        """Runs a client program, such as pgbench, against this database; returns its output."""
        environment = self.cluster.environment(self.name)
        return programs.run([postgres_program(program), *arguments], env=environment)

    def spawn(
        self, program: str, *arguments: str | Path, tcp: bool = False, **options: Any
    ) -> subprocess.Popen[bytes]:
        """Starts a client program in the background; the caller waits for it."""
        environment = self.cluster.environment(self.name, tcp=tcp)
        return subprocess.Popen([postgres_program(program), *arguments], env=environment, **options)

    def drop(self) -> None:
        self.close()
        self.cluster.admin.execute(
            sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(self.name))
        )

    @staticmethod
    def has_lost(connection: Connection) -> bool:
        if connection.closed:
            return True
        poller = select.poll()
        poller.register(connection.fileno(), select.POLLRDHUP)
        return bool(poller.poll(0))
