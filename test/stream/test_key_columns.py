"""Record keys that are not the primary key: those that the user gives, and Debezium's choices."""

import json

import pytest
from psycopg import errors

from harness import Stream
from harness.restored import restart, restore


def keys(stream):
    return [record.key and json.loads(record.key) for record in stream.records()]


def key_changes(stream):
    return [
        (event.content["key"], event.content["new_key"])
        for event in stream.events()
        if event.operation == "DDL" and event.content["operation"] == "CHANGE_KEY"
    ]


def warnings_of(db):
    messages = []
    db.connection.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    return messages


def test_given_columns_make_the_key_in_their_order(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a int, b text)")
    plain, debezium = Stream.create(db, mock), Stream.create(db, mock, encoding="Debezium")
    plain.add("t", key_columns="B, a")
    debezium.add("t", key_columns="B, a")
    db.execute("INSERT INTO t VALUES (1, 2, ''); UPDATE t SET id = 5; UPDATE t SET b = NULL")

    assert db.column("SELECT key_columns FROM ces.stream_tables") == [["b", "a"]] * 2
    assert [event.operation for event in plain.events()] == ["INS", "UPD", "DEL", "INS"]
    assert keys(plain) == [["public", "t", "", "2"]] * 3 + [["public", "t", None, "2"]]
    assert [record.key for record in debezium.records()] == [b'{"b":"","a":2}'] * 4 + [
        b'{"b":null,"a":2}'
    ]


def test_columns_that_cannot_make_a_key(db, mock):
    db.execute("CREATE TABLE t (a int, b int)")
    stream = Stream.create(db, mock)
    for options, message in [
        ({"key_columns": ""}, "empty"),
        ({"key_columns": "z"}, 'no column "z"'),
        ({"key_columns": "a, A"}, "twice"),
        ({"key_columns": "a", "excluded_columns": "a"}, "left out"),
        ({"key_columns": "a", "column_masks": "a=redact:1"}, "same key"),
    ]:
        with pytest.raises(errors.Error, match=message):
            stream.add("t", **options)


