"""Times several drainers on the same backlogs, and prints them side by side."""

import statistics
import sys
from collections.abc import Mapping, Sequence

from harness import Database, Kafka, wait_until

from .drainers import Backlog, Drainer, Stopwatch
from .drainers.ces import Ces
from .rig import Rig
from .shapes import Shape

# Row changes a second, one for each run.
Rates = dict[Drainer, list[float]]


def compare(
    rig: Rig,
    title: str,
    drainers: Sequence[Drainer],
    *,
    targets: Mapping[str, float] | None = None,
    kafka: Kafka | None = None,
) -> None:
    """targets gives, by a drainer's name, how many times faster ces is meant to be.

    The topics of kafka are deleted after each run, which may fill gigabytes.
    """
    drainers = [drainer for drainer in drainers if not rig.only or drainer.name in rig.only]
    if not drainers:
        return
    for shape in rig.shapes:
        rates: Rates = {drainer: [] for drainer in drainers}
        print(f"\n{title}: {shape.name}", flush=True)
        for run in range(rig.runs):
            if sys.stderr.isatty():
                print(f"  run {run + 1} of {rig.runs}", end="\r", file=sys.stderr)
            _run_once(rig, shape, rates)
            if kafka:
                kafka.delete_all_topics()
        _report(rates, targets or {})


def _run_once(rig: Rig, shape: Shape, rates: Rates) -> None:
    """ces stores its position and drains a backlog only once, so each run writes its own."""
    db = rig.cluster.create_database(extension=False)
    tables = shape.create(db, rig.scale)
    for table in tables:
        db.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")

    # ces writes to tables of its own. First in and last out, it keeps them from the others.
    drainers = sorted(rates, key=lambda drainer: drainer.name != Ces.name)
    for drainer in drainers:
        drainer.prepare(db, tables)
    changes = shape.write(db, rig.scale)
    backlog = Backlog(db, changes, db.value("SELECT pg_current_wal_lsn()::text"))

    for drainer in reversed(drainers):
        stopwatch = Stopwatch()
        arrived = drainer.drain(backlog, stopwatch)
        if arrived != changes:
            raise SystemExit(f"{drainer.name} delivered {arrived:,} of {changes:,} changes")
        rates[drainer].append(changes / stopwatch.seconds)
    _drop(db)


def _drop(db: Database) -> None:
    walsenders = "SELECT count(*) FROM pg_stat_replication"
    wait_until(lambda: db.value(walsenders) == 0, what="the walsenders to exit")
    db.drop()
    db.cluster.check_no_crash()


def _report(rates: Rates, targets: Mapping[str, float]) -> None:
    medians = {drainer: statistics.median(runs) for drainer, runs in rates.items()}
    fastest = {drainer.name: drainer for drainer in sorted(medians, key=medians.__getitem__)}
    ces = fastest.get(Ces.name)

    print(f"  {'':10}{'k changes/s':>12}{'range':>18}{'ces is':>10}")
    for name, drainer in reversed(fastest.items()):
        spread = f"{min(rates[drainer]) / 1000:,.0f} to {max(rates[drainer]) / 1000:,.0f}"
        times, verdict = "", ""
        if ces and drainer is not ces:
            ratio = medians[ces] / medians[drainer]
            times = f"{ratio:.2f}x"
            if name in targets:
                verdict = f"; target {targets[name]:g}x "
                verdict += "met" if ratio >= targets[name] else "MISSED"
        figures = f"{medians[drainer] / 1000:>12,.0f}{spread:>18}{times:>10}"
        print(f"  {name:10}{figures}   {drainer.description}{verdict}", flush=True)
