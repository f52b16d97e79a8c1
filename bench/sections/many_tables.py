"""What works on all of a database's tables at once, and what ces adds to one statement of DDL."""

import json
import time
from functools import partial
from statistics import median

from harness import Database, Stream

from .. import tenfold
from ..comparison import check_count
from ..drainers import TIMEOUT
from ..report import Ratio, number
from ..rig import Rig
from ..shapes import scaled
from ..stopwatch import Stopwatch

TABLES = 1000
# A transaction's locks must fit in the server's table of them.
MOST_TABLES = 400
STATEMENTS = 50

COLUMNS = "id int PRIMARY KEY, code varchar(12), total numeric(9, 2), changed timestamptz"
CONNECTOR = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "name": "shop",
    "topic.prefix": "shop",
    "schema.include.list": "app",
    "column.exclude.list": "app[.].*[.]code",
    "key.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
}
APPLY = "SELECT count(*) FROM ces.apply(%({})s)"
DELIVER = f"SELECT ces.wait_for_delivery('{TIMEOUT} s')"

# In order. A step without a name is not timed, and one with {} runs for each table.
STEPS = [
    ("ces.from_debezium", "SELECT ces.from_debezium(%(connector)s, 'localhost:9092')"),
    ("ces.apply, tables by name", APPLY.format("named")),
    ("ces.apply, with nothing to do", APPLY.format("named")),
    ("ces.export", "SELECT ces.export()"),
    ("ces.check_setup", "SELECT * FROM ces.check_setup()"),
    ("ces.status", "TABLE ces.status"),
    ("ces.stream_tables", "TABLE ces.stream_tables"),
    ("", DELIVER),
    ("", "SELECT ces.pause_stream_group('g')"),
    ("", "INSERT INTO {} VALUES (1)"),
    ("", "VACUUM FULL ces.group_member, ces.group_config, ces.tracker"),
    ("A row of each, after VACUUM FULL", f"SELECT ces.resume_stream_group('g'); COMMIT; {DELIVER}"),
    ("A snapshot of each", f"SELECT ces.snapshot('g'); COMMIT; {DELIVER}"),
    ("ces.snapshot_progress", "TABLE ces.snapshot_progress"),
    ("ALTER TABLE on each", "ALTER TABLE {} ADD note text"),
    ("", DELIVER),
    ("Dropping the group", "SELECT sys.sp_drop_event_stream_group('g')"),
    ("ces.apply, tables by a pattern", APPLY.format("pattern")),
    ("CREATE TABLE under a pattern", f"CREATE TABLE {{}}_new ({COLUMNS})"),
    ("", DELIVER),
    ("ces.apply, removing the group", "SELECT count(*) FROM ces.apply('{\"stream_groups\": []}')"),
]

DDL = {
    "CREATE TABLE": f"CREATE TABLE {{}} ({COLUMNS})",
    "ADD COLUMN": "ALTER TABLE {} ADD note text",
    "CREATE INDEX": "CREATE INDEX ON {} (code)",
    "ALTER COLUMN TYPE": "ALTER TABLE {} ALTER code TYPE varchar(40)",
    "DROP TABLE": "DROP TABLE {}",
}


def run(rig: Rig) -> None:
    tables = min(scaled(TABLES, rig.scale), MOST_TABLES)
    rig.report.table(f"{10 * tables:,} tables, and the ratio to {tables:,}")
    with rig.workers_enabled():
        tenfold.compare(rig, partial(_administer, rig, tables / rig.scale))
        _guards(rig)


def _document(location: str, names: list[str]) -> str:
    group = {
        "stream_group_name": "g",
        "destination_type": "Kafka",
        "destination_location": location,
        "tables": [{"object_name": name} for name in names],
    }
    return json.dumps({"stream_groups": [group]})


def _administer(rig: Rig, per_scale: float, scale: float) -> tenfold.Costs:
    tables = [f"app.t{n}" for n in range(round(per_scale * scale))]
    topic = rig.mock.new_topic()
    arguments = {
        "connector": json.dumps(CONNECTOR),
        "named": _document(f"{rig.mock.address}/{topic}", tables),
        "pattern": _document(f"{rig.mock.address}/{topic}", ["app.*"]),
    }
    costs = {}
    with rig.database() as db:
        db.execute("CREATE EXTENSION ces; CREATE SCHEMA app")
        for table in tables:
            db.execute(f"CREATE TABLE {table} ({COLUMNS})")
        for name, step in STEPS:
            costs[name] = Stopwatch(db.cluster)
            with costs[name].running():
                for statement in map(step.format, tables) if "{}" in step else [step]:
                    db.connection.execute(statement, arguments)
        # Each table's row is sent as a change, and in a snapshot.
        check_count("ces", rig.mock.count(topic), 2 * len(tables))
    del costs[""]
    return costs


def _milliseconds(db: Database, statement: str, table: str) -> float:
    start = time.perf_counter()
    db.execute(statement.format(table))
    return (time.perf_counter() - start) * 1000


def _guards(rig: Rig) -> None:
    """The cases take turns, so that a drift in the machine's speed falls on all alike."""
    with rig.database() as bare, rig.database() as plain, rig.database() as following:
        for db in bare, plain, following:
            db.execute("CREATE SCHEMA app; CREATE TABLE streamed (id int PRIMARY KEY)")
        for db in plain, following:
            db.execute("CREATE EXTENSION ces")
            Stream.create(db, rig.mock, "streamed", group="g", ddl_events=1)
        following.call("ces.add_schema_to_stream_group", "g", "app", follow=1)
        cases = {
            "without the extension": (bare, "app"),
            "untracked": (plain, "app"),
            "untracked, beside a pattern": (following, "public"),
            "tracked by a pattern": (following, "app"),
        }

        rig.report.table("One statement on an empty table, and its ratio to that without ces")
        for name, statement in DDL.items():
            rounds = [
                [_milliseconds(db, statement, f"{schema}.t{n}") for db, schema in cases.values()]
                for n in range(STATEMENTS)
            ]
            usual, *others = map(median, zip(*rounds, strict=True))
            for case, cost in zip(list(cases)[1:], others, strict=True):
                note = f"from {number(usual)} ms"
                rig.report.figure(f"{name}, {case}", cost, "ms", Ratio(cost / usual), note)
