"""What every section gets: the user's choices, the report, and servers that start on first use."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from harness import Cluster, Database, Kafka, MockBroker, wait_until
from harness.apicurio import Apicurio
from harness.debezium import Connect

from .report import Report
from .shapes import Shape

# Nothing but the drainer under test may run while it is timed.
SETTINGS = {
    "ces.workers_enabled": "off",
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "max_wal_size": "20GB",
    "shared_buffers": "512MB",
    # For a publication of 10,000 tables.
    "max_locks_per_transaction": "256",
}

KAFKA_JAVA_OPTIONS = ["-Xms1g", "-Xmx1g"]

# Kafka Connect's usual heap, with the collector that gives the most throughput.
CONNECT_JAVA_OPTIONS = ["-Xms256m", "-Xmx2g", "-XX:+UseParallelGC"]


@dataclass(eq=False)
class Rig:
    servers: ExitStack
    shapes: list[Shape]
    only: list[str]
    scale: float
    runs: int
    budget: float
    report: Report = field(default_factory=Report)

    def wants(self, drainer: str) -> bool:
        return not self.only or drainer.lower() in map(str.lower, self.only)

    @cached_property
    def cluster(self) -> Cluster:
        cluster = self.servers.enter_context(Cluster(SETTINGS))
        cluster.allow_plugins("noop_plugin", "wal2json")
        return cluster

    @cached_property
    def mock(self) -> MockBroker:
        return self.servers.enter_context(MockBroker())

    @cached_property
    def kafka(self) -> Kafka:
        # Debezium cannot split a large value.
        properties = {"message.max.bytes": 32 << 20}
        return self.servers.enter_context(Kafka(properties, java_options=KAFKA_JAVA_OPTIONS))

    @cached_property
    def connect(self) -> Connect:
        """Cold, until warm_up() has run."""
        return self.servers.enter_context(
            Connect(self.kafka, java_options=CONNECT_JAVA_OPTIONS, with_avro=True)
        )

    @cached_property
    def registry(self) -> Apicurio:
        return self.servers.enter_context(Apicurio())

    @contextmanager
    def database(self) -> Iterator[Database]:
        """An empty one, without the extension."""
        db = self.cluster.create_database(extension=False)
        yield db
        walsenders = "SELECT count(*) FROM pg_stat_replication"
        wait_until(lambda: db.value(walsenders) == 0, what="the walsenders to exit")
        db.drop()
        self.cluster.check_no_crash()

    @contextmanager
    def workers_enabled(self) -> Iterator[None]:
        self.cluster.configure({"ces.workers_enabled": "on"})
        yield
        self.cluster.configure({"ces.workers_enabled": "off"})
