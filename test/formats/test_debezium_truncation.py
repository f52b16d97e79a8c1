"""A TRUNCATE leaves a consumer of Debezium's records with the right rows, however it reads."""

import json
from functools import partial

import pytest
from psycopg import errors

from harness import Stream, wait_until

with_records = partial(Stream.create, encoding="Debezium", ddl_events=1)
debezium = partial(with_records, format_options="skipped.operations=t")

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
PARTITIONS = f"""{TABLE} PARTITION BY LIST (id);
    CREATE TABLE one PARTITION OF t FOR VALUES IN (1); CREATE TABLE rest PARTITION OF t DEFAULT"""


def trigger(when, table, statement):
    return f"""CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN {statement}; RETURN NULL; END';
        CREATE TRIGGER f {when} ON {table} EXECUTE FUNCTION f()"""


def ids(records):
    copy = set()
    for value in (json.loads(record.value) for record in records if record.value):
        if value["op"] == "t":
            copy.clear()
        elif value["op"] == "d":
            copy.remove(value["before"]["id"])
        else:
            copy.add(value["after"]["id"])
    return sorted(copy)


@pytest.mark.parametrize("scheme", ["PrimaryKey", "Table"])
def test_partitions_can_be_read_in_any_order(db, mock, scheme):
    db.execute(f"CREATE TABLE up (id int PRIMARY KEY); {PARTITIONS}")
    create = with_records if scheme == "Table" else debezium
    stream = create(db, mock, "t", partitions=4, partition_key_scheme=scheme)
    for first, statement in enumerate(
        [
            "TRUNCATE t",
            "TRUNCATE one, rest",
            "TRUNCATE rest",
            "ALTER TABLE t ADD up int REFERENCES up; TRUNCATE up CASCADE",
        ]
    ):
        fill = "INSERT INTO t SELECT generate_series(%s, %s) ON CONFLICT DO NOTHING"
        db.execute(fill, 1, 30)
        db.execute(f"{statement}; {fill}", 25 + first, 40 + first)

        records = stream.records()
        for direction in (1, -1):
            in_turn = sorted(records, key=lambda record: direction * record.partition)
            assert ids(in_turn) == db.column("SELECT id FROM t ORDER BY id"), statement


def test_the_deletes_are_no_business_of_triggers_policies_or_snapshots(db, mock):
    db.execute(f"""{TABLE}; {trigger("BEFORE DELETE", "t", "RAISE division_by_zero")};
        ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT TRUNCATE ON t TO pg_monitor""")
    stream = debezium(db, mock, "t")
    with db.connect() as session:
        session.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET ROLE pg_monitor; SELECT")
        db.execute("""INSERT INTO t SELECT 1, string_agg(md5(n::text), '')
                      FROM generate_series(1, 999) AS n""")
        large = db.value("SELECT v FROM t")
        session.execute("TRUNCATE t; COMMIT")

    _, delete, tombstone = stream.records()
    assert json.loads(delete.value)["before"] == {"id": 1, "v": large}
    assert tombstone.value is None


def test_a_truncation_that_fails_deletes_nothing(db, mock):
    db.execute(f"{TABLE}; CREATE TABLE child (id int REFERENCES t)")
    stream = debezium(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    for statement, error in {
        "TRUNCATE t": errors.FeatureNotSupported,
        "TRUNCATE t, child, missing": errors.UndefinedTable,
        "SET LOCAL ROLE pg_monitor; TRUNCATE t, child": errors.InsufficientPrivilege,
        "SET TRANSACTION READ ONLY; TRUNCATE t, child": errors.ReadOnlySqlTransaction,
    }.items():
        with pytest.raises(error):
            db.execute(statement)
    assert ids(stream.records()) == db.column("SELECT id FROM t") == [1]


def test_a_trigger_that_reads_the_rows_first_finds_them(db, mock):
    archive = trigger("BEFORE TRUNCATE", "t", "INSERT INTO old TABLE t")
    db.execute(f"{TABLE}; CREATE TABLE old (LIKE t); INSERT INTO t VALUES (1); {archive}")
    stream = debezium(db, mock, "t")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="BEFORE TRUNCATE"):
        db.execute("TRUNCATE t")

    db.execute("SET LOCAL ces.allow_untracked_ddl = on; TRUNCATE t")
    assert db.column("SELECT id FROM old") == [1]
    assert db.column("SELECT name FROM ces.gap") == [stream.group]


@pytest.mark.parametrize("scheme", ["PrimaryKey", "None", "Table", "StreamGroup"])
def test_by_default_it_is_debeziums_one_record(db, mock, scheme):
    db.execute(f"{TABLE}; INSERT INTO t VALUES (1), (2)")
    stream = with_records(db, mock, "t", partitions=3, partition_key_scheme=scheme)
    db.execute("TRUNCATE t")
    assert [(r.key, json.loads(r.value)["op"]) for r in stream.records()] == [(None, "t")]


@pytest.mark.parametrize(
    ("table", "operation"), [("t", "TRUNCATE"), ("rest", "TRUNCATE_PARTITION")]
)
def test_a_table_that_a_trigger_refills_is_announced_once(db, mock, table, operation):
    db.execute(f"{PARTITIONS}; {trigger('AFTER TRUNCATE', table, 'INSERT INTO t VALUES (2)')}")
    streams = [Stream.create(db, mock, "t", ddl_events=1) for _ in range(2)]
    db.execute(f"""SET LOCAL ces.allow_untracked_ddl = on; TRUNCATE {table}; TRUNCATE {table};
                   DROP TRIGGER f ON {table}; TRUNCATE {table}""")

    for stream in streams:
        story = [e.content["operation"] if e.operation == "DDL" else "INS" for e in stream.events()]
        assert story == [operation, "INS", operation, "INS", operation]


@pytest.mark.long
def test_a_truncation_while_ces_is_not_loaded_is_a_gap(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute(TABLE)
    stream = debezium(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    db.execute("ALTER SYSTEM SET shared_preload_libraries = pg_prewarm")
    cluster.restart()
    db.execute("TRUNCATE t")
    db.execute("ALTER SYSTEM RESET shared_preload_libraries")
    cluster.restart()

    assert wait_until(lambda: db.column("SELECT name FROM ces.gap")) == [stream.group]


@pytest.mark.long
def test_a_subscriptions_truncation_is_refused_where_deletes_are_needed(db, new_db, cluster, mock):
    source = new_db(extension=False)
    for database in source, db:
        database.execute(f"{PARTITIONS}; INSERT INTO t VALUES (1)")
    source.execute("CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root)")
    source.execute("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    by_row = debezium(db, mock, "t")
    whole = with_records(db, mock, "t")
    db.execute(
        "CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p"
        " WITH (create_slot = false, copy_data = false, disable_on_error = true)",
        f"host={cluster.directory} port={cluster.port} dbname={source.name} user=postgres",
    )
    try:
        source.execute("TRUNCATE t")
        wait_until(lambda: db.value("SELECT NOT subenabled FROM pg_subscription"))
        assert "The group needs a delete for each row" in cluster.log()

        by_row.remove("t")
        db.execute("ALTER SUBSCRIPTION s ENABLE")
        wait_until(lambda: db.rows("TABLE t") == [])
        assert [json.loads(record.value)["op"] for record in whole.records()] == ["t"]
    finally:
        db.execute("DROP SUBSCRIPTION s")
