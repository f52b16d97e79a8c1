"""Each option and routine of streaming, on a table and on one with ten times the rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness import Stream

from .. import tenfold
from ..comparison import check_count
from ..drainers import PARTITIONS, TIMEOUT
from ..rig import Rig
from ..shapes import insert, scaled
from ..stopwatch import Stopwatch

TRANSACTIONS = 1000
ROWS = 500
MOST_PEEKED = 100_000
DIGITS = 10_000
NUMBERS = 20

TABLE = """
    CREATE TABLE visits (id bigint PRIMARY KEY, clinic int NOT NULL, ticket text NOT NULL,
                         email text, fee numeric, seen timestamp, tags text[], scan text);
    ALTER TABLE visits ALTER scan SET STORAGE EXTERNAL"""
VALUES = """i, mod(i, 97), 'T-' || to_hex(i), 'pätient' || i || '@example.com', i / 7.0,
            timestamp '2020-02-29' + i * interval '61 s', ARRAY['a' || mod(i, 5), 'b "c"']"""

DEBEZIUM = {"encoding": "Debezium"}
MASKS = "email=hash, ticket=redact:2, fee=null"
SPELLINGS = "decimal.handling.mode=string, time.precision.mode=connect"
WORKERS = """SELECT pid FROM pg_stat_activity
             WHERE backend_type LIKE 'ces %worker' AND datname = current_database()"""


@dataclass(frozen=True)
class Feature:
    """A paused group has "rows" behind it, and "then" has run. "timed" is on the clock, and so
    is the delivery of all that the group has to send."""

    name: str
    group: Mapping[str, Any] = field(default_factory=dict)
    table: Mapping[str, object] = field(default_factory=dict)
    # With this, the rows are there before the table is added, and are no backlog.
    is_loaded: bool = False
    # Each row has a value of so many bytes, and there are fewer rows to match.
    scan_bytes: int = 0
    then: tuple[str, ...] = ()
    timed: str = ""
    # How many records each row gives.
    records: float = 1
    # Whether another group keeps up meanwhile, so that this one has to catch up.
    has_neighbour: bool = False


FEATURES = [
    Feature("A pause"),
    Feature("A pause beside a live group", has_neighbour=True),
    Feature("A pause, and VACUUM FULL", then=("VACUUM FULL",)),
    Feature("A pause, and REINDEX", then=("REINDEX DATABASE {database}",)),
    Feature("column_masks", table={"column_masks": MASKS}),
    Feature("key_columns", table={"key_columns": "clinic, ticket"}),
    Feature("flatten", DEBEZIUM | {"format_options": "flatten=true, add.fields=op"}),
    Feature("Debezium's other spellings", DEBEZIUM | {"format_options": SPELLINGS}),
    Feature("values=sqlserver", {"format_options": "values=sqlserver"}),
    Feature(
        "The key identity, TOASTed",
        table={"replica_identity": "key"},
        is_loaded=True,
        scan_bytes=6000,
        then=("UPDATE visits SET clinic = clinic + 1",),
    ),
    Feature("An exact snapshot", is_loaded=True, timed="SELECT ces.snapshot('g', exact => 1)"),
    Feature(
        "A filtered snapshot",
        is_loaded=True,
        timed="SELECT ces.snapshot('g', 'visits', row_filter => 'id % 2 = 0')",
        records=0.5,
    ),
    Feature(
        "A mirrored table's migration",
        DEBEZIUM | {"ddl_events": 1},
        {"snapshot": 1},
        is_loaded=True,
        timed="ALTER TABLE visits ADD paid boolean DEFAULT false, ALTER fee TYPE numeric(12, 2)",
    ),
    Feature(
        "TRUNCATE as deletes",
        DEBEZIUM | {"ddl_events": 1, "format_options": "skipped.operations=t"},
        is_loaded=True,
        timed="TRUNCATE visits",
        records=2,
    ),
]


def run(rig: Rig) -> None:
    rig.report.table("Each feature with ten times the rows, and its ratio to the usual number")
    jobs: list[Callable[[Rig, float], tenfold.Costs]] = [
        *(partial(_deliver, feature) for feature in FEATURES),
        _peek,
        _long_numbers,
    ]
    with rig.workers_enabled():
        for job in jobs:
            tenfold.compare(rig, partial(job, rig))


def _prepare(feature: Feature, stream: Stream, scale: float) -> int:
    """Leaves the group paused, and returns the number of rows."""
    db = stream.db
    scan = f"repeat(md5(i::text), {feature.scan_bytes // 32})"
    rows = ROWS // 10 if feature.scan_bytes else ROWS
    load = partial(insert, db, "visits", f"{VALUES}, {scan}", scaled(TRANSACTIONS, scale), rows)

    db.execute(TABLE)
    count = load() if feature.is_loaded else 0
    stream.add("visits", **feature.table)
    stream.wait_for_delivery(TIMEOUT)
    db.call("ces.pause_stream_group", stream.group)
    count = count or load()
    for statement in feature.then:
        db.execute(statement.format(database=db.name))
    return count


def _deliver(feature: Feature, rig: Rig, scale: float) -> tenfold.Costs:
    with rig.database() as db:
        db.execute("CREATE EXTENSION ces")
        stream = Stream.create(db, rig.mock, partitions=PARTITIONS, group="g", **feature.group)
        neighbour = Stream.create(db, rig.mock) if feature.has_neighbour else None
        rows = _prepare(feature, stream, scale)
        if neighbour:
            db.call("ces.wait_for_delivery", f"{TIMEOUT} s", neighbour.group)
        earlier = rig.mock.count(stream.topic)

        stopwatch = Stopwatch(db.cluster)
        watched: set[int] = set()
        with stopwatch.running():
            db.call("ces.resume_stream_group", stream.group)
            if feature.timed:
                db.execute(feature.timed)
            # A catch-up worker starts only now.
            for _ in range(TIMEOUT * 20):
                for pid in set(db.column(WORKERS)) - watched:
                    watched.add(pid)
                    stopwatch.watch(pid)
                if db.call("ces.wait_for_delivery", "50 ms"):
                    break
        expected = round(rows * feature.records)
        check_count(feature.name, rig.mock.count(stream.topic) - earlier, expected)
    return {feature.name: stopwatch}


def _peek(rig: Rig, scale: float) -> tenfold.Costs:
    with rig.database() as db:
        db.execute("CREATE EXTENSION ces")
        rows = _prepare(Feature("peek"), Stream.create(db, rig.mock, group="g"), scale)
        costs = {}
        twentieth = min(rows // 20, MOST_PEEKED)
        for name, events in ("ces.peek, 10 events", 10), ("ces.peek, a twentieth", twentieth):
            costs[name] = Stopwatch(db.cluster)
            with costs[name].running():
                seen = db.value("SELECT count(event) FROM ces.peek('g', %s, '1 h')", events)
            check_count(name, seen, events)
    return costs


def _long_numbers(rig: Rig, scale: float) -> tenfold.Costs:
    """Here it is each number that grows, to near the most that PostgreSQL allows."""
    digits = round(DIGITS * scale / rig.scale)
    with rig.database() as db:
        db.execute("CREATE EXTENSION ces; CREATE TABLE sums (id int PRIMARY KEY, total numeric)")
        stream = Stream.create(db, rig.mock, "sums", encoding="Debezium")
        stream.wait_for_delivery(TIMEOUT)
        stopwatch = Stopwatch(db.cluster)
        with stopwatch.running():
            insert(db, "sums", f"i, repeat('7', {digits})::numeric + i", 1, NUMBERS)
            stream.wait_for_delivery(TIMEOUT)
        check_count("ces", rig.mock.count(stream.topic), NUMBERS)
    return {"Debezium's decimals, by their digits": stopwatch}
