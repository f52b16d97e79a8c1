"""A table that has had a snapshot is sent again when DDL changes what its rows read as."""

import threading

import pytest
from psycopg import errors

from harness import Stream
from harness.waiting import wait_until

# Each case gets this in a schema of its own.
TABLES = """
    CREATE TYPE status AS ENUM ('new', 'unused');
    CREATE TYPE pair AS (n int);
    CREATE DOMAIN seven AS int DEFAULT 7 CHECK (VALUE > 0);
    CREATE TABLE t (id int PRIMARY KEY, n numeric(5,1), s status, p pair);
    CREATE TABLE kid (LIKE t);
    INSERT INTO t VALUES (1, 1.5, 'new', ROW(1)), (2, 2, NULL, NULL);
    INSERT INTO kid VALUES (3, 3, NULL, NULL)"""

# These need no ddl_events.
ALLOWED = [
    "ALTER TABLE t ADD v int DEFAULT 5",
    "ALTER TABLE t ADD v seven",
    "ALTER TABLE t ADD v uuid DEFAULT gen_random_uuid()",
    "ALTER TABLE t ADD v serial",
    "ALTER TABLE t ADD v int GENERATED ALWAYS AS IDENTITY",
    "ALTER TABLE t ADD v int GENERATED ALWAYS AS (nullif(id, 1)) STORED",
    "ALTER TABLE t ALTER n TYPE numeric(9,3)",
    "ALTER TABLE t RENAME n TO m",
    "ALTER TABLE kid INHERIT t",
]
ANNOUNCED = [
    "ALTER TABLE t ALTER n TYPE int",
    "ALTER TYPE status RENAME VALUE 'new' TO 'open'",
    "ALTER TYPE pair ADD ATTRIBUTE more int",
    "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, n)",
    "ALTER TABLE t RENAME TO u",
]
HARMLESS = [
    "ALTER TABLE t ADD v int",
    "ALTER TABLE t ADD v int, ALTER id TYPE bigint",
    "ALTER TABLE t ALTER n SET DEFAULT 1, ALTER n TYPE numeric(9,1)",
    "ALTER TABLE t ALTER n TYPE text",
    "ALTER TYPE status RENAME VALUE 'unused' TO 'spare'",
    "ALTER TYPE status ADD VALUE 'later'",
    "CREATE UNIQUE INDEX ON t (n)",
    "DELETE FROM t; ALTER TABLE t ADD v int DEFAULT 5",
    "SAVEPOINT s; ALTER TABLE t ADD v int DEFAULT 5; ROLLBACK TO s",
]
DROP = "ALTER TABLE t DROP n"


def prepare(db, stream, count, **options):
    for case in range(count):
        db.execute(f"CREATE SCHEMA s{case}; SET search_path = s{case}; {TABLES}")
        stream.add("t", allow_partition_switch=1, **options)
    return len(stream.events())


def migrate(db, statements):
    for case, statement in enumerate(statements):
        db.execute(f"BEGIN; SET search_path = s{case}; {statement}; COMMIT")


def snapshot_rows(events, schema="public"):
    return [
        event.current
        for event in events
        if (event.envelope["source"], event.operation) == ("/snapshot", "INS")
        and event.source["schema"] == schema
    ]


def rows_of(db, table):
    """As events spell them."""
    columns = [column.name for column in db.execute(f"TABLE {table}").description]
    texts = db.rows(f"SELECT {', '.join(f'{c}::text' for c in columns)} FROM {table} ORDER BY id")
    return [dict(zip(columns, row, strict=True)) for row in texts]


def added(stream):
    changes = [event.content for event in stream.events() if event.operation == "DDL"]
    return {
        change["column"]: {key: change[key] for key in ("value", "changes_values") if key in change}
        for change in changes
        if change["operation"] == "ADD_COLUMN"
    }


@pytest.mark.parametrize(
    ("ddl_events", "changing", "harmless"),
    [
        (1, ALLOWED + ANNOUNCED, [*HARMLESS, DROP, "TRUNCATE t"]),
        pytest.param(0, [*ALLOWED, DROP], HARMLESS, marks=pytest.mark.long),
    ],
    ids=["announced", "unannounced"],
)
def test_rows_are_sent_again_if_and_only_if_they_change(db, mock, ddl_events, changing, harmless):
    stream = Stream.create(db, mock, ddl_events=ddl_events)
    before = prepare(db, stream, len(changing + harmless), snapshot=1)
    migrate(db, changing + harmless)

    events = stream.events()[before:]
    for case, statement in enumerate(changing + harmless):
        table = "u" if "TO u" in statement else "t"
        wanted = rows_of(db, f"s{case}.{table}") if statement in changing else []
        assert snapshot_rows(events, f"s{case}") == wanted, statement
    assert db.rows("TABLE ces.gap") == []


