"""ces.prepare_upgrade() and ces.finish_upgrade(), on one server; the campaigns run pg_upgrade."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import Database, Stream, wait_until
from harness.capture import Capture
from harness.restored import restore

TRIGGERS = "SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname ~ '^ces'"
GAPS = "SELECT feature, name, object_name FROM ces.gap ORDER BY 1, 2, 3"


@pytest.fixture
def feed(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    Capture.create(db, "t")
    return Stream.create(db, mock, "t", group="g")


def ids(stream):
    return [int(event.key["id"]) for event in stream.events()]


def slots(db):
    return db.column("SELECT slot_name FROM pg_replication_slots WHERE database = %s", db.name)


def test_an_upgrade_that_is_called_off_leaves_no_trace(feed):
    db = feed.db
    db.call("sys.sp_cdc_stop_job")
    db.execute("INSERT INTO t VALUES (1)")
    for _ in range(2):
        db.call("ces.prepare_upgrade")
    assert slots(db) == []
    assert feed.broker.count(feed.topic) == 1
    fixes = db.column("SELECT fix FROM ces.check_setup() WHERE status = 'error'")
    assert fixes == ["SELECT ces.finish_upgrade()"] * 2

    db.execute("BEGIN; INSERT INTO t VALUES (2); ROLLBACK; DELETE FROM t WHERE id = 0")
    for _ in range(2):
        db.call("ces.finish_upgrade")
    db.execute("INSERT INTO t VALUES (3)")
    assert ids(feed) == [1, 3]
    assert Capture(db, "public_t").values() == [(1,), (3,)]
    assert db.rows(GAPS) == db.rows(TRIGGERS) == []


# Each has a table of its own, which stands for {}.
CHANGES = {
    "as_its_writer": "SET LOCAL ROLE pg_write_all_data; INSERT INTO {} VALUES (2)",
    "as_a_subscriber": "SET LOCAL session_replication_role = replica; DELETE FROM {}",
    "without_triggers": """ALTER TABLE {0} DISABLE TRIGGER ALL; DELETE FROM {0};
                           ALTER TABLE {0} ENABLE TRIGGER ALL""",
    "truncated": "TRUNCATE {}",
    "rewritten": "ALTER TABLE {} ALTER id TYPE int USING id + 1",
    "widened": "ALTER TABLE {} ADD note text DEFAULT 'new'",
    "renamed": "ALTER TABLE {} RENAME TO other",
    "unkeyed": "ALTER TABLE {0} DROP CONSTRAINT {0}_pkey",
    "inherited": "CREATE TABLE heir () INHERITS ({}); INSERT INTO heir VALUES (2)",
    "dropped": "DROP TABLE {}",
}
HARMLESS = "ANALYZE {0}; REINDEX TABLE {0}; CREATE INDEX ON {0} (id); GRANT ALL ON {0} TO PUBLIC"


@pytest.mark.long
def test_each_kind_of_change_leaves_a_gap_for_its_table_alone(db, mock):
    tables = [*CHANGES, "harmless"]
    for table in tables:
        db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
    db.execute("""
        CREATE TYPE mood AS ENUM ('calm'); CREATE TYPE moods AS (moods mood[]);
        CREATE TABLE relabelled (id int PRIMARY KEY, moods moods);
        CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF parted DEFAULT; CREATE SCHEMA later""")
    tables += ["relabelled", "parted"]
    Stream.create(db, mock, *tables, group="g")
    Stream.create(db, mock, group="outbox")
    db.call("ces.add_schema_to_stream_group", "g", "later", follow=1)
    for table in tables:
        Capture.create(db, table)

    db.call("ces.prepare_upgrade")
    for table, statement in (CHANGES | {"harmless": HARMLESS}).items():
        db.execute(statement.format(table))
    db.execute("""
        ALTER TYPE mood RENAME VALUE 'calm' TO 'still'; INSERT INTO parted VALUES (1);
        CREATE TABLE later.t AS SELECT 1 AS id; SELECT ces.emit('outbox', 'type', '{}')""")
    db.call("ces.finish_upgrade")

    tables.remove("harmless")
    assert set(db.rows(GAPS)) == {
        *(("stream", "g", f"public.{table}") for table in tables),
        *(("cdc", f"public_{table}", f"public.{table}") for table in tables),
        ("stream", "g", "later.t"),
        ("stream", "outbox", "ces.outbox"),
    }
    assert db.value("SELECT bool_and(from_lsn < to_lsn) FROM ces.gap")
    assert db.rows(TRIGGERS) == []


@pytest.mark.long
def test_a_consumer_of_a_change_table_cannot_read_across_the_gap(feed):
    db, capture = feed.db, Capture(feed.db, "public_t")
    position = capture.scan()
    db.call("ces.prepare_upgrade")
    db.execute("INSERT INTO t VALUES (1)")
    db.call("ces.finish_upgrade")
    db.execute("INSERT INTO t VALUES (2)")
    with pytest.raises(errors.InvalidParameterValue, match="were lost"):
        capture.changes(after=position)
    assert capture.values() == [(2,)]


@pytest.mark.long
def test_an_open_writer_is_waited_for_beside_heartbeats(feed):
    db = feed.db
    beats = "heartbeat.interval.ms=100"
    options = {"encoding": "Debezium", "format_options": beats}
    heart = Stream.create(db, feed.broker, "t", group="heart", **options)
    feed.broker.create_topic(f"__debezium-heartbeat.{heart.topic}")
    with db.connect(autocommit=False) as writer, ThreadPoolExecutor() as pool:
        writer.execute("INSERT INTO t VALUES (1)")
        call = pool.submit(db.call, "ces.prepare_upgrade", "20 s")
        waiting = "SELECT FROM pg_locks WHERE NOT granted"
        wait_until(lambda: writer.execute(waiting).fetchall())
        writer.commit()
        call.result()
    db.call("ces.finish_upgrade")
    assert ids(feed) == [1]
    assert db.rows(GAPS) == []


@pytest.mark.long
def test_what_cannot_be_drained_is_refused(feed):
    db = feed.db
    db.call("ces.pause_stream_group", "g")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='group "g" is paused'):
        db.call("ces.prepare_upgrade")
    db.call("ces.resume_stream_group", "g")

    feed.broker.stop()
    db.execute("INSERT INTO t VALUES (1)")
    with pytest.raises(errors.QueryCanceled, match="in time"):
        db.call("ces.prepare_upgrade", "300 ms")
    feed.broker.start()
    with pytest.raises(errors.InvalidTransactionState, match="READ COMMITTED"):
        db.execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT ces.prepare_upgrade()")
    assert len(slots(db)) == 2
    assert db.rows(TRIGGERS) == []


@pytest.mark.long
@pytest.mark.parametrize(
    "statements",
    [
        ["SELECT ces.restart_stream('g', '{}')", "SELECT ces.restart_capture()"],
        ["SELECT sys.sp_disable_event_stream()", "SELECT sys.sp_cdc_disable_db()"],
        ["SELECT sys.sp_cdc_disable_table('public', 't', 'all')", "DROP EXTENSION ces"],
    ],
    ids=["restart", "disable", "drop"],
)
def test_the_triggers_go_however_it_ends(feed, statements):
    db = feed.db
    db.call("ces.prepare_upgrade")
    for statement in statements:
        assert "t" in db.column(TRIGGERS)
        db.execute(statement.format(f"{feed.broker.address}/{feed.topic}"))
    assert db.rows(TRIGGERS) == []


@pytest.mark.long
def test_a_copy_of_a_prepared_database_is_only_a_copy(feed, new_db, tmp_path):
    db = feed.db
    db.call("ces.prepare_upgrade")
    restored = restore(feed, new_db(extension=False), tmp_path).db
    db.close()
    db.cluster.admin.execute(f"CREATE DATABASE {db.name}_copy TEMPLATE {db.name}")
    cloned = Database(db.cluster, f"{db.name}_copy")
    try:
        for copy in restored, cloned:
            with pytest.raises(errors.ObjectNotInPrerequisiteState, match="was not prepared"):
                copy.call("ces.finish_upgrade")
            copy.call("ces.restart_capture")
            copy.call("ces.restart_stream", "g", f"{feed.broker.address}/{feed.broker.new_topic()}")
            assert copy.rows(TRIGGERS) == []
    finally:
        cloned.drop()
