"""ces, from starting its worker to the broker's last acknowledgement."""

from typing import Any

from harness import Broker, Database, Stream

from . import PARTITIONS, TIMEOUT, Backlog, Drainer, Stopwatch


class Ces(Drainer):
    """One worker serves all of a database's groups, so a comparison can hold only one of these."""

    name = "ces"

    def __init__(self, broker: Broker, **group_options: object) -> None:
        self.description = ", ".join(["in-process", *map(str, group_options.values())])
        self._broker = broker
        self._group_options: dict[str, Any] = group_options

    def prepare(self, db: Database, tables: list[str]) -> None:
        db.execute("CREATE EXTENSION ces")
        self._stream = Stream.create(
            db,
            self._broker,
            *(f"public.{table}" for table in tables),
            partitions=PARTITIONS,
            **self._group_options,
        )

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        cluster = backlog.db.cluster
        with stopwatch.running():
            cluster.configure({"ces.workers_enabled": "on"})
            self._stream.wait_for_delivery(TIMEOUT)
        cluster.configure({"ces.workers_enabled": "off"})
        return self._broker.count(self._stream.topic)
