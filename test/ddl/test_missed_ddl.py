"""DDL that the guards missed is found in the log or after a restore, and no other DDL is."""

from contextlib import contextmanager

import pytest
from psycopg import errors

from harness import Stream, wait_until
from harness.capture import Capture

FAMILY = """
    CREATE TABLE {0} (id int, v int) PARTITION BY LIST (id);
    CREATE TABLE {0}_1 PARTITION OF {0} FOR VALUES IN (1);
    CREATE TABLE {0}_2 PARTITION OF {0} FOR VALUES IN (2);
    INSERT INTO {0} VALUES (1, 1), (2, 2)"""

MISSED = {
    "unlogged": "ALTER TABLE unlogged_1 SET UNLOGGED",
    "rewritten": "ALTER TABLE rewritten ALTER v TYPE int USING v + 1",
    "attached": "ALTER TABLE attached ATTACH PARTITION loose DEFAULT",
    "loaded": """CREATE TABLE fresh AS SELECT 3 AS id, 3 AS v;
                 ALTER TABLE loaded ATTACH PARTITION fresh DEFAULT""",
    "detached": "ALTER TABLE detached DETACH PARTITION detached_1",
    "pruned": "DROP TABLE pruned_1",
}

HARMLESS = [
    "VACUUM FULL quiet",
    "CREATE TABLE quiet_3 PARTITION OF quiet FOR VALUES IN (3)",
    "ALTER TABLE quiet ADD w int; ANALYZE quiet; CREATE INDEX ON quiet (v)",
    "BEGIN; ALTER TABLE quiet DETACH PARTITION quiet_1; ROLLBACK",
    "ALTER TABLE loose ALTER v TYPE int USING v + 1",
]


@contextmanager
def without_ces(cluster):
    for libraries in "", "ces":
        cluster.stop()
        cluster.configure({"shared_preload_libraries": libraries})
        cluster.start()
        if not libraries:
            yield


def gaps(db, feature):
    return db.column(
        "SELECT object_name FROM ces.gap WHERE feature = %s ORDER BY from_lsn", feature
    )


