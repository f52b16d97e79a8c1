"""A child by INHERITS goes under its parent's name and columns, as a partition does."""

import pytest
from psycopg import errors

from harness import Stream
from harness.capture import Capture
from harness.waiting import wait_until

Refusal = errors.ObjectNotInPrerequisiteState

FAMILY = """
    CREATE TABLE t (id int PRIMARY KEY, v text);
    CREATE TABLE kid (extra text, v text, id int NOT NULL);
    ALTER TABLE kid INHERIT t"""


def sent(stream):
    return [(e.table, e.operation, e.old or e.current) for e in stream.events()]


def row(key, value):
    return {"id": str(key), "v": value}


def identity(db, table):
    return db.value("SELECT relreplident::text FROM pg_class WHERE oid = %s::regclass", table)


def test_children_are_streamed_and_captured(db, mock):
    db.execute(FAMILY)
    stream = Stream.create(db, mock)
    stream.add("t", row_filter="v <> 'hidden'")
    capture = Capture.create(db, "t")
    db.execute("""
        CREATE TABLE other (n int);
        CREATE TABLE grandchild () INHERITS (other, kid);
        INSERT INTO kid VALUES ('x', 'a', 1);
        INSERT INTO t VALUES (1, 'b');
        INSERT INTO grandchild (id, v) VALUES (2, 'c'), (3, 'hidden');
        UPDATE t SET v = 'd' WHERE id = 2;
        DELETE FROM kid WHERE id = 1""")

    assert sent(stream) == [
        ("t", "INS", row(1, "a")),
        ("t", "INS", row(1, "b")),
        ("t", "INS", row(2, "c")),
        ("t", "UPD", row(2, "c")),
        ("t", "DEL", row(1, "a")),
    ]
    assert capture.values() == [(1, "a"), (1, "b"), (2, "c"), (3, "hidden"), (2, "d"), (1, "a")]


def test_a_snapshot_has_each_row_once(db, mock):
    db.execute(f"""{FAMILY};
        CREATE TABLE own () INHERITS (t);
        INSERT INTO t VALUES (1, 'a');
        INSERT INTO kid VALUES ('x', 'b', 1), ('x', 'c', 1);
        INSERT INTO own VALUES (2, 'd')""")
    stream = Stream.create(db, mock)
    stream.add("own", snapshot=1)
    stream.add("t", snapshot=1)
    wait_until(lambda: db.value("SELECT bool_and(state = 'done') FROM ces.snapshot_progress"))

    rows = sorted((e.current["v"], e.table) for e in stream.events() if e.current)
    assert rows == [("a", "t"), ("b", "t"), ("c", "t"), ("d", "own")]


def test_a_child_in_the_group_keeps_its_own_name(db, mock):
    db.execute(FAMILY)
    both, parent_only = Stream.create(db, mock, "t", "kid"), Stream.create(db, mock, "t")
    db.execute("INSERT INTO kid VALUES ('x', 'a', 1)")

    assert sent(both) == [("kid", "INS", row(1, "a") | {"extra": "x"})]
    assert sent(parent_only) == [("t", "INS", row(1, "a"))]


@pytest.mark.parametrize("encoding", ["JSON", "Debezium"])
def test_a_child_may_lack_a_value_for_the_key(db, mock, encoding):
    if db.connection.info.server_version >= 180000:
        pytest.skip("an inherited NOT NULL cannot be dropped")
    db.execute(f"{FAMILY}; ALTER TABLE kid ALTER id DROP NOT NULL")
    stream = Stream.create(db, mock, "t", encoding=encoding)
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO kid (v) VALUES ('a'); UPDATE kid SET v = 'b'")

    assert len(stream.records()) == 2
    assert capture.values() == [(None, "a"), (None, "b")]


@pytest.mark.parametrize("feature", ["stream", "cdc"])
def test_rows_cannot_come_or_go_unlogged(db, mock, feature):
    db.execute(f"""{FAMILY};
        CREATE TABLE stranger (LIKE kid);
        INSERT INTO kid VALUES ('x', 'a', 1);
        INSERT INTO stranger (id) VALUES (2)""")
    if feature == "stream":
        Stream.create(db, mock, "t")
    else:
        Capture.create(db, "t")

    for statement in [
        "ALTER TABLE stranger INHERIT t",
        "ALTER TABLE stranger INHERIT kid",
        "ALTER TABLE kid NO INHERIT t",
        "DROP TABLE kid",
        "TRUNCATE kid",
        "TRUNCATE ONLY t",
        "TRUNCATE t",
        "ALTER TABLE kid SET UNLOGGED",
        "ALTER TABLE kid REPLICA IDENTITY DEFAULT",
    ]:
        with pytest.raises(Refusal, match="is tracked by"):
            db.execute(statement)


