"""Ten times the input, for each shape and each feature. But for TLS, the broker is the mock."""

from collections.abc import Callable
from functools import partial
from statistics import median

from harness import Kafka, Stream
from harness.capture import Capture

from .. import change_table
from ..comparison import check_count, measure
from ..drainers import PARTITIONS, TIMEOUT
from ..drainers.ces import Ces
from ..drainers.filtered import Filtered
from ..drainers.secured import SecuredCes
from ..report import Ratio, number
from ..rig import Rig
from ..shapes import Shape, bulk
from ..stopwatch import Stopwatch, timed
from ..warm_up import secured_kafka

# Room for the allocator's noise, and far below what a leak would take.
FLAT = 1.25

# What each step of a job took, by its name.
Costs = dict[str, Stopwatch]


def run(rig: Rig) -> None:
    rig.report.table("Ten times the input, and its ratio to the usual input")
    for shape in rig.shapes:
        _compare(rig, partial(_drain, rig, shape.name, shape, Ces(rig.mock), None))
    if bulk.SHAPE not in rig.shapes:
        return

    variants = {name: Ces(rig.mock, encoding=name) for name in ("Binary", "Protobuf", "Debezium")}
    for name, ces in (variants | {"row filter": Filtered(rig.mock)}).items():
        _compare(rig, partial(_drain, rig, f"Bulk, {name}", bulk.SHAPE, ces, None))
    with secured_kafka(rig) as kafka:
        _compare(rig, partial(_drain, rig, "Bulk, TLS", bulk.SHAPE, SecuredCes(kafka), kafka))
    with rig.workers_enabled():
        _compare(rig, partial(_snapshot, rig))
        _compare(rig, partial(_capture, rig))


def _compare(rig: Rig, job: Callable[[float], Costs]) -> None:
    """job takes a scale."""
    usual = [job(rig.scale) for _ in range(rig.runs)]
    for step, large in job(rig.scale * 10).items():
        seconds = median(costs[step].seconds for costs in usual)
        _report(rig, f"{step}, time", seconds, large.seconds, "s", 11)
        if large.peak_memory:
            memory = median(costs[step].peak_memory for costs in usual) / 2**20
            _report(rig, f"{step}, peak memory", memory, large.peak_memory / 2**20, "MB", FLAT)


def _report(rig: Rig, name: str, before: float, after: float, unit: str, most: float) -> None:
    ratio = Ratio(after / before, at_most=most)
    rig.report.figure(name, after, unit, ratio, f"from {number(before)} {unit}")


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

        stopwatch = timed(send, stream.worker_pid())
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
    # Counting whole rows has every column computed, and none sent.
    query = f"SELECT count(c) FROM {capture.function(kind)}(%s, %s, 'all') AS c"
    return timed(
        lambda: check_count(f"{kind} changes", db.value(query, *lsns), rows),
        db.value("SELECT pg_backend_pid()"),
    )
