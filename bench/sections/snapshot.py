"""Sending Bulk's million existing rows to Apache Kafka. ces streams live changes meanwhile."""

import statistics
import time

from harness import Database, Stream
from harness.debezium import Debezium

from .. import probe
from ..comparison import check_count
from ..drainers import PARTITIONS, TIMEOUT, debezium
from ..probe import Arrival
from ..report import Ratio
from ..rig import Rig
from ..shapes import bulk
from ..warm_up import warm_up

LIVE_RATE = 100
MAX_LIVE_MEDIAN_MS = 5

# Untimed: a snapshot takes both JVMs through code that a drain has not had compiled.
WARM_UP_ROUNDS = 1


def _create_topic(rig: Rig, prefix: str, table: str) -> str:
    topic = f"{prefix}.public.{table}"
    rig.kafka.create_topic(topic, PARTITIONS)
    return topic


def _with_ces(
    rig: Rig, db: Database, table: str, rows: int, encoding: str
) -> tuple[float, list[Arrival]]:
    """Returns the rows a second, and the live rows that were committed meanwhile."""
    prefix = rig.kafka.unused_topic_name()
    topic, live_topic = (_create_topic(rig, prefix, name) for name in (table, probe.TABLE))
    probe.create_table(db)
    topics = prefix + ".{schema}.{table}"
    stream = Stream.create(
        db, rig.kafka, table, probe.TABLE, topic=topics, group=prefix, encoding=encoding
    )

    with probe.probing(db, rig.kafka, live_topic, LIVE_RATE) as arrivals:
        start = time.time()
        db.call("ces.snapshot", stream.group, table)
        stream.wait_for_delivery(TIMEOUT)
        end = time.time()
    check_count("ces", rig.kafka.count(topic), rows)

    # So that Debezium has the server to itself.
    db.call("sys.sp_disable_event_stream")
    db.execute(f"DROP TABLE {probe.TABLE}")
    rig.kafka.delete_all_topics()
    return rows / (end - start), [arrival for arrival in arrivals if start <= arrival.sent <= end]


def _with_debezium(rig: Rig, db: Database, table: str, rows: int) -> float:
    """Its clock starts at its first record, and it has no live changes to send."""
    prefix = rig.kafka.unused_topic_name()
    count = debezium.counter(rig.kafka, [_create_topic(rig, prefix, table)])
    with Debezium.prepare(rig.connect, db, [table]) as connector:
        connector.start(prefix, {**debezium.THROUGHPUT, "snapshot.mode": "initial"})
        debezium.wait_for_count(connector, count, 1)
        start = time.perf_counter()
        debezium.wait_for_count(connector, count, rows)
        seconds = time.perf_counter() - start
    check_count("Debezium", count(), rows)
    rig.kafka.delete_all_topics()
    return rows / seconds


def run(rig: Rig) -> None:
    warm_up(rig)
    rig.report.table("Snapshot into Apache Kafka: Bulk")
    with rig.database() as db:
        (table,) = bulk.create(db, rig.scale)
        rows = bulk.write(db, rig.scale)
        db.execute(f"VACUUM ANALYZE {table}")
        db.execute("CREATE EXTENSION ces")
        peers, runs, alike = [], [], []
        with rig.workers_enabled():
            # In turns, so that a slow spell of the machine's falls on all alike.
            for _ in range(WARM_UP_ROUNDS + rig.runs):
                if rig.wants("Debezium"):
                    peers.append(_with_debezium(rig, db, table, rows))
                runs.append(_with_ces(rig, db, table, rows, "JSON"))
                alike.append(_with_ces(rig, db, table, rows, "Debezium"))

    peers, runs, alike = peers[WARM_UP_ROUNDS:], runs[WARM_UP_ROUNDS:], alike[WARM_UP_ROUNDS:]
    peer = statistics.median(peers) if peers else None
    ces = statistics.median(rate for rate, _ in runs)
    rig.report.figure("ces", ces / 1000, "k rows/s")
    if peer:
        rig.report.figure("Debezium", peer / 1000, "k rows/s", Ratio(ces / peer, at_least=5))
        bars = {"ces": ces / 1000, "Debezium": peer / 1000}
        rig.report.plot("Snapshot into Apache Kafka, thousand rows a second", bars)

    same = statistics.median(rate for rate, _ in alike)
    ratio = Ratio(same / peer) if peer else None
    note = "the same records as Debezium's; the ratio is to Debezium"
    rig.report.figure("ces, in Debezium's encoding", same / 1000, "k rows/s", ratio, note)

    live = [arrival for _, arrivals in runs for arrival in arrivals]
    for name, rank in {"median": 50, "99th percentile": 99}.items() if live else []:
        note = f"commit to consumer, of {len(live):,} committed during the snapshots"
        delay = probe.percentile(live, rank)
        ratio = Ratio(delay / MAX_LIVE_MEDIAN_MS, at_most=1) if rank == 50 else None
        note += f"; against {MAX_LIVE_MEDIAN_MS} ms" if ratio else ""
        rig.report.figure(f"live changes, {name}", delay, "ms", ratio, note)
