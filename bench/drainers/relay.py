"""The fastest outside pipeline: pgoutput through SQL, as flat JSON into librdkafka (relay.c)."""

from itertools import chain

from harness import Broker, Database, paths, programs

from . import PARTITIONS, TIMEOUT, Backlog, Drainer, Stopwatch, create_slot, transport

PROPERTIES = {
    "enable.idempotence": "true",
    "compression.type": "lz4",
    "socket.nagle.disable": "true",
    "batch.size": "1000000",
    "linger.ms": "5",
    "delivery.report.only.error": "true",
    "queue.buffering.max.messages": "1000000",
}


class Relay(Drainer):
    name = "relay"

    def __init__(self, broker: Broker, *, tcp: bool) -> None:
        self.description = f"pgoutput through SQL into librdkafka, {transport(tcp)}"
        self._broker = broker
        self._tcp = tcp

    def prepare(self, db: Database, tables: list[str]) -> None:
        self._slot = create_slot(db, "pgoutput")
        db.execute(f"CREATE PUBLICATION {self._slot} FOR TABLE {', '.join(tables)}")
        self.topic = self._broker.new_topic(PARTITIONS)

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        db = backlog.db
        properties = {"bootstrap.servers": self._broker.address, **PROPERTIES}
        with stopwatch.running():
            output = programs.run(
                [paths.built("bench/relay"), self._slot, self.topic, *chain(*properties.items())],
                TIMEOUT,
                env=db.cluster.environment(db.name, tcp=self._tcp),
            )
        # Its own clock leaves out connecting, and the last advance of the slot.
        stopwatch.seconds = float(output)
        return self._broker.count(self.topic)