def test_empty_children_and_other_parents_come_and_go(db, mock):
    db.execute(f"{FAMILY}; CREATE TABLE other (v text); CREATE TABLE late (LIKE t)")
    stream = Stream.create(db, mock, "t")
    db.execute("INSERT INTO late VALUES (0, 'before'); DELETE FROM late")
    db.execute("ALTER TABLE late INHERIT t; INSERT INTO late VALUES (1, 'a')")
    db.execute("ALTER TABLE late INHERIT other")
    db.execute("ALTER TABLE late NO INHERIT other")
    assert identity(db, "late") == "f"
    db.execute("DELETE FROM late; ALTER TABLE late NO INHERIT t; DROP TABLE kid")
    db.execute("INSERT INTO late VALUES (2, 'after')")

    assert identity(db, "late") == "d"
    assert sent(stream) == [("t", "INS", row(1, "a")), ("t", "DEL", row(1, "a"))]
    assert not db.rows("TABLE ces.gap")


def test_an_allowed_switch_leaves_a_gap_for_that_parent_alone(db, mock):
    db.execute(f"{FAMILY}; CREATE TABLE other (v text); INSERT INTO kid VALUES ('x', 'a', 1)")
    Stream.create(db, mock, "t")
    Stream.create(db, mock).add("other", allow_partition_switch=1)
    db.execute("ALTER TABLE kid INHERIT other")
    db.execute("ALTER TABLE kid NO INHERIT other")

    assert db.rows("SELECT object_name FROM ces.gap") == [("public.other",)] * 2


@pytest.mark.parametrize(
    "child",
    [
        "UNLOGGED TABLE odd () INHERITS (t)",
        "TEMPORARY TABLE odd () INHERITS (t)",
        "FOREIGN TABLE odd () INHERITS (t) SERVER far",
    ],
)
def test_a_child_outside_the_log_is_refused(db, mock, child):
    db.execute(f"{FAMILY}; CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w")
    stream = Stream.create(db, mock, "t")
    with pytest.raises(errors.WrongObjectType, match=r"cannot track changes to .*odd"):
        db.execute(f"CREATE {child}")

    stream.remove("t")
    assert identity(db, "kid") == "d"
    db.execute(f"CREATE {child}")
    with pytest.raises(errors.WrongObjectType, match=r"cannot track changes to .*odd"):
        stream.add("t")


def test_a_hypertable_is_refused(db, mock):
    """A plain table stands in for TimescaleDB's catalog."""
    db.execute("""
        CREATE TABLE t (id int); CREATE TABLE plain (id int);
        CREATE SCHEMA _timescaledb_catalog;
        CREATE TABLE _timescaledb_catalog.hypertable (schema_name name, table_name name);
        INSERT INTO _timescaledb_catalog.hypertable VALUES ('public', 't')""")
    stream = Stream.create(db, mock, "plain")
    with pytest.raises(errors.WrongObjectType, match="hypertable"):
        stream.add("t")
    with pytest.raises(errors.WrongObjectType, match="hypertable"):
        Capture.create(db, "t")


def test_a_row_goes_under_each_of_its_parents(db, mock):
    db.execute(f"{FAMILY}; CREATE TABLE other (extra text); ALTER TABLE kid INHERIT other")
    stream = Stream.create(db, mock, "t", "other")
    db.execute("INSERT INTO kid VALUES ('x', 'a', 1)")

    assert sent(stream) == [("other", "INS", {"extra": "x"}), ("t", "INS", row(1, "a"))]


def test_tracking_fails_if_its_snapshot_misses_a_child(db, mock):
    db.execute("CREATE TABLE t (id int)")
    stream = Stream.create(db, mock)
    with db.connect() as other:
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        other.execute("CREATE TABLE kid () INHERITS (t)")
        with pytest.raises(errors.SerializationFailure, match="new child"):
            stream.add("t")
        db.execute("ROLLBACK")


def test_ddl_on_a_family_is_announced(db, mock):
    db.execute(FAMILY)
    stream = Stream.create(db, mock, "t", ddl_events=1)
    for statement in [
        "INSERT INTO kid VALUES ('x', 'a', 1)",
        "ALTER TABLE kid DROP extra",
        "ALTER TABLE t ADD n int",
        "INSERT INTO kid VALUES ('b', 2, 3)",
        "TRUNCATE ONLY t",
        "TRUNCATE t",
        "INSERT INTO kid VALUES ('c', 3, 4)",
        "DROP TABLE t CASCADE",
    ]:
        db.execute(statement)

    assert [e.content["operation"] if e.content else e.current for e in stream.events()] == [
        row(1, "a"),
        "ADD_COLUMN",
        row(2, "b") | {"n": "3"},
        "TRUNCATE_PARTITION",
        "TRUNCATE",
        row(3, "c") | {"n": "4"},
        "DROP_TABLE",
    ]
    assert not db.rows("TABLE ces.tracked_relation")


def test_adding_a_schema_leaves_a_members_child_with_it(db, mock):
    db.execute("CREATE TABLE parent (id int); CREATE TABLE kid () INHERITS (parent)")
    stream = Stream.create(db, mock, "parent")
    assert db.call("ces.add_schema_to_stream_group", stream.group, "public") == 0
    db.execute("INSERT INTO kid VALUES (1)")
    assert [event.table for event in stream.events()] == ["parent"]