def test_the_guards_protect_the_given_key_and_not_the_primary_one(db, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, at timestamp);
        INSERT INTO t VALUES (1, '2020-01-01')""")
    guarded, told = Stream.create(db, mock), Stream.create(db, mock, ddl_events=1)
    guarded.add("t", key_columns="at")
    told.add("t", key_columns="at")
    db.execute("ALTER TABLE t RENAME at TO born; ALTER TABLE t DROP CONSTRAINT t_pkey")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id); UPDATE t SET id = id")
    for change in ["DROP born", "ALTER born TYPE timestamptz"]:
        with pytest.raises(errors.Error, match="change the record key"):
            db.execute(f"ALTER TABLE t {change}")
    assert guarded.events()[0].key == {"born": "2020-01-01 00:00:00"}

    guarded.remove("t")
    db.execute("ALTER TABLE t ALTER born TYPE timestamptz; ALTER TABLE t DROP born; DELETE FROM t")
    assert key_changes(told) == [(["born"], ["born"]), (["born"], ["id"])]
    assert told.events()[-1].key == {"id": "1"}


def test_debeziums_key_stays_with_its_unique_index(db, mock):
    db.execute("""
        CREATE TABLE t (a int, b int, secret text); CREATE UNIQUE INDEX second ON t (b);
        CREATE UNIQUE INDEX computed ON t ((a + b)); INSERT INTO t VALUES (1, 2, 'x')""")
    stream = Stream.create(db, mock, encoding="Debezium")
    stream.add("t", excluded_columns="secret")
    db.execute("ALTER TABLE t ADD CONSTRAINT earlier UNIQUE (secret); UPDATE t SET a = 3")
    for statement in ["DROP INDEX CONCURRENTLY second", "ALTER TABLE t ADD PRIMARY KEY (a)"]:
        with pytest.raises(errors.Error, match="change the record key"):
            db.execute(statement)
    db.execute("CREATE UNIQUE INDEX twin ON t (b); DROP INDEX second; UPDATE t SET a = 4")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (b); UPDATE t SET a = 5")
    assert keys(stream) == [{"b": 2}] * 3


def test_an_excluded_column_is_in_debeziums_key_only_after_a_warning(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE later (id int, v int)")
    stream = Stream.create(db, mock, encoding="Debezium")
    warnings = warnings_of(db)
    stream.add("t", excluded_columns="id")
    stream.add("later", excluded_columns="id")
    db.execute("ALTER TABLE later ADD PRIMARY KEY (id)")
    db.execute("INSERT INTO t VALUES (1, 2); INSERT INTO later VALUES (1, 2); DELETE FROM t")

    assert sum("is sent in their keys" in warning for warning in warnings) == 1
    assert keys(stream) == [{"id": 1}, None, {"id": 1}, {"id": 1}]
    assert json.loads(stream.records()[0].value)["after"] == {"v": 2}


@pytest.mark.parametrize("scheme", ["StreamGroup", "Table", "Column"])
def test_another_scheme_chooses_the_partition_and_leaves_debeziums_key(db, mock, scheme):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, region text)")
    options = {"partitions": 16, "partition_key_scheme": scheme}
    options |= {"partition_key_column_name": "region"} if scheme == "Column" else {}
    plain = Stream.create(db, mock, "t", **options)
    debezium = Stream.create(db, mock, "t", encoding="Debezium", include_schemas=1, **options)
    db.execute("INSERT INTO t SELECT n, nullif(n % 4, 0) FROM generate_series(1, 12) AS n")
    db.execute("DELETE FROM t WHERE id = 1")

    records = debezium.records()
    places = {(json.loads(r.key)["payload"]["id"], r.partition) for r in records}
    assert sum(record.value is None for record in records) == 1
    if scheme == "StreamGroup":
        assert len(places) == 12
        assert len({record.partition for record in records}) == 1
    else:
        assert places == {(int(event.key["id"]), event.partition) for event in plain.events()}


def test_a_keyless_table_takes_up_a_unique_index_where_no_consumer_is_misled(db, mock):
    db.execute("CREATE TABLE empty (a int); CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    silent = Stream.create(db, mock, "empty", "t", encoding="Debezium")
    told = Stream.create(db, mock, "t", encoding="Debezium", ddl_events=1)
    db.execute("CREATE UNIQUE INDEX ON empty (a); CREATE UNIQUE INDEX ON t (a)")
    db.execute("INSERT INTO empty VALUES (2); INSERT INTO t VALUES (3)")
    assert keys(silent) == [{"a": 2}, None]
    assert keys(told) == [{"a": 3}]


def test_the_key_identity_makes_its_index_debeziums_key(db, mock):
    db.execute("""
        CREATE TABLE t (a int NOT NULL UNIQUE, b int NOT NULL UNIQUE);
        ALTER TABLE t REPLICA IDENTITY USING INDEX t_b_key""")
    stream = Stream.create(db, mock, encoding="Debezium")
    stream.add("t", replica_identity="key")
    db.execute("INSERT INTO t VALUES (1, 2); DELETE FROM t")
    assert keys(stream) == [{"b": 2}] * 3


SCHEMA_CHANGES = [
    "ALTER TABLE t ALTER id SET DEFAULT 5",
    "ALTER TABLE t ALTER id DROP DEFAULT",
    "DROP SEQUENCE t_id_seq CASCADE",
    "ALTER TABLE t ALTER mood SET NOT NULL",
    "ALTER TYPE mood ADD VALUE 'glad'",
    "ALTER TYPE mood RENAME VALUE 'unused' TO 'spare'",
]


@pytest.fixture
def moods(db):
    db.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'unused'); CREATE TYPE other AS ENUM ();
        CREATE TABLE t (id serial, mood mood, v other, w int); INSERT INTO t VALUES (1, 'sad')""")


