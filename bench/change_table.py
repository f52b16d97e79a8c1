"""Fills a change table with Bulk's rows, and cleans it, on the clock."""

from harness import Database, wait_until
from harness.capture import Capture

from .shapes import bulk
from .stopwatch import Stopwatch, timed

_WORKER = """SELECT pid FROM pg_stat_activity
             WHERE backend_type = 'ces capture worker' AND datname = current_database()"""


def fill(db: Database, scale: float) -> tuple[Capture, int, Stopwatch]:
    """Also returns the number of rows."""
    db.execute("CREATE EXTENSION ces")
    (table,) = bulk.create(db, scale)
    capture = Capture.create(db, table)
    capture.scan()
    db.call("sys.sp_cdc_stop_job")
    rows = bulk.write(db, scale)

    capturing = timed(capture.scan, db.value(_WORKER), cluster=db.cluster)
    stored = db.value(f"SELECT count(*) FROM {capture.table}")
    if stored != rows:
        raise SystemExit(f"captured {stored:,} of {rows:,} changes")
    return capture, rows, capturing


def clean(capture: Capture) -> Stopwatch:
    """Ages all the changes but one past their retention, and times the job."""
    db = capture.db
    aged = capture.scan()
    db.execute("DELETE FROM orders WHERE id = 1")
    capture.scan()
    expire = "UPDATE cdc.lsn_time_mapping SET tran_end_time = tran_end_time - interval '1 year'"
    db.execute(f"{expire} WHERE start_lsn <= %s", aged)

    def work() -> None:
        db.call("sys.sp_cdc_start_job", "cleanup")
        is_done = "SELECT count(*) = 1 FROM cdc.lsn_time_mapping"
        wait_until(lambda: db.value(is_done), 600, "cleanup")

    cleaning = timed(work, cluster=db.cluster)
    if db.value(f"SELECT count(*) FROM {capture.table}") != 1:
        raise SystemExit("cleanup left expired changes")
    return cleaning