def test_missed_ddl_is_a_gap(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    tables = [*MISSED, "quiet"]
    db.execute(";".join(FAMILY.format(table) for table in tables))
    db.execute("CREATE TABLE loose AS SELECT 3 AS id, 3 AS v; CREATE TABLE gone (id int)")
    stream = Stream.create(db, mock, *tables, "gone")
    captures = {table: Capture.create(db, table) for table in tables}
    db.execute("INSERT INTO quiet VALUES (1, 1)")
    saved = captures["quiet"].scan()

    with without_ces(cluster):
        for statement in [*HARMLESS, *MISSED.values(), "DROP TABLE gone"]:
            db.execute(statement)
    db.execute("DELETE FROM unlogged_1; ALTER TABLE unlogged_1 SET LOGGED")

    expected = [f"public.{table}" for table in MISSED]
    for table in MISSED:
        with pytest.raises(errors.InvalidParameterValue, match="were lost"):
            captures[table].changes(after=saved)
    assert captures["quiet"].changes(after=saved) == []
    assert gaps(db, "cdc") == [*expected, "public.unlogged"]
    stream.wait_for_delivery()
    wait_until(lambda: len(gaps(db, "stream")) >= len(expected) + 2)
    assert gaps(db, "stream") == [*expected, "public.gone", "public.unlogged"]


def test_the_changes_of_a_table_dropped_unseen_stay_readable(new_cluster):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (1)")
    saved = capture.scan()
    with without_ces(cluster):
        db.execute("DROP TABLE t")

    assert capture.changes(to=saved) == [(2, b"\x01", 1)]
    assert db.column("SELECT has_drop_pending FROM cdc.change_tables") == [1]
    db.call("sys.sp_cdc_disable_table", "public", "t", "all")
    assert db.rows("TABLE cdc.change_tables") == []


def test_a_table_left_unlogged_is_named_and_its_snapshot_has_its_rows(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    stream = Stream.create(db, mock, "t")
    with without_ces(cluster):
        db.execute("ALTER TABLE t SET UNLOGGED")

    db.call("ces.snapshot", stream.group)
    assert [event.current for event in stream.events()] == [{"id": "1"}]
    fixes = "SELECT fix FROM ces.check_setup() WHERE check_name = 'unlogged tables'"
    db.execute(db.value(fixes))
    assert db.column(fixes) == []


def test_a_partition_made_unseen_lacks_old_rows_and_says_so(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute(FAMILY.format("t"))
    stream = Stream.create(db, mock, "t")
    Capture.create(db, "t")
    with without_ces(cluster):
        db.execute("CREATE TABLE t_3 PARTITION OF t FOR VALUES IN (3)")
    db.execute("INSERT INTO t VALUES (3, 1), (3, 2), (3, 3)")
    reaches = "SELECT count(*) FROM ces.gap WHERE substr(to_lsn, 3) >= pg_lsn_send(%s)"
    for value in 1, 2:
        start = db.value("SELECT pg_current_wal_insert_lsn()")
        db.execute("DELETE FROM t_3 WHERE v = %s", value)
        wait_until(lambda start=start: db.value(reaches, start) == 2, what="both gaps to grow")

    fixes = "SELECT fix FROM ces.check_setup() WHERE check_name = 'old rows'"
    db.execute(db.value(fixes))
    assert db.column(fixes) == []
    db.execute("DELETE FROM t_3")
    assert [e.old for e in stream.events() if e.operation == "DEL"] == [{"id": "3", "v": "3"}]
    assert gaps(db, "stream") == gaps(db, "cdc") == ["public.t"]


def test_an_identity_that_lacks_a_filtered_column_is_named(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int, region int NOT NULL, PRIMARY KEY (id, region))")
    Stream.create(db, mock).add("t", replica_identity="key", row_filter="region = 1")
    fixes = "SELECT fix FROM ces.check_setup() WHERE check_name = 'old rows'"
    assert db.column(fixes) == []
    with without_ces(cluster):
        db.execute("CREATE UNIQUE INDEX k ON t (id); ALTER TABLE t REPLICA IDENTITY USING INDEX k")

    db.execute(db.value(fixes))
    assert db.column(fixes) == []


def test_the_snapshot_of_a_table_dropped_unseen_ends(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    stream = Stream.create(db, mock)
    db.call("ces.pause_stream_group", stream.group)
    stream.add("t", snapshot=1)
    with without_ces(cluster):
        db.execute("DROP TABLE t")

    db.call("ces.resume_stream_group", stream.group)
    stream.wait_for_delivery()
    assert wait_until(lambda: gaps(db, "stream")) == ["public.t"]


def test_what_the_guards_saw_is_no_gap(db, mock):
    db.execute(FAMILY.format("t"))
    db.execute("""
        CREATE TABLE loose (id int, v int); CREATE TABLE parent (id int);
        CREATE TABLE kid (own int) INHERITS (parent); INSERT INTO kid VALUES (1, 1)""")
    stream = Stream.create(db, mock, "t", "parent")
    capture = Capture.create(db, "t")
    for statement in [
        "ALTER TABLE t ATTACH PARTITION loose FOR VALUES IN (3)",
        "ALTER TABLE t ALTER v TYPE bigint",
        "ALTER TABLE t DETACH PARTITION loose CONCURRENTLY",
        "ALTER TABLE kid ALTER own TYPE bigint",
        "VACUUM FULL t",
        "DELETE FROM t_2; DROP TABLE t_2",
    ]:
        db.execute(statement)
    with db.connection.transaction():
        db.execute("ALTER TABLE loose SET UNLOGGED; INSERT INTO loose VALUES (3, 3)")
        db.execute("ALTER TABLE loose SET LOGGED")
        stream.add("loose")

    capture.scan()
    stream.wait_for_delivery()
    end = db.value("SELECT pg_current_wal_lsn()")
    db.execute("INSERT INTO t VALUES (1, 1)")
    wait_until(lambda: stream.slot()["confirmed_flush_lsn"] >= end)
    assert db.rows("SELECT object_name, reason FROM ces.gap") == []


def test_a_missed_truncation_is_announced_in_its_place(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute(FAMILY.format("t"))
    stream = Stream.create(db, mock, "t", ddl_events=1)
    with without_ces(cluster):
        db.execute("TRUNCATE t_1")
        db.execute("INSERT INTO t VALUES (1, 1); TRUNCATE t; INSERT INTO t VALUES (2, 2)")
    db.execute("TRUNCATE t")

    events = stream.events()
    assert [e.content["operation"] if e.operation == "DDL" else e.operation for e in events] == [
        "TRUNCATE_PARTITION",
        "INS",
        "TRUNCATE",
        "INS",
        "TRUNCATE",
    ]
    assert events[0].content["partition"] == "t_1"
    assert events[2].content == events[4].content


@pytest.mark.long
def test_names_that_were_swapped_unseen_are_not_trusted_after_a_restore(
    new_cluster, mock, tmp_path
):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (early int, late int, id int, v text NOT NULL UNIQUE, secret text)")
    db.execute("ALTER TABLE t DROP early")
    choices = [{"excluded_columns": "secret"}, {"included_columns": "v"}, {"row_filter": "v = 'a'"}]
    choices += [{"column_masks": "secret=null"}, {"key_columns": "v"}]
    streams = [Stream.create(db, mock) for _ in choices]
    for stream, choice in zip(streams, choices, strict=True):
        stream.add("t", **choice)
    db.execute("ALTER TABLE t DROP late")
    with without_ces(cluster):
        db.execute("""
            ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME secret TO v;
            ALTER TABLE t RENAME x TO secret""")
        db.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")

    for kept in streams:
        copy = cluster.create_database(extension=False)
        copy.run("pg_restore", "--exit-on-error", "--dbname", copy.name, tmp_path / "dump")
        for other in streams:
            if other is not kept:
                copy.call("sys.sp_remove_object_from_event_stream_group", other.group, "t")
        with pytest.raises(errors.UndefinedColumn, match="changed while ces could not see"):
            copy.call("ces.restart_stream", kept.group, f"{mock.address}/{mock.new_topic()}")


def test_a_tracked_table_cannot_become_a_hypertable(db, mock):
    """A plain table and a function stand in for TimescaleDB's."""
    db.execute("""
        CREATE TABLE t (id int); CREATE TABLE plain (id int);
        CREATE SCHEMA _timescaledb_catalog;
        CREATE TABLE _timescaledb_catalog.hypertable (schema_name name, table_name name);
        CREATE FUNCTION create_hypertable(name) RETURNS void LANGUAGE plpgsql
        AS $$ BEGIN INSERT INTO _timescaledb_catalog.hypertable VALUES ('public', $1); END $$""")
    Stream.create(db, mock, "t")
    db.execute("SELECT create_hypertable('plain')")
    with pytest.raises(errors.WrongObjectType, match=r"public\.t a TimescaleDB hypertable"):
        db.execute("SELECT * FROM create_hypertable('t')")
    assert db.column("SELECT table_name FROM _timescaledb_catalog.hypertable") == ["plain"]
