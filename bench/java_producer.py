"""Kafka's own producer, in a JVM that stays warm from one job to the next (JavaProducer.java)."""

import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import Kafka
from harness.paths import classpath

from .comparison import check_count

Properties = Mapping[str, str | int]

# The guarantees that ces gives, and no limit that could hold it back.
COMMON: Properties = {
    "acks": "all",
    "enable.idempotence": "true",
    "max.in.flight.requests.per.connection": 5,
    "buffer.memory": 512 << 20,
    "max.request.size": 64 << 20,
    "send.buffer.bytes": -1,
    "linger.ms": 20,
}

# The JVM learns how well a topic's records shrink, and only then fills its batches.
TOPIC = "java-producer"

JAVA_OPTIONS = ["-Xms3g", "-Xmx3g", "-XX:+UseParallelGC", "-XX:-UsePerfData"]


@dataclass
class JavaProducer:
    process: subprocess.Popen[str]

    def rate(
        self, kafka: Kafka, address: str, partitions: int, count: int, tuning: Properties
    ) -> float:
        """Thousands of records a second, into a new topic."""
        kafka.create_topic(TOPIC, partitions)
        properties = {"bootstrap.servers": address, **COMMON, **tuning}
        words = (f"{name}={value}" for name, value in properties.items())
        print(TOPIC, count, *words, file=self.process.stdin, flush=True)
        assert self.process.stdout
        if not (seconds := self.process.stdout.readline()):
            raise SystemExit("the Java producer has failed")
        check_count("the Java producer", kafka.count(TOPIC), count)
        kafka.delete_topic(TOPIC)
        return count / float(seconds) / 1000


@contextmanager
def java_producer(samples: bytes) -> Iterator[JavaProducer]:
    with tempfile.NamedTemporaryFile(prefix="ces-samples-") as file:
        file.write(samples)
        file.flush()
        command = ["java", *JAVA_OPTIONS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"]
        program = str(Path(__file__).with_name("JavaProducer.java"))
        with subprocess.Popen(
            [*command, "-cp", classpath("kafka"), program, file.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield JavaProducer(process)