def test_other_tables_get_no_rows(db, mock):
    stream = Stream.create(db, mock, ddl_events=1)
    prepare(db, stream, len(ALLOWED + ANNOUNCED))
    migrate(db, ALLOWED + ANNOUNCED)
    assert db.rows("TABLE ces.snapshot_progress") == []
    assert {event.operation for event in stream.events()} == {"DDL"}


def test_a_run_of_statements_costs_one_snapshot(db, mock):
    db.execute(TABLES)
    mirror, other = Stream.create(db, mock, "t"), Stream.create(db, mock, "t")
    db.call("ces.snapshot", mirror.group)
    assert db.column("SELECT stream_group_name FROM ces.stream_tables WHERE mirrored") == [
        mirror.group
    ]
    before = len(mirror.events())

    for column in "abcde":
        db.execute(f"ALTER TABLE t ADD {column} int DEFAULT 1")
        db.execute("SELECT pg_sleep(0.1)")
    assert db.rows("SELECT state, caused_by FROM ces.snapshot_progress") == [
        ("waiting", "ADD_COLUMN")
    ]
    assert snapshot_rows(mirror.events()[before:]) == rows_of(db, "t")
    assert other.events() == []


def test_what_does_not_reach_the_records_sends_nothing(db, mock):
    db.execute(TABLES)
    stream = Stream.create(db, mock, ddl_events=1, partition_key_scheme="None")
    stream.add("t", included_columns="id, n", snapshot=1)
    db.execute("""
        ALTER TABLE t ADD secret text DEFAULT 'x';
        ALTER TYPE status RENAME VALUE 'new' TO 'open';
        ALTER TABLE t RENAME TO u""")
    assert db.column("SELECT caused_by FROM ces.snapshot_progress") == [None]
    assert added(stream) == {}


@pytest.mark.parametrize(
    "statement", ["ALTER TABLE t DETACH PARTITION t1", "DROP TABLE t1", "TRUNCATE t1"]
)
def test_a_partition_that_takes_its_rows_away(db, mock, statement):
    db.execute("""
        CREATE TABLE t (id int) PARTITION BY LIST (id);
        CREATE TABLE t1 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)""")
    Stream.create(db, mock, ddl_events=1).add("t", snapshot=1)
    db.execute("CREATE TABLE empty PARTITION OF t FOR VALUES IN (2)")
    assert db.value("SELECT caused_by FROM ces.snapshot_progress") is None
    db.execute(statement)
    assert db.value("SELECT caused_by FROM ces.snapshot_progress").endswith("_PARTITION")


def test_an_added_column_tells_what_the_rows_got(db, mock):
    db.execute("""
        CREATE TABLE t (id int); CREATE TABLE kid (merged int) INHERITS (t);
        INSERT INTO kid VALUES (1, NULL); ALTER TABLE kid ADD late int;
        INSERT INTO kid VALUES (2, 2, 2)""")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", max_column_size_kb=1)
    db.execute("""
        SET timezone = 'Asia/Tokyo'; SET datestyle = 'German';
        ALTER TABLE t ADD plain int, ADD quoted text DEFAULT 'é"', ADD late int, ADD merged int,
            ADD moment timestamptz DEFAULT '2020-01-02 09:00', ADD price money DEFAULT 1.5,
            ADD long text DEFAULT repeat('x', 2000);
        ALTER TABLE t ADD counted serial, ADD rewritten int DEFAULT 3,
            ADD computed int GENERATED ALWAYS AS (id * 2) STORED""")

    unknown = {"changes_values": True}
    known = {
        "plain": None,
        "quoted": 'é"',
        "moment": "2020-01-02 00:00:00+00",
        "price": "1.50",
        "rewritten": "3",
    }
    assert added(stream) == {
        **{column: {"changes_values": False, "value": value} for column, value in known.items()},
        **dict.fromkeys(["late", "merged", "long", "counted", "computed"], unknown),
    }


def test_a_column_that_comes_into_sight_brings_its_values(db, mock):
    db.execute("CREATE TABLE t (id int, v int); INSERT INTO t VALUES (1), (2)")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", included_columns="id, v")
    db.execute("""
        ALTER TABLE t ADD successor int; UPDATE t SET successor = 1 WHERE id = 2;
        ALTER TABLE t DROP v; ALTER TABLE t RENAME successor TO v""")
    assert added(stream) == {"v": {"changes_values": True}}


