"""A real Apache Kafka: one KRaft node on loopback, run from the jars."""

import base64
import signal
import struct
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from . import programs
from .broker import TIMEOUT, Broker
from .paths import classpath
from .ports import HOST, free_port
from .relay import Relay
from .server import Server
from .waiting import wait_until

# Trades peak speed for a quick start.
QUICK_START = ("-Xmx768m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

_PROPERTIES: Mapping[str, str | int] = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 4 << 20,
    # The broker looks for deleted topics this often; at 0, a thousand times a second.
    "log.segment.delete.delay.ms": 100,
    # A killed broker cannot register again until its last session has lapsed.
    "broker.heartbeat.interval.ms": 200,
    "broker.session.timeout.ms": 2000,
}


# Of a record batch: its length after the first 12 bytes, its attributes, its last record's index,
# its producer's id.
_BATCH_HEADER = struct.Struct(">8xi9xhi16xq")
_BROKERS_OWN_TOPICS = {"__consumer_offsets", "__transaction_state"}
_CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


@dataclass(frozen=True)
class Batch:
    codec: str
    records: int
    is_marker: bool = False  # of the end of a transaction
    producer: int = field(default=-1, compare=False)


class Kafka(Server, Broker):
    """Always has a plain-text listener, at self.address.

    listeners adds more, each a name and its security protocol, such as {"TLS": "SSL"}; their
    addresses are in self.addresses. Another, at self.relay.address, is behind a Relay.
    """

    replicas = 1

    def __init__(
        self,
        properties: Mapping[str, str | int] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        java_options: Sequence[str] = QUICK_START,
        format_options: Sequence[str] = (),
    ) -> None:
        super().__init__("kafka")
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._protocols["RELAYED"] = "PLAINTEXT"
        self.addresses = {name: f"{HOST}:{free_port()}" for name in self._protocols}
        self.address = self.addresses["PLAINTEXT"]
        self.relay = Relay(self.addresses["RELAYED"])
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.properties = {**_PROPERTIES, **self._own_properties(), **(properties or {})}
        self._java = ["java", *java_options, "-XX:-UsePerfData", "-cp", classpath("kafka")]
        self._format_options = format_options
        self._admin: AdminClient | None = None
        self._is_frozen = False

    def start(self) -> None:
        """Applies any change to self.properties."""
        config = self.directory / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        if not (self.directory / "data").exists():
            options = [f"--cluster-id={self.cluster_id}", f"--config={config}"]
            options += self._format_options
            programs.run([*self._java, "kafka.tools.StorageTool", "format", *options])
        position = self.log_position()
        self._launch(
            [*self._java, "kafka.Kafka", config],
            lambda: "Kafka Server started" in self.log(position),
        )
        for topic in self.topics():
            self._wait_for_leaders(topic)

    def stop(self) -> None:
        self._admin = None
        self.thaw()
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        """Loses no acknowledged record: those are in the kernel's cache."""
        self._admin = None
        self._end(signal.SIGKILL)

    def freeze(self) -> None:
        """Connections stay open, but nothing is answered until thaw()."""
        self._signal(signal.SIGSTOP)
        self._is_frozen = True

    def thaw(self) -> None:
        """A long freeze gets the broker fenced, so this waits until it is in service again."""
        self._admin = None
        self._signal(signal.SIGCONT)
        if self._is_frozen and self.running:
            wait_until(self._could_create_topic, what="the broker to be in service")
        self._is_frozen = False

    def close(self) -> None:
        self.kill()
        self.relay.close()
        super().close()

    @property
    def nodes(self) -> list["Kafka"]:
        return [self]

    @property
    def admin(self) -> AdminClient:
        if self._admin is None:
            self._admin = AdminClient(self.client_config())
        return self._admin

    def topics(self) -> list[str]:
        names = self.admin.list_topics(timeout=TIMEOUT).topics
        return [name for name in names if name not in _BROKERS_OWN_TOPICS]

    def create_topic(
        self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None
    ) -> None:
        request = NewTopic(topic, partitions, self.replicas, config=dict(config or {}))
        self.admin.create_topics([request])[topic].result(TIMEOUT)
        self._wait_for_leaders(topic)

    def delete_topic(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result(TIMEOUT)
        wait_until(lambda: topic not in self.topics(), what=f"{topic} to be deleted")

    def delete_all_topics(self) -> None:
        for topic in self.topics():
            self.delete_topic(topic)

    def batches(self, topic: str, partition: int = 0) -> list[Batch]:
        """As the producers sent them, which only the broker's files show."""
        files = sorted((self.directory / "data" / f"{topic}-{partition}").glob("*.log"))
        log = b"".join(file.read_bytes() for file in files)
        batches, position = [], 0
        while position < len(log):
            length, attributes, last_index, producer = _BATCH_HEADER.unpack_from(log, position)
            codec, is_marker = _CODECS[attributes & 7], bool(attributes & 32)
            batches.append(Batch(codec, last_index + 1, is_marker, producer))
            position += 12 + length
        return batches

    def stored_records(self, topic: str) -> int:
        """Like count(), without the markers of transactions."""
        partitions = range(len(self.end_offsets(topic)))
        batches = (batch for number in partitions for batch in self.batches(topic, number))
        return sum(batch.records for batch in batches if not batch.is_marker)

    def set_quota(self, client_id: str, bytes_per_second: int) -> None:
        """Throttles the producers that have this client.id."""
        command = [*self._java, "kafka.admin.ConfigCommand", f"--bootstrap-server={self.address}"]
        change = ["--alter", f"--add-config=producer_byte_rate={bytes_per_second}"]
        programs.run([*command, *change, f"--client={client_id}"])

    def _could_create_topic(self) -> bool:
        # A client that asked while the broker was fenced may have forgotten it for good.
        self._admin = None
        request = NewTopic(self.unused_topic_name(), 1, self.replicas)
        answers = self.admin.create_topics([request], validate_only=True, request_timeout=2)
        return answers[request.topic].exception(TIMEOUT) is None

    def _wait_for_leaders(self, topic: str) -> None:
        def answers() -> bool:
            try:
                return bool(self.end_offsets(topic))
            except KafkaException:
                return False

        wait_until(answers, what=f"the partitions of {topic} to have a leader")

    def _own_properties(self) -> dict[str, str]:
        urls = {name: f"{name}://{address}" for name, address in self.addresses.items()}
        return {
            "log.dirs": str(self.directory / "data"),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listeners": ",".join(urls.values()),
            "advertised.listeners": ",".join(
                (urls | {"RELAYED": f"RELAYED://{self.relay.address}"}).values()
            ),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
        }


class KafkaTrio(Kafka):
    """Three brokers that all have every partition. This one is also the only controller.

    Stopping, killing or freezing it affects no other of self.nodes.
    """

    replicas = 3

    def __init__(self) -> None:
        shared: dict[str, str | int] = {
            "default.replication.factor": 3,
            "offsets.topic.num.partitions": 3,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.num.partitions": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": 2,
            "min.insync.replicas": 2,
            "replica.fetch.backoff.ms": 100,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 3000,
            "num.network.threads": 1,
            "num.io.threads": 2,
            "log.cleaner.enable": "false",
        }
        super().__init__(shared)
        self._others = [Kafka(shared) for _ in range(2)]
        for number, other in enumerate(self._others, 2):
            other.cluster_id, other.replicas = self.cluster_id, self.replicas
            other.properties |= {
                "process.roles": "broker",
                "node.id": number,
                "controller.quorum.voters": self.properties["controller.quorum.voters"],
            }
            for name in "listeners", "advertised.listeners":
                urls = str(other.properties[name]).split(",")
                other.properties[name] = ",".join(u for u in urls if "CONTROLLER" not in u)

    @property
    def nodes(self) -> list[Kafka]:
        return [self, *self._others]

    def start(self) -> None:
        """Also starts the others, if they are not running."""
        with ThreadPoolExecutor() as pool:
            starts = [pool.submit(other.start) for other in self._others if not other.running]
            super().start()
            for start in starts:
                start.result()

    def close(self) -> None:
        for other in self._others:
            other.close()
        super().close()
