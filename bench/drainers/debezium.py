"""Debezium on Kafka Connect, tuned for throughput, from its first read to its last record."""

from collections.abc import Callable, Sequence

from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from harness import Database, Kafka, debezium, wait_until
from harness.debezium import Connect, Properties

from . import PARTITIONS, TIMEOUT, Backlog, Drainer, Stopwatch

# No schemas, no extra headers, and the acknowledgements and the order that ces has.
COMMON: Properties = {
    **debezium.converters(schemas=False),
    "database.sslmode": "disable",
    "extended.headers.enabled": "false",
    "producer.override.acks": "all",
    "producer.override.enable.idempotence": "true",
    "producer.override.max.in.flight.requests.per.connection": 5,
}
THROUGHPUT: Properties = {
    **COMMON,
    "max.batch.size": 2048,
    "max.queue.size": 16384,
    "poll.interval.ms": 5,
    "snapshot.fetch.size": 10240,
    "producer.override.batch.size": 512 << 10,
    "producer.override.linger.ms": 20,
    "producer.override.compression.type": "lz4",
    "producer.override.buffer.memory": 128 << 20,
    "producer.override.max.request.size": 32 << 20,
}
LATENCY: Properties = {**COMMON, "poll.interval.ms": 1, "producer.override.linger.ms": 0}

# Beyond this many tables, one topic for all is quicker than one for each.
MAX_TOPICS = 10

# With 10,000 tables, Debezium is slow to start. The clock does not run meanwhile.
START_SECONDS = 600


def counter(kafka: Kafka, topics: Sequence[str]) -> Callable[[], int]:
    """Counts the topics' records in one request, which is cheap enough to poll."""
    partitions = [TopicPartition(topic, number) for topic in topics for number in range(PARTITIONS)]

    latest: OffsetSpec = OffsetSpec.latest()

    def count() -> int:
        answers = kafka.admin.list_offsets(dict.fromkeys(partitions, latest))
        return sum(answer.result().offset for answer in answers.values())

    return count


def wait_for_count(connector: debezium.Debezium, count: Callable[[], int], wanted: int) -> None:
    """Asks after the connector only when nothing arrives, as that takes its time."""
    for _ in range(TIMEOUT):
        before = count()
        try:
            wait_until(lambda: count() >= wanted, 1)
            return
        except TimeoutError:
            if count() == before:
                connector.check()
    raise TimeoutError(f"Debezium delivered {count():,} of {wanted:,} records")


class Debezium(Drainer):
    name = "Debezium"
    description = "warm JVM, no schemas"

    def __init__(self, kafka: Kafka, connect: Connect) -> None:
        self._kafka = kafka
        self._connect = connect

    def prepare(self, db: Database, tables: list[str]) -> None:
        self._connector = debezium.Debezium.prepare(self._connect, db, tables)
        self._prefix = self._kafka.unused_topic_name()
        self._properties = {**THROUGHPUT, "producer.override.compression.type": self.codec}
        self._topics = [f"{self._prefix}.public.{table}" for table in tables]
        if len(tables) > MAX_TOPICS:
            self._topics = [self._prefix]
            self._properties |= debezium.routing(self._prefix)
        # Weighing records slows it down, but without that large ones would fill its heap.
        if self.shape.value_bytes:
            self._properties["max.queue.size.in.bytes"] = 128 << 20
        for topic in self._topics:
            self._kafka.create_topic(topic, PARTITIONS)

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        count = counter(self._kafka, self._topics)
        stopwatch.include(self._connect.pid)
        self._connector.start(self._prefix, self._properties)
        stopwatch.watch(self._connector.wait_until_streaming(START_SECONDS))
        with stopwatch.running():
            wait_for_count(self._connector, count, backlog.changes)
        self._connector.remove()
        return count()
