"""DDL is judged by what it does to the values and keys of the rows that exist."""

import pytest
from psycopg import errors

from harness import Stream
from harness.capture import Capture

Refusal = errors.ObjectNotInPrerequisiteState

TYPES = """
    CREATE TYPE status AS ENUM ('new', 'done', 'unused');
    CREATE TYPE successor AS ENUM ('done', 'new');
    CREATE DOMAIN state AS status;
    CREATE DOMAIN cents AS numeric(10,2);
    CREATE TYPE span AS RANGE (subtype = status);
    CREATE TYPE pair AS (n int, s state[]);
    CREATE TYPE nest AS (p pair[]);
    CREATE TABLE base (n int);
    CREATE TABLE heir () INHERITS (base);
    CREATE VIEW seen AS SELECT 1 AS n;
    SET timezone = 'UTC'"""
RENAME = "ALTER TYPE status RENAME VALUE 'new' TO 'open'"
NEST = "ROW(ARRAY[ROW(1, '{done,new}')::pair])"


def retype(clause):
    return f"ALTER TABLE t ALTER v TYPE {clause}"


# Each is a column's type, a value of it, and a statement.
CHANGING = [
    ("text", "'abc'", retype("text USING v::varchar(2)")),
    ("text", "'abc'", retype("varchar(2) USING v::varchar(2)")),
    ("text", "'a   '", retype("varchar(2)")),
    ("text", "'007'", retype("int USING v::int")),
    ("text", "'abc'", retype("text USING nullif(v, 'abc')")),
    ("text", "NULL", retype("text USING coalesce(v, '')")),
    ("text", "'abc'", retype("text USING gen_random_uuid()")),
    ("numeric", "1.2345", retype("numeric(10,2)")),
    ("numeric", "1.2345", retype("cents")),
    ("numeric(10,4)", "1.2345", retype("int")),
    ("numeric[]", "'{1.2345}'", retype("numeric(10,2)[]")),
    ("int", "15", retype("numeric(10,-1)")),
    ("int", "1", retype("numeric USING v + 0.1")),
    ("int", "5", retype("boolean USING v::boolean")),
    ("bigint", "9223372036854775807", retype("float8")),
    ("float8", "0.123456789012", retype("real")),
    ("timestamp", "'2020-01-02 03:04:05.678'", retype("timestamp(0)")),
    ("timestamp", "'2020-01-02 03:04'", retype("date")),
    ("timestamp", "'2020-01-02'", "SET LOCAL timezone = 'Asia/Tokyo';" + retype("timestamptz")),
    ("timestamp", "'2020-01-02'", retype("timestamptz USING v AT TIME ZONE 'Asia/Tokyo'")),
    ("json", """'{"a":1}'""", retype("jsonb USING jsonb_build_object('a', 2)")),
    ("date", "'2020-01-02'", "SET LOCAL datestyle = 'German';" + retype("text")),
    ("json", """'{"a": 1, "a": 2}'""", retype("jsonb")),
    ("status", "'new'", RENAME),
    ("state[]", "'{done,NULL,new}'", RENAME),
    ("span", "'[new,done)'", RENAME),
    ("span_multirange", "'{[new,done)}'", RENAME),
    ("nest", NEST, RENAME),
    ("nest", NEST, "ALTER TYPE pair ADD ATTRIBUTE more int"),
    ("nest", NEST, "ALTER TYPE pair DROP ATTRIBUTE n"),
    ("nest", NEST, "DROP DOMAIN state CASCADE"),
    ("heir", "ROW(1)", "ALTER TABLE base ADD more int"),
    ("seen", "ROW(1)", "CREATE OR REPLACE VIEW seen AS SELECT 1 AS n, 2 AS more"),
]

# The catalog proves these harmless.
PROVEN = [
    ("int", "1", retype("bigint")),
    ("int", "1", retype("bigint USING v::bigint")),
    ("int", "1", retype("text")),
    ("int", "1", retype("cents")),
    ("varchar(5)", "'abc'", retype("varchar(50) USING v::varchar(50)")),
    ("varchar(5)", "'abc'", retype('text COLLATE "C"')),
    ("varchar(5)[]", "'{abc}'", retype("text[]")),
    ("char(5)", "'abc'", retype("char(9)")),
    ("numeric(10,2)", "1.5", retype("numeric(12,2)")),
    ("numeric(10,2)", "1.5", retype("numeric(12,4)")),
    ("real", "0.1", retype("float8")),
    ("timestamp", "'2020-01-02'", retype("timestamptz")),
    ("status", "'new'", retype("successor USING v::text::successor")),
    ("status", "'new'", "ALTER TYPE status ADD VALUE 'later'"),
    ("nest", NEST, "ALTER TYPE pair RENAME ATTRIBUTE n TO m"),
]

