"""A database that streams and captures, and knows what its consumers should end up with."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import pytest

from .broker import Broker
from .capture import Capture
from .database import Connection, Database
from .stream import Stream
from .waiting import wait_until

# The readers see these as they were when each change was written.
HISTORY_TABLES = ["ces.epoch", "ces.group_config", "ces.group_member", "ces.capture_feed"]


def tablespace(db: Database) -> str:
    """A new tablespace inside the data directory. It goes when the cluster does."""
    name = f"{db.name}_space"
    db.execute("SET allow_in_place_tablespaces = on")
    db.execute(f"CREATE TABLESPACE {name} LOCATION ''")
    return name


def require_pg_repack(db: Database) -> None:
    if not db.value("SELECT true FROM pg_available_extensions WHERE name = 'pg_repack'"):
        pytest.skip("pg_repack is not installed")
    db.execute("CREATE EXTENSION IF NOT EXISTS pg_repack")


def _is_stopped(status: Callable[[], dict[str, Any]]) -> bool:
    return bool(status()["state"] == "stopped")


class Site:
    """Starts with the tracked tables "steady" and "idle". Every row has an id of its own."""

    def __init__(self, db: Database, broker: Broker) -> None:
        self.db = db
        self.stream = Stream.create(db, broker)
        self.captures: dict[str, Capture] = {}
        self.streamed: dict[int, set[str]] = {}  # the columns that each row's event should have
        self.captured: dict[str, list[int]] = {}
        self._columns: dict[str, set[str]] = {}
        self._ids = itertools.count(1)
        db.call("sys.sp_cdc_enable_db")
        self.add("steady")
        self.add("idle")

    def add(self, table: str) -> None:
        self.db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, secret text)")
        self.stream.add(table)
        self.captures[table] = Capture.create(self.db, table)
        self.captured[table] = []
        self._columns[table] = {"id", "secret"}

    def write(self, table: str, session: Connection | None = None) -> None:
        row = next(self._ids)
        (session or self.db.connection).execute(f"INSERT INTO {table} VALUES ({row}, 'x')")
        self.captured[table].append(row)
        if table in self._columns:
            self.streamed[row] = self._columns[table]

    def write_history(self) -> None:
        """Writes rows that are treated rightly only by a reader who sees the settings' past."""
        self.write("steady")
        with self.db.connection.transaction():
            self.add("passing")
            self.write("passing")
        with self.db.connection.transaction():
            self.write("passing")
            self.stream.remove("passing")
            del self._columns["passing"]
            self.write("passing")
        self.stream.add("passing", excluded_columns="secret")
        self._columns["passing"] = {"id"}
        self.write("passing")

    def pause(self) -> None:
        self.db.call("ces.pause_stream_group", self.stream.group)
        self.db.call("sys.sp_cdc_stop_job", "capture")

    def resume(self) -> None:
        self.db.call("ces.resume_stream_group", self.stream.group)
        self.db.call("sys.sp_cdc_start_job", "capture")

    def wait_for_slots_to_pass(self, xid: int) -> None:
        """Writes until no slot needs the catalogs as they were before this transaction."""

        def passed() -> bool:
            self.write("steady")
            self.db.execute("CHECKPOINT")
            oldest = self.db.value("""SELECT min(catalog_xmin::text::bigint)
                                      FROM pg_replication_slots""")
            return bool(oldest > xid)

        wait_until(passed, what="the slots to advance")

    def check(self) -> None:
        """Every row has been delivered and captured, and no gap is on record."""
        events = self.stream.events()
        assert {int(str(e.current["id"])): set(e.current) for e in events} == self.streamed
        for table, capture in self.captures.items():
            assert sorted(row[0] for row in capture.values()) == sorted(self.captured[table])
        assert self.db.rows("TABLE ces.gap") == []

    def check_restart_after_loss(self) -> None:
        """Both features stop and say why, and their advice gets them going, with gaps on record."""
        db, capture = self.db, self.captures["steady"]
        for status, advice in (
            (self.stream.status, "ces.restart_stream"),
            (capture.status, "ces.restart_capture"),
        ):
            wait_until(partial(_is_stopped, status), what="a stop")
            assert "the backlog cannot be read" in status()["last_error"]
            assert advice in status()["last_error"]
            db.call(advice)
        assert db.column("SELECT feature FROM ces.gap ORDER BY 1") == ["cdc", "stream"]

        after = capture.scan()
        self.write("steady")
        row = self.captured["steady"][-1]
        assert self.stream.events()[-1].key == {"id": str(row)}
        assert capture.values(after=after) == [(row, "x")]