def test_a_key_on_an_empty_table_is_no_change_of_key(db, mock):
    db.execute("CREATE TABLE t (id int)")
    Stream.create(db, mock, "t")
    told = Stream.create(db, mock, "t", ddl_events=1)
    db.execute("INSERT INTO t VALUES (1)")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="add a primary key"):
        db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    db.execute("DELETE FROM t; ALTER TABLE t ADD PRIMARY KEY (id); INSERT INTO t VALUES (2)")
    assert [(event.operation, event.key) for event in told.events()] == [
        ("INS", {}),
        ("DEL", {}),
        ("INS", {"id": "2"}),
    ]


def test_a_snapshot_of_the_group_does_not_deadlock_with_a_migration(db, mock):
    db.execute("CREATE TABLE a AS SELECT 1 AS id; CREATE TABLE b AS SELECT 1 AS id")
    stream = Stream.create(db, mock)
    stream.add("a", snapshot=1)
    stream.add("b", snapshot=1)
    with db.connect(autocommit=False) as migration, db.connect() as operator:
        migration.execute("ALTER TABLE b ADD v int DEFAULT 1")
        call = threading.Thread(
            target=operator.execute, args=["SELECT ces.snapshot(%s)", [stream.group]]
        )
        call.start()
        waiting = (
            "SELECT wait_event IN ('PgSleep', 'transactionid') FROM pg_stat_activity WHERE pid = %s"
        )
        wait_until(lambda: db.value(waiting, operator.info.backend_pid))
        migration.execute("SET deadlock_timeout = '10ms'; ALTER TABLE a ADD v int DEFAULT 1")
        migration.commit()
        call.join()
    assert db.column("SELECT caused_by FROM ces.snapshot_progress") == [None, None]


@pytest.mark.long
def test_the_request_survives_a_crash(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute(TABLES)
    stream = Stream.create(db, mock)
    stream.add("t", snapshot=1)
    before = len(stream.events())
    db.execute("ALTER TABLE t ADD v serial")
    cluster.stop("immediate")
    cluster.start()
    assert snapshot_rows(stream.events()[before:])[-2:] == rows_of(db, "t")


@pytest.mark.long
def test_a_restored_table_is_mirrored(new_db, mock, tmp_path):
    db, copy = new_db(), new_db(extension=False)
    db.execute(TABLES)
    stream = Stream.create(db, mock, "kid")
    stream.add("t", snapshot=1)
    db.run("pg_dump", "-Fc", "-f", tmp_path / "dump")
    copy.run("pg_restore", "--exit-on-error", "-d", copy.name, tmp_path / "dump")
    assert copy.column("SELECT table_name FROM ces.stream_tables WHERE mirrored") == ["t"]

    restarted = Stream(copy, mock, mock.new_topic(), stream.group)
    copy.call("ces.restart_stream", stream.group, f"{mock.address}/{restarted.topic}")
    assert restarted.events() == []
    copy.execute("ALTER TABLE t ADD v serial; ALTER TABLE kid ADD v serial")
    assert snapshot_rows(restarted.events()) == rows_of(copy, "t")


def test_an_added_column_tells_nothing_of_a_row_that_is_filtered_out(db, mock):
    db.execute("CREATE TABLE t AS SELECT 'secret' AS v")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", row_filter="v <> 'secret'")
    db.execute("ALTER TABLE t ADD plain int DEFAULT 1")
    db.execute("ALTER TABLE t ADD copy text GENERATED ALWAYS AS (v) STORED")
    assert added(stream) == {
        "plain": {"changes_values": False, "value": "1"},
        "copy": {"changes_values": True},
    }


def test_generation_expressions_of_later_releases(db, mock):
    if db.connection.info.server_version < 180000:
        pytest.skip("virtual generated columns are new in PostgreSQL 18")
    db.execute("""
        CREATE TABLE t (id int, v int GENERATED ALWAYS AS (id) STORED) PARTITION BY LIST (id);
        CREATE TABLE t1 PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)""")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", snapshot=1)
    before = len(stream.events())
    db.execute("""
        ALTER TABLE t ADD unsent int GENERATED ALWAYS AS (id) VIRTUAL;
        ALTER TABLE t ALTER unsent SET EXPRESSION AS (-id)""")
    assert stream.events()[before:] == []
    db.execute("ALTER TABLE t1 ALTER v SET EXPRESSION AS (-id)")
    assert snapshot_rows(stream.events()[before:]) == [{"id": "1", "v": "-1"}]