HARMLESS = [
    ("text", "'ab'", retype("varchar(2) USING v::varchar(2)")),
    ("text", "'AB'", retype("text USING upper(v)")),
    ("text", "'7'", retype("int USING v::int")),
    ("numeric", "1.5", retype("numeric(10,2)")),
    ("timestamp", "'2020-01-02'", retype("date")),
    ("timestamp", "'2020-01-02'", retype("timestamptz USING v AT TIME ZONE 'UTC'")),
    ("json", r"""'{"b":[{"a\":": 1e2}],"a":"\u003a"}'""", retype("jsonb USING v::jsonb")),
    ("boolean", "true", retype("text")),
    ("nest", NEST, "ALTER TYPE status RENAME VALUE 'unused' TO 'spare'"),
    ("nest", "ROW('{}')", "ALTER TYPE pair ADD ATTRIBUTE more int"),
]


def announced(stream):
    return [event.content for event in stream.events() if event.operation == "DDL"]


def run(db, stream, column, value, statement, **options):
    """Returns the refusal, if any, and how often the table was scanned; leaves nothing behind."""
    with db.connection.transaction(force_rollback=True):
        db.execute(f"CREATE TABLE t (id int, v {column})")
        if value:
            db.execute(f"INSERT INTO t VALUES (1, {value})")
        stream.add("t", **options)
        scans = "SELECT pg_stat_get_xact_numscans('t'::regclass)"
        before = db.value(scans)
        try:
            db.execute(statement)
        except Refusal as refusal:
            return str(refusal), None
        return None, db.value(scans) - before


def test_what_changes_a_value_is_refused_unless_there_are_no_rows(db, mock):
    db.execute(TYPES)
    stream = Stream.create(db, mock)
    for column, value, statement in CHANGING:
        refusal, _ = run(db, stream, column, value, statement)
        assert 'new values for column "v"' in str(refusal), (column, statement)
        assert run(db, stream, column, None, statement)[0] is None, (column, statement)


def test_what_changes_no_value_is_allowed(db, mock):
    db.execute(TYPES)
    stream = Stream.create(db, mock)
    for case in HARMLESS + PROVEN:
        assert run(db, stream, *case)[0] is None, case


def test_no_scan_is_added_to_what_the_catalog_proves(db, mock):
    class Untracked:
        def add(self, table):
            pass

    db.execute(TYPES)
    stream = Stream.create(db, mock)
    for case in PROVEN:
        assert run(db, stream, *case) == run(db, Untracked(), *case), case


@pytest.mark.parametrize("statement", [RENAME, "ALTER TABLE t ALTER n TYPE numeric(10,2)"])
def test_one_row_deep_in_a_partition(db, mock, statement):
    db.execute(f"""
        {TYPES}; CREATE TABLE t (id int, n numeric, s status) PARTITION BY RANGE (id);
        CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE t2 (s status, n numeric, id int); ALTER TABLE t ATTACH PARTITION t2 DEFAULT;
        INSERT INTO t SELECT i, i, 'done' FROM generate_series(1, 3000) AS i;
        INSERT INTO t VALUES (3001, 1.2345, 'new')""")
    capture = Capture.create(db, "t")
    with pytest.raises(Refusal, match="capture instance"):
        db.execute(statement)
    db.call("sys.sp_cdc_disable_table", "public", "t", capture.name)

    stream = Stream.create(db, mock, "t", ddl_events=1)
    db.execute(statement)
    (change,) = announced(stream)
    assert (change["operation"], change["changes_values"]) == ("ALTER_COLUMN_TYPE", True)


@pytest.mark.parametrize("new_type", ["numeric(10,2)", "int"])
def test_a_key_that_only_the_change_table_has_is_not_rounded(db, new_type):
    db.execute("CREATE TABLE t (v numeric PRIMARY KEY)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (1.2345); DELETE FROM t")
    with pytest.raises(errors.DataException, match="not every old value"):
        db.execute(retype(new_type))
    db.execute(retype("numeric(10,4)"))
    assert [str(value) for (value,) in capture.values()] == ["1.2345"] * 2


