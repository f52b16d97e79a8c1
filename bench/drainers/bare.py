"""The broker's own limit: a producer that only sends what ces sent (bare_producer.c)."""

import struct
from itertools import chain

from harness import Broker, Database, paths, programs

from . import PARTITIONS, TIMEOUT, Backlog, Drainer, Stopwatch
from .ces import Ces

SAMPLE_BYTES = 16 << 20

PROPERTIES = {
    "enable.idempotence": "true",
    "partitioner": "murmur2_random",
    "socket.nagle.disable": "true",
    "batch.size": "1000000",
    "queue.buffering.max.kbytes": "65536",
}


def samples_of(broker: Broker, topics: list[str]) -> bytes:
    """The first records of the topics, as the producers read them."""
    samples = bytearray()
    for record in chain.from_iterable(map(broker.scan, topics)):
        key, value = record.key or b"", record.value or b""
        samples += struct.pack("II", len(key), len(value)) + key + value
        if len(samples) > SAMPLE_BYTES:
            break
    return bytes(samples)


class BareProducer(Drainer):
    name = "bare producer"
    description = "librdkafka alone, repeating ces's records"
    follows_ces = True

    def __init__(self, broker: Broker, ces: Ces) -> None:
        self._broker = broker
        self._ces = ces

    def prepare(self, db: Database, tables: list[str]) -> None:
        self._topic = self._broker.new_topic(PARTITIONS)

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        records = backlog.changes * self._ces.segments()
        properties = {
            "bootstrap.servers": self._broker.address,
            "compression.type": self.codec,
            **PROPERTIES,
        }
        command = [self._topic, str(records), *chain(*properties.items())]
        samples = samples_of(self._broker, self._ces.topics())
        with stopwatch.running():
            output = programs.run(
                [paths.built("bench/bare_producer"), *command], TIMEOUT, input=samples
            )
        # Its own clock leaves out reading the samples.
        stopwatch.seconds = float(output)
        return self._ces.events_in(self._broker.count(self._topic))
