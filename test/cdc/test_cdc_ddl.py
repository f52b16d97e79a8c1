"""DDL on a captured table: what it does to the change table, and that it never halts capture."""

import re
from datetime import date

import pytest
from psycopg import errors

from harness import wait_until
from harness.capture import Capture


@pytest.fixture
def capture(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int, v varchar(10))")
    capture = Capture.create(db, "t")
    yield capture
    capture.scan()
    assert db.rows("TABLE sys.dm_cdc_errors") == []


def history(capture):
    capture.scan()
    query = "SELECT required_column_update, ddl_command FROM sys.sp_cdc_get_ddl_history(%s)"
    return capture.db.rows(query, capture.name)


def test_columns_come_go_and_are_renamed_while_capture_lags(db, capture):
    db.call("sys.sp_cdc_stop_job")
    statements = [
        "ALTER TABLE t RENAME n TO m",
        "ALTER TABLE t DROP v, ADD n text",
        "ALTER TABLE t ADD v int",
        "ALTER TABLE t RENAME TO u",
    ]
    db.execute(f"""
        INSERT INTO t VALUES (1, 1, 'a'); {statements[0]}; INSERT INTO t VALUES (2, 2, 'b');
        {statements[1]}; {statements[2]}; INSERT INTO t VALUES (3, 3, 'new', 9); {statements[3]};
        UPDATE u SET n = 'x', v = 0""")
    assert capture.changes() == [
        (2, b"\7", 1, 1, "a"),
        (2, b"\7", 2, 2, "b"),
        (2, b"\7", 3, 3, None),
    ]
    assert history(capture) == [(0, statement) for statement in statements]
    assert db.value("SELECT source_table FROM sys.sp_cdc_help_change_data_capture()") == "u"


def test_widening_needs_no_waiting(db, capture):
    second = Capture.create(db, "t", capture_instance="second")
    db.execute("INSERT INTO t VALUES (1, 1, 'a')")
    capture.scan()
    db.call("sys.sp_cdc_stop_job")
    widen = "ALTER TABLE t ALTER id TYPE bigint, ALTER n TYPE text, ALTER v TYPE varchar(20)"
    db.execute(f"INSERT INTO t VALUES (2, 2, 'b'); {widen}; INSERT INTO t VALUES (1e12, 'x', 'c')")

    expected = [(1, "1", "a"), (2, "2", "b"), (10**12, "x", "c")]
    assert capture.values() == second.values() == expected
    assert [row[2:] for row in capture.net_changes()] == expected
    assert history(capture) == history(second) == [(1, widen)]
    types = "SELECT data_type FROM sys.sp_cdc_get_captured_columns('second')"
    assert db.column(types) == ["bigint", "text", "character varying"]
    assert db.rows("TABLE ces.gap") == []


@pytest.mark.parametrize(
    ("retyping", "error"),
    [
        ("n TYPE smallint", errors.NumericValueOutOfRange),
        ("v TYPE varchar(3)", errors.StringDataRightTruncation),
        ("v TYPE date USING v::date", errors.InvalidDatetimeFormat),
    ],
)
def test_a_type_that_an_old_value_will_not_take_is_refused(db, capture, retyping, error):
    db.call("sys.sp_cdc_stop_job")
    db.execute("INSERT INTO t VALUES (1, 100000, 'secret'); DELETE FROM t")
    with pytest.raises(error, match="not every old value") as refusal:
        db.execute(f"ALTER TABLE t ALTER {retyping}")
    assert "secret" not in str(refusal.value)
    assert capture.values() == [(1, 100000, "secret")] * 2


def test_narrowing_converts_the_history(db, capture):
    db.execute("INSERT INTO t VALUES (1, 1, '2020-01-02')")
    narrow = "ALTER TABLE t ALTER n TYPE smallint, ALTER v TYPE date USING v::date"
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="cannot check"):
        db.execute(f"UPDATE t SET n = 2; {narrow}")

    with db.connect(autocommit=False) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        to = capture.scan()
        reader.execute("SELECT")
        db.execute(f"{narrow}; UPDATE t SET v = v + 1")
        with pytest.raises(errors.SerializationFailure):
            reader.execute(f"SELECT {capture.function('all')}(%s, %s, 'all')", [to, to])
    assert capture.values() == [(1, 1, date(2020, 1, 2)), (1, 1, date(2020, 1, 3))]


def test_an_enum_can_be_replaced(db):
    db.execute("CREATE TYPE old AS ENUM ('a', 'b'); CREATE TABLE t (e old)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES ('b')")
    db.execute("""
        CREATE TYPE new AS ENUM ('b', 'c');
        ALTER TABLE t ALTER e TYPE new USING e::text::new; DROP TYPE old""")
    db.execute("ALTER TYPE new RENAME TO newer; UPDATE t SET e = 'c'")
    assert capture.values() == [("b",), ("c",)]


def test_a_users_cast_runs_as_the_tables_owner(db, capture):
    owner = f"{db.name}_owner"
    db.execute(f"""
        CREATE ROLE {owner}; ALTER TABLE t OWNER TO {owner};
        CREATE TYPE witness AS (name text);
        CREATE FUNCTION witness(int) RETURNS witness LANGUAGE plpgsql AS $$
        BEGIN RAISE LOG 'cast in {db.name} by %', current_user; RETURN ROW('x'::text); END $$;
        CREATE CAST (int AS witness) WITH FUNCTION witness(int) AS ASSIGNMENT;
        INSERT INTO t VALUES (1, 1, 'a'); DELETE FROM t""")
    db.execute("ALTER TABLE t ALTER n TYPE witness")
    assert set(re.findall(rf"cast in {db.name} by (\w+)", db.cluster.log())) == {owner}
    assert capture.values() == [(1, "1", "a")] * 2