def test_a_column_that_is_left_out_may_change(db, mock):
    db.execute(TYPES)
    stream = Stream.create(db, mock)
    assert run(db, stream, "status", "'new'", RENAME, excluded_columns="v")[0] is None


DEBEZIUM = {"encoding": "Debezium"}
IN_MICROSECONDS = DEBEZIUM | {"format_options": "time.precision.mode=microseconds"}
SCHEMAS = DEBEZIUM | {"include_schemas": 1}
BY_COLUMN = {"partition_key_scheme": "Column", "partition_key_column_name": "v"}


@pytest.mark.parametrize(
    ("options", "column", "value", "statement", "changes_key"),
    [
        ({}, "timestamp", "'2020-01-02'", retype("timestamptz"), True),
        ({}, "numeric(10,2)", "1.5", retype("numeric(12,4)"), True),
        ({}, "char(5)", "'a'", retype("text"), True),
        ({}, "status", "'new'", RENAME, True),
        ({}, "int", "1", retype("text"), False),
        ({}, "int", "1", "ALTER TABLE t RENAME v TO w", False),
        (BY_COLUMN, "int", "1", retype("cents"), True),
        (DEBEZIUM, "int", "1", retype("text"), True),
        (DEBEZIUM, "timestamp(3)", "'2020-01-02'", retype("timestamp(6)"), True),
        (DEBEZIUM, "int", "1", "ALTER TABLE t RENAME v TO w", True),
        (DEBEZIUM, "int", "1", retype("bigint"), False),
        (DEBEZIUM, "timestamptz(3)", "'2020-01-02'", retype("timestamptz(6)"), True),
        (IN_MICROSECONDS, "timestamp(3)", "'2020-01-02'", retype("timestamp(6)"), False),
        (DEBEZIUM, "varchar(5)", "'a'", retype("text"), False),
        (SCHEMAS, "int", "1", retype("bigint"), True),
        (SCHEMAS, "varchar(5)", "'a'", retype("varchar(9)"), False),
        (SCHEMAS, "int", "1", "ALTER TABLE t ALTER v SET DEFAULT 5", True),
        (SCHEMAS, "serial", "1", "ALTER TABLE t ALTER v SET DEFAULT abs(1)", False),
        (SCHEMAS, "serial", "1", "DROP SEQUENCE t_v_seq CASCADE", True),
        (SCHEMAS, "state", "'new'", "ALTER TYPE status ADD VALUE 'later'", True),
        (SCHEMAS, "status", "'new'", "ALTER TYPE status ADD VALUE IF NOT EXISTS 'new'", False),
        (SCHEMAS, "status", "'done'", RENAME, True),
        (DEBEZIUM, "status", "'new'", "ALTER TYPE status ADD VALUE 'later'", False),
    ],
)
def test_a_key_that_changes_by_a_byte(db, mock, options, column, value, statement, changes_key):
    key = "" if options == BY_COLUMN else "PRIMARY KEY"
    db.execute(f"{TYPES}; CREATE TABLE t (v {column} {key})")
    plain = Stream.create(db, mock, "t", **options)
    told = Stream.create(db, mock, "t", ddl_events=1, **options)
    ddl_topic = f"ces-ddl.{told.group}"
    mock.create_topic(ddl_topic)
    with db.connection.transaction(force_rollback=True):
        db.execute(statement)

    db.execute(f"INSERT INTO t VALUES ({value})")
    if changes_key:
        with pytest.raises(Refusal):
            db.execute(statement)
        plain.remove("t")
    db.execute(f"{statement}; DELETE FROM t")

    records = told.records()
    assert (records[0].key != records[-1].key) == changes_key
    records += mock.records(ddl_topic)
    assert any(b"CHANGE_KEY" in (record.value or b"") for record in records) == changes_key


def test_a_new_label_leaves_a_change_table_alone(db):
    db.execute(f"{TYPES}; CREATE TABLE t (v status)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES ('new')")
    capture.scan()
    db.execute("ALTER TYPE status ADD VALUE 'later'")
    assert db.value(f"SELECT pg_typeof(v)::text FROM {capture.table}") == "status"
