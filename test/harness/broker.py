"""What a client can see of a broker, real or mock."""

import logging
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

TIMEOUT = 30


@dataclass(frozen=True, slots=True)
class Record:
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes]


def _record(message: Message) -> Record:
    if error := message.error():
        raise KafkaException(error)
    partition, offset = message.partition(), message.offset()
    assert partition is not None
    assert offset is not None
    headers: Any = message.headers() or []
    return Record(partition, offset, message.key(), message.value(), dict(headers))


class Broker(ABC):
    address: str

    @abstractmethod
    def create_topic(self, topic: str, partitions: int = 1) -> None:
        """Returns when the topic takes records."""

    def new_topic(self, partitions: int = 1) -> str:
        """Creates a topic under a name of its own, and returns the name."""
        topic = self.unused_topic_name()
        self.create_topic(topic, partitions)
        return topic

    @staticmethod
    def unused_topic_name() -> str:
        return f"topic-{uuid.uuid4().hex[:12]}"

    def client_config(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": self.address,
            "logger": logging.getLogger("librdkafka"),
            "log_level": 2,
            "socket.nagle.disable": True,
            "reconnect.backoff.ms": 20,
            "reconnect.backoff.max.ms": 200,
            "retry.backoff.ms": 20,
        }

    def end_offsets(self, topic: str) -> list[int]:
        """For each partition, how many records it has ever taken."""
        with closing(self._consumer()) as consumer:
            return [end for _, end in self._watermarks(consumer, topic)]

    def count(self, topic: str) -> int:
        return sum(self.end_offsets(topic))

    def records(self, topic: str) -> list[Record]:
        """All that the topic holds now, in order within each partition."""
        return list(self.scan(topic))

    def scan(self, topic: str) -> Iterator[Record]:
        """Like records(), for topics too large to hold in memory."""
        with closing(self._consumer()) as consumer:
            watermarks = self._watermarks(consumer, topic)
            if any(start > 0 for start, _ in watermarks):
                raise RuntimeError(f"the broker has discarded the oldest records of {topic}")
            ends = {partition: end for partition, (_, end) in enumerate(watermarks) if end > 0}

            # Assigned partitions need no consumer group, which would take seconds to form.
            consumer.assign([TopicPartition(topic, partition, 0) for partition in ends])
            deadline = time.monotonic() + TIMEOUT
            while ends:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"could not read {topic} up to offsets {ends}")
                for message in consumer.consume(10_000, 0.005):
                    # A transaction's marker takes an offset, and is no record.
                    if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                        if (message.offset() or 0) >= ends.get(message.partition() or 0, 0):
                            ends.pop(message.partition() or 0, None)
                    elif (record := _record(message)).partition in ends:
                        if record.offset + 1 >= ends[record.partition]:
                            del ends[record.partition]
                        yield record
                        deadline = time.monotonic() + TIMEOUT

    def has_open_transaction(self, topic: str) -> bool:
        """While it has, records() ends before that transaction's first record."""
        with closing(self._consumer("read_uncommitted")) as consumer:
            ends = [end for _, end in self._watermarks(consumer, topic)]
        return any(stable < end for stable, end in zip(self.end_offsets(topic), ends, strict=True))

    def _consumer(self, isolation: str = "read_committed") -> Consumer:
        return Consumer(
            self.client_config()
            | {
                "group.id": "harness",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "isolation.level": isolation,
                "fetch.wait.max.ms": 10,
                "fetch.queue.backoff.ms": 10,
                "fetch.error.backoff.ms": 20,
            }
        )

    @staticmethod
    def _watermarks(consumer: Consumer, topic: str) -> list[tuple[int, int]]:
        metadata = consumer.list_topics(topic, TIMEOUT).topics[topic]
        if metadata.error:
            raise KafkaException(metadata.error)
        return [
            consumer.get_watermark_offsets(TopicPartition(topic, partition), TIMEOUT)
            for partition in sorted(metadata.partitions)
        ]
