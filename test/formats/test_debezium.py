"""The Debezium encoding where it departs from Debezium, and topics named after tables."""

import base64
import json

import psycopg
import pytest

from harness import Stream, read_events


def values(stream):
    return [record.value and json.loads(record.value) for record in stream.records()]


def unscaled(number, length):
    return base64.b64encode(number.to_bytes(length, signed=True)).decode()


KEPT = [
    ("numeric(5,2)", "NaN", {"literal": "NaN"}),
    ("numeric", "-Infinity", {"literal": "-Infinity"}),
    ("numeric[]", "{NaN}", [{"literal": "NaN"}]),
    ("numeric(5,-2)", "-1200", unscaled(-12, 1)),
    ("numeric(5,-2)", "0", unscaled(0, 1)),
    ("integer[]", "{{1,2},{3,4}}", {"literal": "{{1,2},{3,4}}"}),
    ("timestamp", "294276-01-01", {"literal": "294276-01-01 00:00:00"}),
    ("interval", "1.000001 sec", 1_000_001),
    ("interval", "1000000 years", {"literal": "1000000 years"}),
    ("interval[]", "{1 sec}", [1_000_000]),
    ("varbit(1)", "", {"literal": ""}),
    ("name", "n", "n"),
    ("pg_lsn", "0/1", "0/1"),
    ("int4multirange", "{[1,2)}", "{[1,2)}"),
    ("public.point", "(1,a)", "(1,a)"),
    ("text DEFAULT 'x'", None, None),
]


@pytest.mark.parametrize("schemas", [False, True], ids=["bare", "with schemas"])
def test_values_that_debezium_loses_are_kept(db, mock, schemas):
    db.execute("CREATE TYPE public.point AS (a int, b text)")
    db.execute(f"CREATE TABLE t ({', '.join(f'c{i} {kept[0]}' for i, kept in enumerate(KEPT))})")
    stream = Stream.create(db, mock, "t", encoding="Debezium", include_schemas=schemas)
    db.execute(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(KEPT))})", *(k[1] for k in KEPT))

    (value,) = values(stream)
    payload = value["payload"] if schemas else value
    assert list(payload["after"].values()) == [kept[2] for kept in KEPT]


def test_decimals_of_every_length(db, mock):
    numbers = [0, 10**4000, *(base**n - 1 for base in (2, 10) for n in range(1, 100))]
    numbers += [-number for number in numbers]
    db.execute("CREATE TABLE t (numbers numeric[])")
    stream = Stream.create(db, mock, "t", encoding="Debezium")
    db.execute("INSERT INTO t VALUES (%s::numeric[])", [str(number) for number in numbers])

    (value,) = values(stream)
    assert [decimal["value"] for decimal in value["after"]["numbers"]] == [
        unscaled(number, (number if number >= 0 else ~number).bit_length() // 8 + 1)
        for number in numbers
    ]


def test_a_default_that_its_column_cannot_hold_does_not_stop_the_stream(db, mock):
    db.execute("""CREATE TABLE t (a smallint DEFAULT 100000, b int DEFAULT 1.5, c real DEFAULT 1e99,
                                  d varchar(1) DEFAULT 'long', e numeric(2,1) DEFAULT 1000,
                                  f int GENERATED ALWAYS AS (abs(a)) STORED)""")
    stream = Stream.create(db, mock, "t", encoding="Debezium", include_schemas=True)
    db.execute("INSERT INTO t VALUES (-1, 2, 3, 'd', NULL)")

    (value,) = values(stream)
    assert value["payload"]["after"] == {"a": -1, "b": 2, "c": 3, "d": "d", "e": None, "f": 1}
    assert "default" not in value["schema"]["fields"][1]["fields"][-1]


def test_a_table_without_a_key_has_records_without_keys(db, mock):
    db.execute("CREATE TABLE t (a int)")
    stream = Stream.create(db, mock, "t", encoding="Debezium")
    db.execute("INSERT INTO t VALUES (1); DELETE FROM t")

    assert [(record.key, record.headers) for record in stream.records()] == [(None, {})] * 3
    assert [value and value["op"] for value in values(stream)] == ["c", "d", None]


def test_rows_are_whole_whatever_the_tables_options(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a int, b text)")
    stream = Stream.create(db, mock, encoding="Debezium")
    stream.add("t", include_old_values=0)
    db.execute("INSERT INTO t VALUES (1, 1, repeat('b', 9000)); UPDATE t SET a = 2; DELETE FROM t")

    _, update, delete, tombstone = values(stream)
    row = {"id": 1, "a": 2, "b": "b" * 9000}
    assert (update["before"], update["after"]) == (None, row)
    assert (delete["before"], delete["after"]) == (row, None)
    assert tombstone is None


def test_sequence_sorts_in_commit_order(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t", encoding="Debezium")
    with db.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO t VALUES (2), (3)")
        db.execute("INSERT INTO t VALUES (1)")

    events = values(stream)
    sequences = [tuple(map(int, json.loads(event["source"]["sequence"]))) for event in events]
    assert [event["after"]["id"] for event in events] == [1, 2, 3]
    assert sequences[0] < sequences[1] < sequences[2]


def test_a_large_row_is_one_record(db, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a text)")
    group = stream("t", encoding="Debezium")
    db.execute("INSERT INTO t VALUES (1, repeat('a', 900000))")

    assert [value["after"]["a"] for value in values(group)] == ["a" * 900_000]


def test_a_row_too_large_to_send_stops_the_group_until_it_is_set_aside(db, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a text)")
    group = stream("t", encoding="Debezium")
    # The topic's limit counts compressed bytes.
    large = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 70000) AS n)"
    db.execute(f"INSERT INTO t VALUES (1, 'a'), (2, {large}), (3, 'a')")
    assert "too large" in group.wait_for_state("stopped")["last_error"]

    db.call("ces.set_aside_event", group.group)
    assert {value["after"]["id"] for value in values(group)} == {1, 3}


