"""Commits rows that carry the time, at a steady rate, and sees when a consumer gets them."""

import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from threading import Event, Thread

from confluent_kafka import Consumer, TopicPartition

from harness import Database, Kafka, wait_until

from .comparison import check_count
from .drainers import PARTITIONS

TABLE = "probes"

# The clock is read in the statement that commits. The marks read the same in any encoding's text.
_SCRIPT = f"INSERT INTO {TABLE} (sent) VALUES ('@' || extract(epoch FROM clock_timestamp()) || '@')"
_SENT = re.compile(rb"@([0-9.]+)@")


@dataclass(frozen=True)
class Arrival:
    sent: float
    received: float


def create_table(db: Database) -> None:
    db.execute(f"CREATE TABLE {TABLE} (id bigserial PRIMARY KEY, sent text)")


def percentile(arrivals: list[Arrival], rank: int) -> float:
    """Of the delays, in milliseconds."""
    delays = [(arrival.received - arrival.sent) * 1000 for arrival in arrivals]
    return statistics.quantiles(delays * 2, n=100, method="inclusive")[rank - 1]


def _consume(kafka: Kafka, topic: str, arrivals: list[Arrival], stop: Event) -> None:
    config = kafka.client_config() | {"group.id": "probe", "enable.auto.commit": False}
    with closing(Consumer(config)) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in range(PARTITIONS)])
        while not stop.is_set():
            message = consumer.poll(0.05)
            if message is not None and (sent := _SENT.search(message.value() or b"")):
                arrivals.append(Arrival(float(sent[1]), time.time()))


@contextmanager
def _committing(db: Database, rate: int) -> Iterator[None]:
    script = db.cluster.directory / "probe.sql"
    script.write_text(_SCRIPT)
    options = ["--no-vacuum", "--protocol=prepared", "--time=3600", f"--rate={rate}"]
    with db.spawn("pgbench", *options, f"--file={script}", stdout=subprocess.DEVNULL) as pgbench:
        try:
            yield
        finally:
            pgbench.terminate()
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
    wait_until(lambda: db.value(sessions) == 0, what="pgbench's session to end")


@contextmanager
def probing(db: Database, kafka: Kafka, topic: str, rate: int) -> Iterator[list[Arrival]]:
    """Enters once rows arrive. On exit the list has every row that was committed."""
    arrivals: list[Arrival] = []
    stop = Event()
    consumer = Thread(target=_consume, args=[kafka, topic, arrivals, stop])
    consumer.start()
    try:
        with _committing(db, rate):
            wait_until(lambda: arrivals, what="the first probe")
            yield arrivals
        committed = db.value(f"SELECT count(*) FROM {TABLE}")
        wait_until(lambda: len(arrivals) >= committed, what="the last probe")
    finally:
        stop.set()
        consumer.join()
    check_count("the probe", kafka.stored_records(topic), committed)
