"""Ten times the input, for each shape and each feature. But for TLS, the broker is the mock."""

from dataclasses import replace
from functools import partial

from harness import Cluster, Kafka, Stream
from harness.capture import Capture

from .. import change_table
from ..comparison import check_count, measure
from ..drainers import PARTITIONS, TIMEOUT
from ..drainers.ces import Ces
from ..drainers.filtered import Filtered
from ..drainers.secured import SecuredCes
from ..rig import SETTINGS, Rig
from ..shapes import Shape, bulk
from ..stopwatch import Stopwatch, timed
from ..tenfold import Costs, compare
from ..warm_up import secured_kafka

# Otherwise only the smaller change table would fit in the shared buffers, and only the smaller
# backlog in the WAL files that an earlier one left.
ALIKE_FOR_BOTH = {"shared_buffers": "8MB", "wal_recycle": "off", "wal_init_zero": "off"}


def run(rig: Rig) -> None:
    rig.report.table("Ten times the input, and its ratio to the usual input")
    for shape in rig.shapes:
        compare(rig, partial(_drain, rig, shape.name, shape, Ces(rig.mock), None))
    if bulk.SHAPE not in rig.shapes:
        return

    variants = {name: Ces(rig.mock, encoding=name) for name in ("Binary", "Protobuf", "Debezium")}
    for name, ces in (variants | {"row filter": Filtered(rig.mock)}).items():
        compare(rig, partial(_drain, rig, f"Bulk, {name}", bulk.SHAPE, ces, None))
    with secured_kafka(rig) as kafka:
        compare(rig, partial(_drain, rig, "Bulk, TLS", bulk.SHAPE, SecuredCes(kafka), kafka))
    with rig.workers_enabled():
        compare(rig, partial(_snapshot, rig))

    with Cluster(SETTINGS | ALIKE_FOR_BOTH | {"ces.workers_enabled": "on"}) as cluster:
        apart = replace(rig)
        apart.cluster = cluster
        compare(rig, partial(_capture, apart))


def _drain(rig: Rig, name: str, shape: Shape, ces: Ces, kafka: Kafka | None, scale: float) -> Costs:
    (stopwatch,) = measure(rig, shape, [ces], scale, 1, kafka)[Ces.name].runs
    return {name: stopwatch}


def _snapshot(rig: Rig, scale: float) -> Costs:
    with rig.database() as db:
        (table,) = bulk.create(db, scale)
        rows = bulk.write(db, scale)
        db.execute(f"VACUUM ANALYZE {table}")
        db.execute("CREATE EXTENSION ces")
        stream = Stream.create(db, rig.mock, table, partitions=PARTITIONS)

        def send() -> None:
            db.call("ces.snapshot", stream.group, table)
            stream.wait_for_delivery(TIMEOUT)

        stopwatch = timed(send, stream.worker_pid(), cluster=db.cluster)
        check_count(Ces.name, rig.mock.count(stream.topic), rows)
    return {"Snapshot": stopwatch}


def _capture(rig: Rig, scale: float) -> Costs:
    with rig.database() as db:
        capture, rows, capturing = change_table.fill(db, scale)
        db.execute(f"VACUUM ANALYZE {capture.table}")
        return {
            "Capture": capturing,
            "All changes": _query(capture, "all", rows),
            "Net changes": _query(capture, "net", rows),
            "Cleanup": change_table.clean(capture),
        }


def _query(capture: Capture, kind: str, rows: int) -> Stopwatch:
    db, lsns = capture.db, (capture.min_lsn(), capture.scan())
    # A session keeps some of the memory that VACUUM took, which is more for the larger table.
    db.close()
    # Counting whole rows has every column computed, and none sent.
    query = f"SELECT count(c) FROM {capture.function(kind)}(%s, %s, 'all') AS c"
    return timed(
        lambda: check_count(f"{kind} changes", db.value(query, *lsns), rows),
        db.value("SELECT pg_backend_pid()"),
        cluster=db.cluster,
    )