def test_domains_are_stored_as_their_base_types(db):
    db.execute("""
        CREATE DOMAIN code AS varchar(3) NOT NULL; CREATE DOMAIN strict_code AS code;
        CREATE TABLE t (id int, c strict_code)""")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (1, 'old'); DELETE FROM t")
    capture.scan()
    db.execute("ALTER DOMAIN code ADD CHECK (VALUE <> 'old'); DROP DOMAIN code CASCADE")
    db.execute("INSERT INTO t VALUES (2)")
    assert capture.values() == [(1, "old"), (1, "old"), (2, None)]


@pytest.mark.parametrize(
    "statement",
    [
        "TRUNCATE t",
        "ALTER TABLE t DROP CONSTRAINT t_pkey",
        "ALTER TABLE t DROP id",
        "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id) DEFERRABLE",
        "INSERT INTO t VALUES (1, 1); ALTER TABLE t ALTER n TYPE bigint USING n * 100",
        "ALTER TABLE t REPLICA IDENTITY DEFAULT",
    ],
)
def test_refused(db, capture, statement):
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='capture instance "public_t"'):
        db.execute(statement)
    assert history(capture) == []


def test_the_override_leaves_a_gap(db, capture):
    db.execute("INSERT INTO t VALUES (1, 1, 'a')")
    db.execute("SET ces.allow_untracked_ddl = on")
    db.execute("ALTER TABLE t ALTER n TYPE bigint USING n * 100")
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
    db.execute("RESET ces.allow_untracked_ddl; ALTER TABLE t ADD w int; DELETE FROM t")
    capture.scan()
    assert capture.values() == [(1, 100, "a")]
    assert db.column("SELECT name FROM ces.gap") == ["public_t"] * 2


def test_a_named_index_can_be_replaced_but_not_lost(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL)")
    db.execute("CREATE UNIQUE INDEX old ON t (code)")
    Capture.create(db, "t", index_name="old")
    for statement in "DROP INDEX CONCURRENTLY old", "ALTER TABLE t ALTER code DROP NOT NULL":
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="key old"):
            db.execute(statement)
    db.execute("REINDEX TABLE CONCURRENTLY t")
    db.execute("CREATE UNIQUE INDEX new ON t (code); DROP INDEX old")
    db.execute("ALTER INDEX new RENAME TO newer; ALTER TABLE t DROP CONSTRAINT t_pkey")
    assert db.value("SELECT index_name FROM cdc.change_tables") == "newer"


def test_a_dropped_tables_changes_stay_until_it_is_disabled(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    capture = Capture.create(db, "t")
    db.call("sys.sp_cdc_stop_job")
    db.execute("INSERT INTO t VALUES (1); DROP TABLE t")
    db.execute("CREATE TABLE t (id int); INSERT INTO t VALUES (2)")
    assert capture.values() == [(1,)]
    assert history(capture) == [(0, "DROP TABLE t")]
    assert db.rows("SELECT source_object_id, has_drop_pending FROM cdc.change_tables") == [
        (None, 1)
    ]
    db.call("sys.sp_cdc_disable_table", "public", "T", "all")
    assert db.rows("TABLE cdc.change_tables") == []


def test_an_instance_gets_nothing_meant_for_its_namesake(db, capture):
    Capture.create(db, "t", capture_instance="keeps_the_jobs")
    db.call("sys.sp_cdc_stop_job")
    db.execute("INSERT INTO t VALUES (1, 1, 'a'); ALTER TABLE t DROP v")
    db.call("sys.sp_cdc_disable_table", "public", "t", "public_t")
    Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (2, 2)")
    assert capture.values() == [(2, 2)]
    assert history(capture) == []


def test_partitions(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)")
    db.execute("CREATE TABLE u (id int) PARTITION BY LIST (id)")
    strict = Capture.create(db, "t")
    lax = Capture.create(db, "u", allow_partition_switch=1)
    for table in "tu":
        db.execute(f"CREATE TABLE {table}1 PARTITION OF {table} DEFAULT")
        db.execute(f"INSERT INTO {table} VALUES (1); UPDATE {table} SET id = 2")
    with pytest.raises(errors.ObjectNotInPrerequisiteState):
        db.execute("ALTER TABLE t DETACH PARTITION t1")
    db.execute("ALTER TABLE u DETACH PARTITION u1; DELETE FROM u1")
    assert strict.values() == [(1,), (1,), (2,)]
    assert lax.values() == [(1,), (2,)]
    assert db.column("SELECT name FROM ces.gap") == ["public_u"]


def test_a_locked_change_table_delays_capture_and_deadlocks_nobody(db, capture):
    with db.connect(autocommit=False) as other:
        other.execute(f"LOCK TABLE {capture.table}")
        db.execute("INSERT INTO t VALUES (1, 1, 'a')")
        wait_until(lambda: capture.status()["waiting_for"] == "lock")
        other.execute("LOCK TABLE cdc.lsn_time_mapping IN SHARE MODE")
        with pytest.raises(errors.DeadlockDetected, match="this transaction has locked"):
            other.execute("SELECT sys.sp_cdc_scan()")
    assert capture.values() == [(1, 1, "a")]
