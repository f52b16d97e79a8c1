"""What every section gets: the user's choices, and servers that start on first use."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from harness import Cluster, Kafka, MockBroker

from .shapes import Shape

# Nothing but the drainer under test may run while it is timed.
SETTINGS = {
    "ces.workers_enabled": "off",
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "max_wal_size": "20GB",
    "shared_buffers": "512MB",
}


@dataclass
class Rig:
    servers: ExitStack
    shapes: list[Shape]
    only: list[str]
    scale: float
    runs: int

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
        return self.servers.enter_context(Kafka(java_options=["-Xms1g", "-Xmx1g"]))
