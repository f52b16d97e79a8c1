"""Rows that a change table refuses: the query functions return them, and nobody else waits."""

from random import Random

import pytest
from psycopg import errors

from harness import wait_until
from harness.capture import Capture

BOOM = """
    CREATE FUNCTION boom() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF NEW.id = 2 THEN RAISE 'boom %', NEW USING ERRCODE = TG_ARGV[0]; END IF;
        RETURN NULL;
    END $$;
    CREATE FUNCTION picky(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        ASSERT id <> 2;
        RETURN id;
    END $$"""
TRIGGER = """
    CREATE {} TRIGGER boom AFTER INSERT ON cdc.public_t_ct {}
    FOR EACH ROW EXECUTE FUNCTION boom('{}');
    ALTER TABLE cdc.public_t_ct ENABLE ALWAYS TRIGGER boom"""
ROWS = [(1, "a"), (2, "secret"), (3, "c")]


@pytest.fixture
def capture(db):
    """Checks afterwards that another table was captured all along."""
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE u (id int); {BOOM}")
    capture, other = Capture.create(db, "t"), Capture.create(db, "u")
    yield capture
    db.execute("INSERT INTO u VALUES (2)")
    assert other.values() == [(1,), (2,)]
    assert other.status()["state"] == "capturing"


def write(db):
    db.execute(f"INSERT INTO t VALUES {', '.join(map(str, ROWS))}; INSERT INTO u VALUES (1)")


@pytest.mark.parametrize(
    "obstacle",
    [
        "CREATE INDEX ON cdc.public_t_ct (picky(id))",
        "CREATE UNIQUE INDEX ON cdc.public_t_ct (__$start_lsn)",
        TRIGGER.format("", "", "P0001"),
        TRIGGER.format("", "", "53100"),
        TRIGGER.format("CONSTRAINT", "INITIALLY DEFERRED", "23514"),
    ],
    ids=["expression", "unique", "trigger", "any_code", "deferred"],
)
def test_a_refused_row_is_still_returned(db, capture, obstacle):
    db.execute(obstacle)
    write(db)
    assert capture.values() == ROWS
    assert sorted(row[2:] for row in capture.net_changes()) == ROWS
    assert db.column(f"SELECT id FROM {capture.table} WHERE id < 3") == [1]
    assert db.rows("TABLE ces.gap") == []

    (message,) = db.column("SELECT error_message FROM sys.dm_cdc_errors")
    assert "public_t_ct" in message
    assert "secret" not in message
    with pytest.raises(errors.InvalidParameterValue, match="lacks some"):
        db.call("ces.check_change_range", capture.name, capture.min_lsn(), capture.scan())


def test_kept_rows_outlast_their_source(db, capture):
    db.execute("CREATE INDEX ON cdc.public_t_ct (picky(id))")
    write(db)
    db.execute("DROP TABLE t")
    assert capture.values() == ROWS


def test_a_renamed_column_loses_no_value(db, capture):
    db.execute(f"ALTER TABLE {capture.table} RENAME v TO w")
    write(db)
    capture.scan()
    db.execute(f"ALTER TABLE {capture.table} RENAME w TO v")
    assert capture.values() == ROWS


def test_a_failing_cast_loses_no_value(db, capture):
    db.execute(f"ALTER TABLE {capture.table} ALTER v TYPE int USING NULL")
    write(db)
    capture.scan()
    db.execute(f"ALTER TABLE {capture.table} ALTER v TYPE text")
    assert capture.values() == ROWS


def test_a_dropped_change_table_is_a_gap(db, capture):
    low = capture.min_lsn()
    db.execute(f"DROP TABLE {capture.table}")
    write(db)
    capture.scan()
    db.execute("DELETE FROM t")
    last = capture.scan()
    assert db.rows("SELECT name, to_lsn FROM ces.gap") == [("public_t", last)]
    with pytest.raises(errors.InvalidParameterValue, match="change table was dropped"):
        db.execute(f"SELECT {capture.function('all')}(%s, %s, 'all')", low, low)
    db.call("sys.sp_cdc_disable_table", "public", "t", "all")


