"""librdkafka's mock cluster, in a process of its own (tools/mock_broker.c).

It starts at once and can fail on demand. But it keeps only the last 5 MB of a partition, creates
any topic that is mentioned, and does not check sequence numbers: proving that nothing is lost,
repeated or reordered takes the real Kafka.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Self

from .broker import Broker
from .paths import built


class Api(IntEnum):
    """Kafka's request types."""

    PRODUCE = 0
    METADATA = 3
    OFFSET_FETCH = 9
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    ADD_OFFSETS_TO_TXN = 25
    END_TXN = 26
    TXN_OFFSET_COMMIT = 28


class MockBroker(Broker):
    """Errors are the codes of confluent_kafka.KafkaError."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [built("tools/mock_broker")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.address = self._read_line()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.communicate()

    def create_topic(self, topic: str, partitions: int = 1) -> None:
        self._command(f"create-topic {topic} {partitions}")

    def stop(self) -> None:
        """Drops connections and refuses new ones; the port and the records are kept."""
        self._command("down")

    def start(self) -> None:
        self._command("up")

    def set_round_trip(self, milliseconds: int) -> None:
        self._command(f"rtt {milliseconds}")

    def set_topic_error(self, topic: str, error: int) -> None:
        """Metadata requests for the topic get this error until it is set to 0."""
        self._command(f"topic-error {topic} {error}")

    def push_errors(self, api: Api, *errors: int, delay_ms: int = 0) -> None:
        """The next requests of this type get one error each; _TRANSPORT drops the connection."""
        for error in errors:
            self._command(f"push-error {api:d} {error} {delay_ms}")

    @contextmanager
    def failing(self, api: Api, error: int) -> Iterator[None]:
        """Every request of this type gets the error. At the end, connections drop.

        The mock checks no sequence numbers. If one request failed alone, it would store the next
        one of that connection ahead of the retry, which Kafka never does.
        """
        self._command(f"fail-all {api:d} {error}")
        yield
        self.stop()
        self._command(f"fail-all {api:d} 0")
        self.start()

    def _command(self, line: str) -> None:
        print(line, file=self._process.stdin, flush=True)
        if (reply := self._read_line()) != "ok":
            raise RuntimeError(f"the mock broker refused '{line}': {reply}")

    def _read_line(self) -> str:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError("the mock broker has exited")
        return str(line.strip())
