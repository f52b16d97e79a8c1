"""A stream group and the topic that it feeds, seen through ces's SQL interface."""

from dataclasses import dataclass
from typing import Any, Self

from .broker import Broker, Record
from .database import Database
from .events import Event, read_events
from .waiting import wait_until


@dataclass
class Stream:
    db: Database
    broker: Broker
    topic: str
    group: str

    @classmethod
    def create(
        cls,
        db: Database,
        broker: Broker,
        *tables: str,
        topic: str | None = None,
        partitions: int = 1,
        group: str | None = None,
        **group_options: object,
    ) -> Self:
        """Enables the database if need be, creates a group and adds the tables.

        Without a topic, creates a new one. The group is named after the topic by default.
        """
        topic = topic or broker.new_topic(partitions)
        stream = cls(db, broker, topic, group or topic)
        if stream.slot() is None:
            db.call("sys.sp_enable_event_stream")
        location = f"{broker.address}/{topic}"
        db.call(
            "sys.sp_create_event_stream_group", stream.group, "Kafka", location, **group_options
        )
        for table in tables:
            stream.add(table)
        return stream

    def add(self, table: str, **options: object) -> None:
        self.db.call("sys.sp_add_object_to_event_stream_group", self.group, table, **options)

    def remove(self, table: str) -> None:
        self.db.call("sys.sp_remove_object_from_event_stream_group", self.group, table)

    def drop(self) -> None:
        self.db.call("sys.sp_drop_event_stream_group", self.group)

    def wait_for_delivery(self, timeout: float = 30) -> None:
        """Waits for every group of the database."""
        if not self.db.call("ces.wait_for_delivery", f"{timeout} s"):
            raise TimeoutError(f"not delivered in {timeout} s: {self.status()}")

    def records(self) -> list[Record]:
        """Waits for delivery, then reads the topic from its start."""
        self.wait_for_delivery()
        return self.broker.records(self.topic)

    def events(self) -> list[Event]:
        """Like records(), with segments joined and repeats dropped."""
        return list(read_events(self.records()))

    def status(self) -> dict[str, Any]:
        (row,) = self.db.dicts("SELECT * FROM ces.status WHERE stream_group_name = %s", self.group)
        return row

    def wait_for_state(self, state: str, timeout: float = 30) -> dict[str, Any]:
        """Returns the group's row of ces.status."""

        def reached() -> dict[str, Any] | None:
            status = self.status()
            return status if status["state"] == state else None

        return wait_until(reached, timeout, f"state {state}")

    def errors(self) -> list[dict[str, Any]]:
        """The errors of every group of the database."""
        return self.db.dicts("SELECT * FROM sys.dm_change_feed_errors ORDER BY entry_time")

    def slot(self) -> dict[str, Any] | None:
        """The database's row of pg_replication_slots."""
        rows = self.db.dicts(
            "SELECT s.* FROM pg_replication_slots s, pg_database d"
            " WHERE d.datname = current_database() AND s.slot_name = 'ces_stream_' || d.oid"
        )
        return rows[0] if rows else None

    def worker_pid(self) -> int:
        """Waits for the database's stream worker to be running."""
        query = (
            "SELECT pid FROM pg_stat_activity"
            " WHERE backend_type = 'ces stream worker' AND datname = current_database()"
        )
        return int(wait_until(lambda: self.db.value(query), what="the stream worker"))
