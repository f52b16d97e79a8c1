"""From a commit to a consumer of Apache Kafka, at 1,000 transactions a second."""

import statistics
from collections.abc import Callable
from typing import Any

from harness import Database, Stream, wait_until
from harness.debezium import Debezium

from .. import probe
from ..drainers import PARTITIONS, TIMEOUT, debezium
from ..probe import Arrival
from ..report import Ratio
from ..rig import Rig
from ..shapes import scaled
from ..warm_up import warm_up

RATE = 1000
TRANSACTIONS = 10_000
# Left out, as the first transactions also pay for connections and compilation.
LEAD_IN = 3000


def _arrivals(rig: Rig, db: Database, topic: str) -> list[Arrival]:
    lead_in, measured = (scaled(count, min(rig.scale, 1)) for count in (LEAD_IN, TRANSACTIONS))
    with probe.probing(db, rig.kafka, topic, RATE) as arrivals:
        wait_until(lambda: len(arrivals) >= lead_in + measured, TIMEOUT)
    return arrivals[lead_in:]


def through_ces(rig: Rig, db: Database, **options: Any) -> list[Arrival]:
    db.execute("CREATE EXTENSION ces")
    with rig.workers_enabled():
        stream = Stream.create(db, rig.kafka, probe.TABLE, partitions=PARTITIONS, **options)
        stream.wait_for_delivery()
        return _arrivals(rig, db, stream.topic)


def _through_debezium(rig: Rig, db: Database) -> list[Arrival]:
    prefix = rig.kafka.unused_topic_name()
    topic = f"{prefix}.public.{probe.TABLE}"
    rig.kafka.create_topic(topic, PARTITIONS)
    with Debezium.prepare(rig.connect, db, [probe.TABLE]) as connector:
        connector.start(prefix, debezium.LATENCY)
        connector.wait_until_streaming()
        return _arrivals(rig, db, topic)


def arrivals_by(rig: Rig, path: Callable[[Rig, Database], list[Arrival]]) -> list[Arrival]:
    with rig.database() as db:
        probe.create_table(db)
        return path(rig, db)


def run(rig: Rig) -> None:
    warm_up(rig)
    rig.report.table(f"Commit to consumer at {RATE:,} transactions a second")
    ours, theirs = [], []
    for _ in range(rig.runs):
        ours.append(arrivals_by(rig, through_ces))
        if rig.wants("Debezium"):
            theirs.append(arrivals_by(rig, _through_debezium))

    for name, rank in {"median": 50, "99th percentile": 99}.items():
        ces = statistics.median(probe.percentile(run, rank) for run in ours)
        rig.report.figure(f"{name}, ces", ces, "ms", note=f"{len(ours[0]):,} transactions a run")
        if theirs:
            peer = statistics.median(probe.percentile(run, rank) for run in theirs)
            ratio = Ratio(ces / peer, at_most=0.5)
            rig.report.figure(f"{name}, Debezium", peer, "ms", ratio, "tuned for latency")
            rig.report.plot(f"Commit to consumer, {name}, ms", {"ces": ces, "Debezium": peer})