def test_an_excluded_column_is_in_no_row_and_no_schema(db, mock):
    db.execute("CREATE TABLE t (secret text DEFAULT 'hush', id int PRIMARY KEY, a int)")
    stream = Stream.create(db, mock, encoding="Debezium", include_schemas=True)
    stream.add("t", excluded_columns="secret", row_filter="a > 0")
    db.execute("INSERT INTO t (id, a) VALUES (1, 1); UPDATE t SET a = 0")

    insert, delete, tombstone = values(stream)
    assert insert["payload"]["after"] == delete["payload"]["before"] == {"id": 1, "a": 1}
    assert tombstone is None
    sent = b"".join(record.key + (record.value or b"") for record in stream.records())
    assert b"secret" not in sent
    assert b"hush" not in sent


def test_each_table_goes_to_the_topic_named_after_it(db, kafka):
    db.execute("""CREATE SCHEMA "Sales é"; CREATE TABLE "Sales é"."a/b" (id int PRIMARY KEY);
                  CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
                  CREATE TABLE part PARTITION OF whole DEFAULT""")
    topics = {"x.Sales__.a_b": "a/b", "x.public.whole": "whole"}
    for topic in topics:
        kafka.create_topic(topic)
    tables = ['"Sales é"."a/b"', "whole"]
    stream = Stream.create(db, kafka, *tables, topic="x.{schema}.{table}", group="g")
    db.execute('INSERT INTO "Sales é"."a/b" VALUES (1); INSERT INTO part VALUES (2)')
    stream.wait_for_delivery()

    for topic, table in topics.items():
        assert [event.table for event in read_events(kafka.records(topic))] == [table]


def test_a_tables_missing_topic_is_named_and_waited_for(db, kafka):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, kafka, "t", topic="late.{table}", group="g", encoding="Debezium")
    db.execute("INSERT INTO t VALUES (1)")
    assert "late.t" in stream.wait_for_state("retrying")["last_error"]

    kafka.create_topic("late.t")
    stream.wait_for_delivery(60)
    assert [record.key for record in kafka.records("late.t")] == [b'{"id":1}']


@pytest.mark.parametrize(
    "option", [{"include_all_columns": 0}, {"include_old_lob_values": 0}, {"max_column_size_kb": 1}]
)
def test_options_that_would_leave_values_out_are_refused(db, mock, option):
    db.execute("CREATE TABLE whole (id int PRIMARY KEY)")
    group = Stream.create(db, mock, encoding="Debezium")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="only whole rows"):
        group.add("whole", **option)


def test_a_column_is_required_only_once_that_is_validated(db, mock):
    if db.connection.info.server_version < 180000:
        pytest.skip("NOT NULL ... NOT VALID is new in PostgreSQL 18")
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1)")
    db.execute("ALTER TABLE t ADD CONSTRAINT filled NOT NULL v NOT VALID")
    stream = Stream.create(db, mock, "t", encoding="Debezium", include_schemas=True)
    db.execute("UPDATE t SET v = 1")
    db.execute("ALTER TABLE t VALIDATE CONSTRAINT filled")
    db.execute("UPDATE t SET v = 2")

    schemas = [json.loads(record.value)["schema"] for record in stream.records()]
    assert [schema["fields"][0]["fields"][1]["optional"] for schema in schemas] == [True, False]
