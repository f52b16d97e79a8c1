"""Times several drainers on the same backlogs, and reports them side by side."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from harness import Kafka

from .drainers import Backlog, Drainer, Stopwatch
from .drainers.bare import BareProducer
from .drainers.ces import Ces
from .report import Ratio, number
from .rig import Rig
from .shapes import Shape

# At this share of a bare producer's rate, the broker is the limit and not ces.
BROKER_BOUND = 0.8


@dataclass
class Result:
    """One drainer's runs on one shape. The figures are medians."""

    drainer: Drainer
    changes: int = 0
    runs: list[Stopwatch] = field(default_factory=list)
    # With what the clock leaves out, such as a start.
    seconds_spent: float = 0

    @property
    def seconds(self) -> float:
        return statistics.median(run.seconds for run in self.runs)

    @property
    def rate(self) -> float:
        """Thousands of row changes a second."""
        return self.changes / self.seconds / 1000

    @property
    def cpu(self) -> float:
        """Microseconds for each change."""
        return statistics.median(run.cpu_seconds for run in self.runs) / self.changes * 1e6

    @property
    def memory(self) -> float:
        """Megabytes at the peak."""
        return statistics.median(run.peak_memory for run in self.runs) / 2**20

    def spread(self) -> str:
        rates = [self.changes / run.seconds / 1000 for run in self.runs]
        if len(rates) == 1:
            return "one run"
        return f"{number(min(rates))} to {number(max(rates))} in {len(rates)} runs"


# By drainer's name, the fastest first.
Results = dict[str, Result]


def compare(
    rig: Rig,
    title: str,
    drainers: Sequence[Drainer],
    *,
    targets: Mapping[str, float] | None = None,
    shape_targets: Mapping[str, Mapping[str, float]] | None = None,
    kafka: Kafka | None = None,
    shapes: Sequence[Shape] | None = None,
    then: Callable[[Shape, Results], None] | None = None,
) -> None:
    """targets gives, by a drainer's name, how many times as fast ces is meant to be.

    shape_targets replaces them for the shapes that it names. The topics of kafka are deleted after
    each run, which may fill gigabytes. then() may add to each shape's table.
    """
    drainers = [drainer for drainer in drainers if rig.wants(drainer.name)]
    if not rig.wants(Ces.name):
        drainers = [drainer for drainer in drainers if not drainer.follows_ces]
    for shape in (shapes or rig.shapes) if drainers else []:
        rig.report.table(f"{title}: {shape.name}")
        results = measure(rig, shape, drainers, rig.scale, rig.runs, kafka)
        _report(rig, results, (shape_targets or {}).get(shape.name, targets or {}))
        if then:
            then(shape, results)


def measure(
    rig: Rig,
    shape: Shape,
    drainers: Sequence[Drainer],
    scale: float,
    runs: int,
    kafka: Kafka | None = None,
) -> Results:
    """Repeats only each tool's fastest variant, and a peer only until its time budget is spent."""
    contenders = [Result(drainer) for drainer in drainers]
    best: Results = {}
    for _ in range(runs):
        _run_once(rig, shape, scale, contenders)
        if kafka:
            kafka.delete_all_topics()
        for result in sorted(contenders, key=lambda result: result.seconds):
            best.setdefault(result.drainer.name, result)
        contenders = [result for result in best.values() if _deserves_another_run(rig, result)]
        if not contenders:
            break
    return dict(sorted(best.items(), key=lambda item: item[1].seconds))


def measure_in_turns(
    rig: Rig, cases: Mapping[str, tuple[Shape, Ces]], kafka: Kafka | None = None
) -> Results:
    """Each case is one way to run ces. A slow spell of the machine's falls on all alike."""
    results = {name: Result(drainer) for name, (_, drainer) in cases.items()}
    for _ in range(rig.runs):
        for name, (shape, drainer) in cases.items():
            single = measure(rig, shape, [drainer], rig.scale, 1, kafka)[Ces.name]
            results[name].changes = single.changes
            results[name].runs += single.runs
    return results


def _deserves_another_run(rig: Rig, result: Result) -> bool:
    return result.drainer.name == Ces.name or result.seconds_spent < rig.budget


def _run_once(rig: Rig, shape: Shape, scale: float, results: Sequence[Result]) -> None:
    """ces stores its position and drains a backlog only once, so each run writes its own."""
    with rig.database() as db:
        tables = shape.create(db, scale)
        for table in tables:
            db.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        # Autovacuum is off, and without statistics a peer reads large catalogs slowly.
        db.execute("ANALYZE")

        # ces writes to tables of its own. First in and last out, it keeps them from the others.
        results = sorted(results, key=lambda result: result.drainer.name != Ces.name)
        for result in results:
            result.drainer.shape = shape
            result.drainer.prepare(db, tables)
        changes = shape.write(db, scale)
        backlog = Backlog(db, changes, db.value("SELECT pg_current_wal_lsn()::text"))

        results.reverse()
        for result in sorted(results, key=lambda result: result.drainer.follows_ces):
            stopwatch, start = Stopwatch(db.cluster), time.monotonic()
            check_count(result.drainer.name, result.drainer.drain(backlog, stopwatch), changes)
            result.changes = changes
            result.runs.append(stopwatch)
            result.seconds_spent += time.monotonic() - start


def check_count(name: str, arrived: int, expected: int) -> None:
    if arrived != expected:
        raise SystemExit(f"{name} delivered {arrived:,} of {expected:,} changes")


def _report(rig: Rig, results: Results, targets: Mapping[str, float]) -> None:
    ces, bare = results.get(Ces.name), results.get(BareProducer.name)
    excuse = ""
    if ces and bare and ces.rate >= BROKER_BOUND * bare.rate:
        excuse = f"ces reaches {BROKER_BOUND:.0%} of the bare producer"

    for name, result in results.items():
        ratio = None
        if ces and result is not ces:
            ratio = Ratio(ces.rate / result.rate, at_least=targets.get(name), excuse=excuse)
        note = f"{result.drainer.description}; {result.spread()}"
        rig.report.figure(name, result.rate, "k changes/s", ratio, note)
