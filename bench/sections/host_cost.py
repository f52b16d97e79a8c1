"""What streaming costs the database's host for each pgbench transaction, at 1,000 a second."""

import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from harness import Database, Stream, wait_until

from ..comparison import check_count
from ..drainers import PARTITIONS, Backlog, Stopwatch
from ..drainers.pgoutput import Pgoutput
from ..report import Ratio
from ..rig import Rig
from ..shapes import oltp, scaled
from ..stopwatch import server_cpu_seconds

RATE = 1000
TRANSACTIONS = 4000
SMALL_DATABASE = 0.1


class _Load:
    """A database with pgbench's tables, and the transactions to run in it."""

    def __init__(self, rig: Rig, db: Database) -> None:
        self.rig = rig
        self.db = db
        self.tables = oltp.create(db, SMALL_DATABASE)
        self.transactions = scaled(TRANSACTIONS, rig.scale)
        self.changes = self.transactions * oltp.CHANGES_PER_TRANSACTION

    def keep_old_rows(self) -> None:
        for table in self.tables:
            self.db.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")

    def run(self, *options: str) -> None:
        count = f"--transactions={self.transactions}"
        self.db.run("pgbench", "--no-vacuum", "--protocol=prepared", count, *options)

    def cpu(self, wait_for_stream: Callable[[], object] = lambda: None) -> float:
        """The microseconds of all the server's processes, for each transaction."""
        before = server_cpu_seconds(self.db.cluster)
        self.run(f"--rate={RATE}")
        wait_for_stream()
        return (server_cpu_seconds(self.db.cluster) - before) / self.transactions * 1e6

    def wal(self) -> float:
        """The bytes for each transaction."""
        before = self.db.value("SELECT pg_current_wal_insert_lsn()::text")
        self.run()
        written = self.db.value("SELECT pg_current_wal_insert_lsn() - %s::pg_lsn", before)
        return float(written) / self.transactions


def _with_walsender(load: _Load) -> float:
    db, pgoutput = load.db, Pgoutput(tcp=True)
    pgoutput.prepare(db, load.tables)
    with ThreadPoolExecutor() as pool:
        client = pool.submit(pgoutput.drain, Backlog(db, load.changes, ""), Stopwatch())
        wait_until(lambda: db.value("SELECT count(*) FROM pg_stat_replication"), what="a walsender")
        cpu = load.cpu(client.result)
    check_count(pgoutput.name, client.result(), load.changes)
    return cpu


def _with_ces(load: _Load) -> float:
    load.db.execute("CREATE EXTENSION ces")
    with load.rig.workers_enabled():
        stream = Stream.create(load.db, load.rig.mock, *load.tables, partitions=PARTITIONS)
        stream.wait_for_delivery()
        cpu = load.cpu(stream.wait_for_delivery)
    check_count("ces", load.rig.mock.count(stream.topic), load.changes)
    return cpu


def _measure(rig: Rig, way: Callable[[_Load], float], *, old_rows: bool = True) -> float:
    with rig.database() as db:
        load = _Load(rig, db)
        if old_rows:
            load.keep_old_rows()
        return way(load)


def run(rig: Rig) -> None:
    rig.report.table(f"The server's CPU for a pgbench transaction, at {RATE:,} a second")
    ways = (_Load.cpu, _with_walsender, _with_ces)
    runs = [[_measure(rig, way) for way in ways] for _ in range(rig.runs)]
    alone, walsender, ces = map(statistics.median, zip(*runs, strict=True))
    rig.report.figure("with no streaming", alone, "µs", note="all three log full old rows")
    rig.report.figure("added by ces", ces - alone, "µs", note="delivering to the mock broker")
    ratio = Ratio((ces - alone) / (walsender - alone), at_most=1) if walsender > alone else None
    rig.report.figure("added by a walsender", walsender - alone, "µs", ratio, "pgoutput over TCP")

    rig.report.table("WAL for a pgbench transaction")
    keys, full = (_measure(rig, _Load.wal, old_rows=old_rows) for old_rows in (False, True))
    rig.report.figure("full old rows, as ces sets", full, "bytes")
    rig.report.figure("default replica identity", keys, "bytes", Ratio(full / keys))
