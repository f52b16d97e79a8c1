"""What the writes to a table that nobody streams cost the worker, and the tables that it does."""

import statistics
import time

from harness import Database, Stream, wait_until

from .. import probe
from ..comparison import check_count
from ..drainers import PARTITIONS, TIMEOUT
from ..report import Ratio
from ..rig import Rig
from ..shapes import bulk, scaled
from ..stopwatch import Stopwatch

# Rows in each transaction, and rows in all.
SIZES = [(1, 300_000), (1000, 1_000_000), (1_000_000, 1_000_000)]

PROBE_RATE = 200


def _write(db: Database, rows: int, total: int) -> None:
    db.execute(f"""
        DO $$ BEGIN
            FOR low IN 1..{total} BY {rows} LOOP
                INSERT INTO orders SELECT {bulk.VALUES}
                FROM generate_series(low, least(low + {rows - 1}, {total})) AS i;
                COMMIT;
            END LOOP;
        END $$""")


def _spilled_megabytes(db: Database) -> float:
    return float(db.value("SELECT sum(spill_bytes) FROM pg_stat_replication_slots")) / 2**20


def _drain(rig: Rig, rows: int, total: int, *, is_tracked: bool) -> tuple[float, float]:
    """Returns the microseconds of CPU for each row, and the megabytes spilled."""
    with rig.database() as db:
        db.execute("CREATE EXTENSION ces")
        bulk.create(db, rig.scale)
        db.execute("CREATE TABLE last_row (id int PRIMARY KEY)")
        tables = ["last_row", "orders"] if is_tracked else ["last_row"]
        stream = Stream.create(db, rig.mock, *tables, partitions=PARTITIONS)
        _write(db, rows, total)
        db.execute("INSERT INTO last_row VALUES (1)")

        stopwatch = Stopwatch(db.cluster)
        with stopwatch.running(), rig.workers_enabled():
            stream.wait_for_delivery(TIMEOUT)
        check_count("ces", rig.mock.count(stream.topic), 1 + total * is_tracked)
        return stopwatch.cpu_seconds / total * 1e6, _spilled_megabytes(db)


def _costs(rig: Rig) -> None:
    rig.report.table("CPU for an untracked row, and for a tracked one")
    for rows, total in SIZES:
        total = scaled(total, rig.scale)
        tracked, untracked = (
            [_drain(rig, rows, total, is_tracked=is_tracked) for _ in range(rig.runs)]
            for is_tracked in (True, False)
        )
        ours, theirs = (statistics.median(cpu for cpu, _ in runs) for runs in (untracked, tracked))
        name = f"{min(rows, total):,} in a transaction"
        spilled = f"{max(megabytes for _, megabytes in untracked):.1f} MB spilled"
        rig.report.figure(f"{name}, untracked", ours, "µs", note=spilled)
        rig.report.figure(f"{name}, tracked", theirs, "µs", Ratio(ours / theirs, at_most=0.1))


def _delays(rig: Rig) -> None:
    total = scaled(1_000_000, rig.scale)
    rig.report.table(f"Commit to consumer beside an untracked transaction of {total:,} rows")
    with rig.database() as db, rig.workers_enabled():
        db.execute("CREATE EXTENSION ces")
        bulk.create(db, rig.scale)
        probe.create_table(db)
        stream = Stream.create(db, rig.kafka, probe.TABLE, partitions=PARTITIONS)
        with probe.probing(db, rig.kafka, stream.topic, PROBE_RATE) as arrivals:
            wait_until(lambda: len(arrivals) >= PROBE_RATE, what="the probes to settle")
            start = time.time()
            _write(db, total, total)
            committed = len(arrivals)
            wait_until(lambda: len(arrivals) >= committed + PROBE_RATE, what="later probes")

    beside = [arrival for arrival in arrivals if arrival.sent >= start]
    worst = max(arrival.received - arrival.sent for arrival in beside) * 1000
    rig.report.figure("median", probe.percentile(beside, 50), "ms")
    rig.report.figure("worst", worst, "ms", Ratio(worst / 50, at_most=1), "against 50 ms")


def run(rig: Rig) -> None:
    _costs(rig)
    _delays(rig)
