"""Change data capture: how fast it fills and cleans a change table, and what writers pay."""

from collections.abc import Callable
from statistics import median

from harness import Database
from harness.capture import Capture

from .. import change_table
from ..report import Ratio
from ..rig import Rig
from ..shapes import HEADLINE, Shape
from ..stopwatch import Stopwatch, timed

# What people write in the place of CDC: a typed audit table, with one index as a change table has.
AUDIT = """
    CREATE TABLE {table}_audit (change_id bigserial PRIMARY KEY, operation int, LIKE {table});
    CREATE FUNCTION {table}_audit() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_OP <> 'INSERT' THEN
            INSERT INTO {table}_audit VALUES (DEFAULT, 1, OLD.*);
        END IF;
        IF TG_OP <> 'DELETE' THEN
            INSERT INTO {table}_audit VALUES (DEFAULT, 2, NEW.*);
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON {table}
    FOR EACH ROW EXECUTE FUNCTION {table}_audit()"""

# The writers' comparison runs three times as often as the rest.
WRITER_SCALE = 0.3


def run(rig: Rig) -> None:
    if not rig.wants("ces"):
        return
    with rig.workers_enabled():
        _drain_and_clean(rig)
        for shape in rig.shapes:
            if shape.name in HEADLINE:
                _writer_cost(rig, shape)


def _drain_and_clean(rig: Rig) -> None:
    runs = []
    for _ in range(rig.runs):
        with rig.database() as db:
            runs.append(_rates(db, rig.scale))
    capture, insert, cleanup = map(median, zip(*runs, strict=True))

    rig.report.table("Change data capture: filling and cleaning a change table")
    rig.report.figure("Capture, from the log", capture, "k rows/s")
    rig.report.figure(
        "INSERT ... SELECT of the same rows",
        insert,
        "k rows/s",
        Ratio(capture / insert, at_least=1),
        "from the change table, into one with the same index",
    )
    note = "the ratio is to capture"
    rig.report.figure("Cleanup", cleanup, "k rows/s", Ratio(cleanup / capture, at_least=1), note)


def _rates(db: Database, scale: float) -> tuple[float, float, float]:
    capture, rows, capturing = change_table.fill(db, scale)
    db.execute(f"CREATE TABLE twin (LIKE {capture.table} INCLUDING INDEXES)")
    inserting = timed(lambda: db.execute(f"INSERT INTO twin TABLE {capture.table}"))
    cleaning = change_table.clean(capture)
    thousands = rows / 1000
    return (
        thousands / capturing.seconds,
        thousands / inserting.seconds,
        thousands / cleaning.seconds,
    )


def _untracked(db: Database, table: str) -> None:
    pass


def _captured(db: Database, table: str) -> None:
    Capture.create(db, table)


def _audited(db: Database, table: str) -> None:
    db.execute(AUDIT.format(table=table))


def _writing(rig: Rig, shape: Shape, track: Callable[[Database, str], None]) -> float:
    """The writer's elapsed microseconds for a change, while any capture runs beside it."""
    scale = rig.scale * WRITER_SCALE
    with rig.database() as db:
        db.execute("CREATE EXTENSION ces")
        for table in shape.create(db, scale):
            track(db, table)
        stopwatch = Stopwatch()
        with stopwatch.running():
            changes = shape.write(db, scale)
    return stopwatch.seconds / changes * 1e6


def _writer_cost(rig: Rig, shape: Shape) -> None:
    ways = _untracked, _captured, _audited
    runs = [[_writing(rig, shape, way) for way in ways] for _ in range(rig.runs)]
    untracked, captured, audited = map(median, zip(*runs, strict=True))

    rig.report.table(f"Change data capture: the writer's time, {shape.name}")
    rig.report.figure("Untracked", untracked, "µs a change")
    rig.report.figure("Captured", captured, "µs a change")
    ratio = Ratio((captured - untracked) / (audited - untracked), at_most=0.2)
    note = "the ratio is of the time that each adds"
    rig.report.figure("PL/pgSQL audit trigger", audited, "µs a change", ratio, note)