@pytest.mark.usefixtures("moods")
def test_a_change_to_a_keys_schema_is_a_change_of_key(db, mock):
    bare = Stream.create(db, mock, encoding="Debezium")
    bare.add("t", key_columns="id, mood")
    stream = Stream.create(db, mock, encoding="Debezium", include_schemas=1)
    stream.add("t", key_columns="id, mood")
    db.execute("UPDATE t SET w = 1")
    for statement in SCHEMA_CHANGES:
        with pytest.raises(errors.Error, match="change the record keys"):
            db.execute(statement)

    db.execute("""
        ALTER TYPE mood ADD VALUE IF NOT EXISTS 'sad'; ALTER TYPE other ADD VALUE 'any';
        ALTER TABLE t ALTER id SET DEFAULT pg_backend_pid(), ALTER w SET DEFAULT 1;
        UPDATE t SET w = 2""")
    before, after = stream.records()
    assert before.key == after.key

    stream.remove("t")
    db.execute("ALTER TABLE t ALTER id SET DEFAULT 5; ALTER TYPE mood ADD VALUE 'glad'")


@pytest.mark.usefixtures("moods")
def test_a_change_to_a_keys_schema_is_announced(db, mock):
    topic = mock.new_topic()
    options = {"include_schemas": 1, "ddl_events": 1, "format_options": f"topic.ddl.name={topic}"}
    stream = Stream.create(db, mock, encoding="Debezium", **options)
    stream.add("t", key_columns="id, mood")
    db.execute("ALTER TABLE t ALTER id SET DEFAULT 5")
    db.execute("ALTER TYPE mood ADD VALUE 'glad'")
    stream.topic = topic
    assert key_changes(stream) == [(["id", "mood"], ["id", "mood"])] * 2


def test_floats_are_spelled_as_java_spells_them(db, mock):
    """The expected texts are those of Double.toString() and Float.toString() in Java 21."""
    doubles = ["-0.0", "0.001", "9.9E-4", "9999999.0", "1.0E7", "1.0E23", "2.0E23", "4.9E-324"]
    singles = ["100.0", "0.1", "1.0E10", "1.2345679E8", "3.4028235E38", "1.4E-45", "-1.5", "0.0"]
    db.execute("CREATE TABLE t (d float8, f real, PRIMARY KEY (d, f))")
    stream = Stream.create(db, mock, "t", encoding="Debezium")
    db.execute("INSERT INTO t SELECT * FROM unnest(%s::float8[], %s::real[])", doubles, singles)
    assert [record.key.decode() for record in stream.records()] == [
        f'{{"d":{double},"f":{single}}}' for double, single in zip(doubles, singles, strict=True)
    ]


@pytest.mark.long
def test_debeziums_key_outlasts_maintenance_and_a_restore(db, new_db, mock, tmp_path):
    db.execute("""
        CREATE TABLE t (gone int, a serial, b int CONSTRAINT later UNIQUE); ALTER TABLE t DROP gone;
        INSERT INTO t VALUES (1, 2)""")
    stream = Stream.create(db, mock, "t", encoding="Debezium")
    db.execute("ALTER TABLE t ADD CONSTRAINT earlier UNIQUE (a); ALTER TABLE t CLUSTER ON earlier")
    db.execute("REINDEX TABLE CONCURRENTLY t")
    db.execute("ALTER TABLE t ALTER b TYPE bigint; CLUSTER t; UPDATE t SET a = 3")
    assert keys(stream) == [{"b": 2}]

    copy = new_db(extension=False)
    restored = restore(stream, copy, tmp_path)
    restart(restored)
    copy.execute("UPDATE t SET a = 4")
    assert keys(restored) == [{"b": 2}]


@pytest.mark.long
def test_debeziums_key_moves_on_through_announced_ddl(db, mock):
    db.execute("""
        CREATE TYPE mood AS ENUM ('sad');
        CREATE TABLE t (id serial PRIMARY KEY, a int, m mood UNIQUE);
        CREATE UNIQUE INDEX a ON t (a); INSERT INTO t VALUES (1, 2, 'sad')""")
    stream = Stream.create(db, mock, "t", encoding="Debezium", include_schemas=1, ddl_events=1)
    for statement in [
        "ALTER TABLE t DROP id",
        "DROP INDEX CONCURRENTLY a",
        "DROP TYPE mood CASCADE",
    ]:
        db.execute(statement)
        db.execute("UPDATE t SET a = a")
    db.execute("ALTER TABLE t ADD id serial PRIMARY KEY; UPDATE t SET a = a; DROP TABLE t")
    assert [key and key["payload"] for key in keys(stream)] == [
        {"a": 2},
        {"m": "sad"},
        None,
        {"id": 1},
    ]