def test_kept_rows_follow_types_and_expire(db, capture):
    db.execute(TRIGGER.format("", "", "P0001"))
    write(db)
    capture.scan()
    db.execute("ALTER TABLE t ALTER id TYPE numeric(5, 1)")
    assert [str(row[0]) for row in capture.values()] == ["1.0", "2.0", "3.0"]

    db.execute("DELETE FROM t; ALTER TABLE t ALTER v TYPE varchar")
    last = capture.scan()
    db.call("sys.sp_cdc_cleanup_change_table", capture.name, last)
    assert db.column("SELECT start_lsn FROM ces.capture_overflow") == [last]
    db.execute("INSERT INTO t VALUES (5)")
    capture.scan()
    older = "tran_end_time = tran_end_time - interval '4 days'"
    db.execute(f"UPDATE cdc.lsn_time_mapping SET {older} WHERE start_lsn <= %s", last)
    assert Capture(db, "public_u").values() == [(1,)]
    db.execute("SELECT sys.sp_cdc_start_job('cleanup')")
    wait_until(lambda: db.rows("TABLE ces.capture_overflow") == [])
    db.execute("INSERT INTO u VALUES (1)")


def test_a_kept_row_that_does_not_convert_refuses_its_range(db, capture):
    db.execute("CREATE INDEX ON cdc.public_t_ct (picky(id))")
    write(db)
    db.execute("UPDATE t SET v = 'b' WHERE id = 2")
    with pytest.raises(errors.StringDataRightTruncation, match="not every old value"):
        db.execute("ALTER TABLE t ALTER v TYPE varchar(1)")
    assert (2, "secret") in capture.values()
    db.execute(f"ALTER TABLE {capture.table} ALTER v TYPE varchar(1)")
    db.execute("""
        SELECT ces_internal.drop_query_functions(i), ces_internal.define_query_functions(i)
        FROM ces.capture_instance AS i""")
    with pytest.raises(errors.InvalidParameterValue, match="313") as refusal:
        capture.values()
    assert "secret" not in str(refusal.value)


def test_kept_rows_are_no_more_open_than_their_change_table(db, capture):
    owner = f"{db.name}_owner"
    db.execute(f"""
        CREATE ROLE {owner} LOGIN; ALTER DATABASE {db.name} OWNER TO {owner};
        CREATE INDEX ON cdc.public_t_ct (picky(id))""")
    with db.connect(owner) as session:
        assert session.execute("TABLE ces.capture_overflow").fetchall() == []
        write(db)
        capture.scan()
        with pytest.raises(errors.InsufficientPrivilege, match="rows of a change table"):
            session.execute("TABLE ces.capture_overflow")
        db.execute(f"ALTER TABLE t OWNER TO {owner}")
        assert len(session.execute("TABLE ces.capture_overflow").fetchall()) == 1


def test_rows_near_the_size_of_a_page(db, new_db, tmp_path):
    columns = ", ".join(f"c{i} varchar(30)" for i in range(400))
    db.execute(f"""
        CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE t (id int PRIMARY KEY, m mood[], d date, f float8, {columns})""")
    capture = Capture.create(db, "t")
    rng = Random(1)
    for key in range(30):
        values = [f"'{rng.randbytes(10).hex()[: 19 + (i < 2 * key)]}'" for i in range(398)]
        leading = f"{key}, '{{calm}}', '2020-01-02', 0.1::float8 + 0.2"
        db.execute(f"INSERT INTO t VALUES ({leading}, {', '.join(values)})")
    db.execute("UPDATE t SET c0 = 'short', c1 = NULL, c2 = NULL, c3 = NULL WHERE id % 2 = 0")
    table, last = db.rows("SELECT * FROM t ORDER BY id"), capture.scan()
    assert db.value(f"SELECT count(*) FROM {capture.table}") < 60

    db.run("pg_dump", "--file", tmp_path / "dump")
    copy = new_db(extension=False)
    copy.run("psql", "--set=ON_ERROR_STOP=1", "--file", tmp_path / "dump")
    for reader in capture, Capture(copy, capture.name):
        reader.db.execute("SET work_mem = '64kB'; SET DateStyle = 'ISO, DMY'")
        changes = reader.changes("all update old", to=last)
        assert [row[0] for row in changes] == [2] * 30 + [3, 4] * 15
        assert [row[2] for row in changes[:30]] == list(range(30))
        assert sorted(row[2:] for row in reader.net_changes(to=last)) == table
