"""ces, from starting its worker to the broker's last acknowledgement."""

from typing import Any

from harness import Broker, Database, Stream

from . import PARTITIONS, TIMEOUT, Backlog, Drainer, Stopwatch

DEFAULT_MESSAGE_BYTES = 256 << 10


class Ces(Drainer):
    """One worker serves all of a database's groups, so a comparison can hold only one of these."""

    name = "ces"
    partitions = PARTITIONS

    def __init__(self, broker: Broker, **group_options: object) -> None:
        self.description = ", ".join(["in-process", *map(str, group_options.values())])
        self._broker = broker
        self._group_options: dict[str, Any] = group_options

    def prepare(self, db: Database, tables: list[str]) -> None:
        db.execute("CREATE EXTENSION ces")
        groups = min(self.shape.groups, len(tables))
        self._streams = [
            Stream.create(
                db,
                self._broker,
                *(f"public.{table}" for table in tables[first::groups]),
                partitions=self.partitions,
                **self._group_options,
            )
            for first in range(groups)
        ]

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        cluster = backlog.db.cluster
        with stopwatch.running():
            cluster.configure({"ces.workers_enabled": "on"})
            stopwatch.watch(self._streams[0].worker_pid())
            self._streams[0].wait_for_delivery(TIMEOUT)
        cluster.configure({"ces.workers_enabled": "off"})
        return self.events_in(sum(map(self.count, self.topics())))

    def count(self, topic: str) -> int:
        return self._broker.count(topic)

    def topics(self) -> list[str]:
        return [stream.topic for stream in self._streams]

    def segments(self) -> int:
        """How many records each of the shape's events takes."""
        return self.shape.value_bytes // DEFAULT_MESSAGE_BYTES + 1

    def events_in(self, records: int) -> int:
        events, rest = divmod(records, self.segments())
        if rest:
            raise SystemExit(f"{records:,} records are not whole events of {self.segments()} each")
        return events
