"""A column that is left out stays out, whatever becomes of its name or is computed from it."""

import pytest
from psycopg import errors

from harness import Stream
from harness.restored import restart, restore


def rows(stream):
    return [event.current for event in stream.events() if event.operation != "DDL"]


def announcements(stream):
    return [
        (event.content["operation"], event.content.get("column"))
        for event in stream.events()
        if event.operation == "DDL"
    ]


def test_what_is_generated_from_an_excluded_column_stays_out(db, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, secret text,
                        shout text GENERATED ALWAYS AS (upper(secret)) STORED,
                        twice int GENERATED ALWAYS AS (id * 2) STORED)""")
    excluding, including = Stream.create(db, mock, ddl_events=1), Stream.create(db, mock)
    excluding.add("t", excluded_columns="secret")
    including.add("t", included_columns="id, shout")
    db.execute("""
        INSERT INTO t VALUES (1, 'x');
        ALTER TABLE t ADD later text GENERATED ALWAYS AS (secret || id) STORED;
        INSERT INTO t VALUES (2, 'x');
        ALTER TABLE t ALTER shout DROP EXPRESSION, ALTER later DROP EXPRESSION;
        UPDATE t SET secret = NULL WHERE id = 1""")

    assert rows(excluding) == [{"id": str(n), "twice": str(2 * n)} for n in (1, 2, 1)]
    assert announcements(excluding) == []
    assert rows(including)[0] == {"id": "1", "shout": "X"}


def test_a_group_cannot_be_partitioned_by_what_is_generated_from_an_excluded_column(db, mock):
    db.execute("CREATE TABLE t (secret text, k text GENERATED ALWAYS AS (secret) STORED, v int)")
    stream = Stream.create(db, mock, partition_key_scheme="Column", partition_key_column_name="k")
    with pytest.raises(errors.InvalidParameterValue, match='cannot leave out column "k"'):
        stream.add("t", excluded_columns="secret")


@pytest.mark.parametrize("choice", [{"excluded_columns": "secret"}, {"included_columns": "id"}])
def test_a_rename_that_an_old_snapshot_misses(db, mock, choice):
    db.execute("CREATE TABLE t (id int, secret text)")
    stream = Stream.create(db, mock)
    with db.connection.transaction(), db.connect() as other:
        db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")
        other.execute("ALTER TABLE t RENAME id TO n; ALTER TABLE t RENAME secret TO id")
        stream.add("t", **choice)
    db.execute("INSERT INTO t VALUES (1, 'x')")
    assert rows(stream) == [{"n": "1"}]


def test_changes_while_ces_is_not_loaded(new_cluster, mock, tmp_path):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int, v text, secret text)")
    excluding, including = Stream.create(db, mock), Stream.create(db, mock)
    excluding.add("t", excluded_columns="secret", row_filter="v = 'a'")
    including.add("t", included_columns="id, v")
    db.execute("ALTER SYSTEM SET shared_preload_libraries = 'plpgsql'")
    cluster.restart()
    db.execute("""
        ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME secret TO v;
        ALTER TABLE t ADD shout text GENERATED ALWAYS AS (upper(v)) STORED;
        INSERT INTO t VALUES (1, 'a', 'x'), (2, 'x', 'a')""")
    db.execute("ALTER SYSTEM RESET shared_preload_libraries")
    cluster.restart()

    assert rows(excluding) == [{"id": "1", "w": "a"}]
    assert rows(including) == [{"id": "1", "w": "a"}, {"id": "2", "w": "x"}]

    # A dump has only the names, which no longer say what is to stay in.
    copy = cluster.create_database(extension=False)
    restored = restore(excluding, copy, tmp_path)
    with pytest.raises(errors.UndefinedColumn, match="changed while ces could not see"):
        restart(restored)
    restored.remove("t")
    restored.add("t", excluded_columns="v")
    with pytest.raises(errors.UndefinedColumn, match="changed while ces could not see") as refusal:
        restart(restored)
    assert including.group in refusal.value.diag.message_hint
    copy.call("sys.sp_remove_object_from_event_stream_group", including.group, "t")
    restart(restored)


def test_a_column_that_takes_an_excluded_name_stays_out(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, secret text)")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", excluded_columns="secret")
    db.execute("""
        ALTER TABLE t ADD successor text;
        ALTER TABLE t RENAME secret TO retired;
        ALTER TABLE t RENAME successor TO secret;
        INSERT INTO t VALUES (1, 'x', 'x')""")
    assert rows(stream) == [{"id": "1"}]
    assert announcements(stream) == [("ADD_COLUMN", "successor"), ("DROP_COLUMN", "successor")]


def test_a_new_column_that_takes_an_included_name_is_sent(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int, secret text)")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", included_columns="id, v")
    db.execute("""
        ALTER TABLE t ADD successor bigint;
        INSERT INTO t VALUES (1, 1, 'x', 10);
        ALTER TABLE t DROP v;
        ALTER TABLE t RENAME successor TO v;
        INSERT INTO t VALUES (2, 'x', 20)""")
    assert rows(stream) == [{"id": "1", "v": "1"}, {"id": "2", "v": "20"}]
    assert announcements(stream) == [("DROP_COLUMN", "v"), ("ADD_COLUMN", "v")]


@pytest.mark.parametrize("choice", [{"excluded_columns": "secret"}, {"included_columns": "id, v"}])
def test_a_restore_numbers_the_columns_anew(db, new_db, mock, tmp_path, choice):
    db.execute("CREATE TABLE t (gone int, id int, secret text, v text); ALTER TABLE t DROP gone")
    stream = Stream.create(db, mock)
    stream.add("t", row_filter="id > 0", **choice)
    restored = restore(stream, new_db(extension=False), tmp_path)
    restored.db.execute("ALTER TABLE t RENAME secret TO other")
    with pytest.raises(errors.DependentObjectsStillExist, match="row filter"):
        restored.db.execute("ALTER TABLE t RENAME id TO n")
    restart(restored)
    restored.db.execute("INSERT INTO t VALUES (1, 'x', 'a'), (0, 'x', 'a')")
    assert rows(restored) == [{"id": "1", "v": "a"}]


def test_a_key_cannot_be_renamed_out_of_sight(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, legacy_id int, v int)")
    plain, told = Stream.create(db, mock), Stream.create(db, mock, ddl_events=1)
    for stream in plain, told:
        stream.add("t", excluded_columns="legacy_id")
    db.execute("ALTER TABLE t DROP legacy_id")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="change the primary key"):
        db.execute("ALTER TABLE t RENAME id TO legacy_id")
    plain.drop()
    db.execute("ALTER TABLE t RENAME id TO legacy_id")
    assert announcements(told) == [("DROP_COLUMN", "id"), ("CHANGE_KEY", None)]


def test_a_partition_column_cannot_be_renamed_out_of_sight(db, mock):
    db.execute("CREATE TABLE t (k int, secret int, v int)")
    stream = Stream.create(db, mock, partition_key_scheme="Column", partition_key_column_name="k")
    stream.add("t", excluded_columns="secret")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="partitioned by"):
        db.execute("ALTER TABLE t DROP secret; ALTER TABLE t RENAME k TO secret")


def test_a_partition_keeps_its_own_choice_under_its_parent(db, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, secret text, note text) PARTITION BY RANGE (id);
        CREATE TABLE plain PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE choosy (note text, secret text, id int NOT NULL);
        ALTER TABLE t ATTACH PARTITION choosy DEFAULT;
        INSERT INTO t VALUES (10, 'x', 'a'), (11, 'x', 'a')""")
    stream = Stream.create(db, mock)
    stream.add("choosy", excluded_columns="secret", row_filter="id % 2 = 0")
    stream.add("t", excluded_columns="note", row_filter="note = 'a'", snapshot=1)
    stream.wait_for_delivery()
    db.execute("INSERT INTO t VALUES (1, 'x', 'a'), (12, 'x', 'a'), (13, 'x', 'a'), (14, 'x', 'b')")

    assert rows(stream) == [{"id": "10"}, {"id": "1", "secret": "x"}, {"id": "12"}]
    assert {event.table for event in stream.events()} == {"t"}
