"""A scratch PostgreSQL cluster, run from the staged installation."""

import contextlib
import itertools
import os
import pwd
import re
import secrets
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from psycopg import sql

from . import processes, programs
from .database import SUPERUSER, Database
from .paths import postgres_program
from .ports import HOST, free_port
from .server import Server
from .waiting import wait_until

# None leaves a setting at PostgreSQL's default.
Settings = Mapping[str, str | int | None]

DEFAULT_SETTINGS: Settings = {
    "shared_preload_libraries": "ces",
    "wal_level": "logical",
    "max_worker_processes": 64,
    "max_replication_slots": 64,
    "max_wal_senders": 16,
    "max_prepared_transactions": 8,
    "log_checkpoints": "off",
    "log_line_prefix": "%m [%p] %b %d: ",
    "timezone": "UTC",
    # Killing the server leaves the kernel's cache intact, so even crash tests need no fsync.
    "fsync": "off",
}

# Signal 9 is absent: it is how tests crash the server on purpose.
_CRASH = re.compile(
    r"terminated by signal (?:4|6|7|8|11)\b|\bPANIC: |^TRAP: |ERROR: \w+Sanitizer|runtime error: ",
    re.MULTILINE,
)
_SHUTDOWN = {"smart": signal.SIGTERM, "fast": signal.SIGINT, "immediate": signal.SIGQUIT}


def server_identity() -> dict[str, Any]:
    """Options for subprocess; PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Cluster(Server):
    """Trusts its Unix socket, which is in a private directory; TCP needs self.password."""

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        initdb_options: Sequence[str] = (),
        standby_of: "Cluster | None" = None,
        stage: Path | None = None,
    ) -> None:
        super().__init__("postgres")
        self._stage = stage
        self.port = free_port()
        self.data = self.directory / "data"
        self.password: str = standby_of.password if standby_of else secrets.token_hex(16)
        self.admin = Database(self, "postgres")
        inherited = standby_of.settings if standby_of else DEFAULT_SETTINGS
        self.settings: dict[str, str | int | None] = {**inherited, **(settings or {})}
        self._initdb_options = initdb_options
        self._primary = standby_of
        self._database_numbers = itertools.count(1)
        self._checked_log = 0
        if identity := server_identity():
            os.chown(self.directory, identity["user"], identity["group"])

    def start(self) -> None:
        if not self.data.exists():
            self._create()
        self._write_settings()
        self._launch(
            [postgres_program("postgres", self._stage), "-D", self.data],
            self._is_ready,
            env=self._server_environment(),
            **server_identity(),
        )

    def stop(self, mode: str = "fast", timeout: float = 30) -> None:
        self.admin.close()
        self._end(_SHUTDOWN[mode], timeout)

    def restart(self) -> None:
        self.stop()
        self.start()

    def kill(self) -> None:
        """Ends every process of the server at once, with no chance to clean up."""
        processes.kill_with_children(self.pid)
        self._end(signal.SIGKILL)
        self.admin.close()

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.stop("immediate", timeout=10)
        if self.running:
            self.kill()
        super().close()

    def promote(self) -> None:
        if not self.admin.value("SELECT pg_promote()"):
            raise TimeoutError("the standby was not promoted")

    def configure(self, settings: Settings) -> None:
        """Changes settings, and reloads them if the server is running."""
        self.settings.update(settings)
        self._write_settings()
        if self.running:
            # Once the postmaster has passed the signal on to us, new sessions have them too.
            loaded = self.admin.value("SELECT pg_conf_load_time()")
            self._signal(signal.SIGHUP)
            wait_until(lambda: self.admin.value("SELECT pg_conf_load_time() > %s", loaded))

    def allow_plugins(self, *plugins: str) -> None:
        """Lets clients use these output plugins, on releases that keep a list of them."""
        allowed = self.admin.value("SELECT current_setting('output_plugin_libraries', true)")
        if allowed is not None:
            self.configure({"output_plugin_libraries": ", ".join([allowed, *plugins])})

    def create_database(
        self, name: str | None = None, *, encoding: str = "UTF8", extension: bool = True
    ) -> Database:
        database = Database(self, name or f"db{next(self._database_numbers)}")
        # Copying files writes no WAL for the other databases' workers to read.
        self.admin.execute(
            sql.SQL("CREATE DATABASE {} TEMPLATE template0 ENCODING {} STRATEGY file_copy").format(
                sql.Identifier(database.name), encoding
            )
        )
        if extension:
            database.execute("CREATE EXTENSION ces")
        return database

    def environment(self, database: str = "postgres", *, tcp: bool = False) -> dict[str, str]:
        """Points libpq's programs at this cluster, whatever the caller's PG* variables say."""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("PG") or name == "PG_CONFIG"
        }
        return inherited | {
            "PGHOST": HOST if tcp else str(self.directory),
            "PGPORT": str(self.port),
            "PGUSER": SUPERUSER,
            "PGPASSWORD": self.password,
            "PGDATABASE": database,
        }

    def run_as_server(self, program: str, *arguments: str | Path) -> str:
        """Runs one of PostgreSQL's programs as the user that owns the data directory."""
        return programs.run(
            [postgres_program(program, self._stage), *arguments],
            cwd=self.directory,
            env=self._server_environment(),
            **server_identity(),
        )

    def check_no_crash(self) -> None:
        """Raises if the log shows a crash since the last check."""
        since, self._checked_log = self._checked_log, self.log_position()
        log = self.log(since)
        if crash := _CRASH.search(log):
            context = log[max(0, crash.start() - 2000) : crash.end() + 2000]
            raise AssertionError(f"the server crashed:\n{context}")

    def expect_crashes(self) -> None:
        """The test has caused the crashes that the log shows so far."""
        self._checked_log = self.log_position()

    def _server_environment(self) -> dict[str, str]:
        """A sanitized build of ces needs the sanitizer's runtime loaded before the server."""
        preload = os.environ.get("CES_SERVER_PRELOAD")
        return self.environment() | ({"LD_PRELOAD": preload} if preload else {})

    def _create(self) -> None:
        if self._primary:
            source = f"host={self._primary.directory} port={self._primary.port}"
            options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            self.run_as_server("pg_basebackup", "-d", source, "-D", self.data, *options)
            return
        password_file = self.directory / "password"
        password_file.write_text(self.password)
        password_file.chmod(0o644)
        self.run_as_server(
            "initdb",
            *("-D", self.data, "-U", SUPERUSER, "--pwfile", password_file),
            *("--auth-local=trust", "--auth-host=scram-sha-256"),
            *("--encoding=UTF8", "--locale=C", "--no-sync"),
            *self._initdb_options,
        )

    def _write_settings(self) -> None:
        settings = self.settings | {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": str(self.directory),
        }
        quoted = {
            name: str(value).replace("\\", "\\\\").replace("'", "''")
            for name, value in settings.items()
            if value is not None
        }
        lines = (f"{name} = '{value}'\n" for name, value in quoted.items())
        (self.data / "postgresql.conf").write_text("".join(lines))

    def _is_ready(self) -> bool:
        """Reads the file that pg_ctl reads; after a kill it is the last postmaster's at first."""
        try:
            lines = (self.data / "postmaster.pid").read_text().splitlines()
        except FileNotFoundError:
            return False
        ours = len(lines) >= 8 and lines[0] == str(self.pid)
        return ours and lines[7].strip() in ("ready", "standby")
