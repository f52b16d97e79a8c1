"""What tracking costs the session that updates one integer beside a value of some size."""

import statistics
from pathlib import Path

from harness import Database, Stream

from ..report import Ratio
from ..rig import Rig
from ..shapes import scaled

SIZES = {"no value": 0, "100 B": 100, "6 kB": 6_000, "100 kB": 100_000, "1 MB": 1_000_000}
TABLES = ("untracked", "by_key", "by_row")
ROWS = 20
UPDATES = 2000
ROUNDS_PER_RUN = 4

# The full identity gets only as many updates as log this much.
MAX_BYTES = 20_000_000


def _cpu_nanoseconds(pid: int) -> int:
    """Time on a processor, so waiting for one on a busy machine does not count."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def _create(db: Database, stream: Stream, size: int) -> None:
    for table in TABLES:
        db.execute(f"""
            CREATE TABLE {table} (id int PRIMARY KEY, n int, doc text) WITH (fillfactor = 50);
            ALTER TABLE {table} ALTER doc SET STORAGE EXTERNAL;
            INSERT INTO {table} SELECT i - 1, 0, nullif(repeat('x', {size}), '')
            FROM generate_series(1, {ROWS}) AS i""")
    stream.add("by_key", replica_identity="key")
    stream.add("by_row")


def _update(db: Database, table: str, count: int) -> tuple[float, float]:
    """The microseconds and the bytes of WAL for each transaction."""
    pid, lsn = db.rows("SELECT pg_backend_pid(), pg_current_wal_insert_lsn()::text")[0]
    before = _cpu_nanoseconds(pid)
    db.execute(f"""
        DO $$ BEGIN
            FOR i IN 1..{count} LOOP
                UPDATE {table} SET n = n + 1 WHERE id = mod(i, {ROWS});
                COMMIT;
            END LOOP;
        END $$""")
    cpu = _cpu_nanoseconds(pid) - before
    written = db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", lsn)
    return cpu / count / 1000, float(written) / count


def _measure(rig: Rig, size: int) -> dict[str, list[float]]:
    """The tables take turns, so that a drift in the machine's speed falls on all alike."""
    counts = dict.fromkeys(TABLES, scaled(UPDATES, rig.scale))
    counts["by_row"] = min(counts["by_row"], MAX_BYTES // (size + 1))
    with rig.database() as db:
        db.execute("CREATE EXTENSION ces")
        _create(db, Stream.create(db, rig.mock), size)
        rounds = [
            {table: _update(db, table, counts[table]) for table in TABLES}
            for _ in range(rig.runs * ROUNDS_PER_RUN)
        ]
    return {
        table: [statistics.median(figures[table][i] for figures in rounds) for i in range(2)]
        for table in TABLES
    }


def run(rig: Rig) -> None:
    results = {name: _measure(rig, size) for name, size in SIZES.items()}
    for i, (title, unit) in enumerate([("The writer's CPU", "µs"), ("WAL", "bytes")]):
        rig.report.table(f"{title} for an update of one integer, untracked, and tracked over that")
        for name, result in results.items():
            untracked, by_key, by_row = (result[table][i] for table in TABLES)
            ratio = Ratio(by_key / untracked, at_most=1.1)
            note = f"the key identity; the full one takes {by_row / untracked:,.2f}x"
            rig.report.figure(f"beside {name}", untracked, unit, ratio, note)
