"""Record keys that are not the primary key: those that the user gives, and Debezium's choices."""

import json

import pytest
from psycopg import errors

from harness import Stream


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
