"""ces.peek shows what a group would send next, and leaves everything as it was."""

import os

import pytest
from psycopg import errors

from harness import Stream
from harness.codecs import ENCODINGS


def paused(db, broker, *tables, **options):
    stream = Stream.create(db, broker, *tables, **options)
    db.call("ces.pause_stream_group", stream.group)
    return stream


def peek(stream, *arguments):
    places = ", ".join(["%s"] * (len(arguments) + 1))
    return stream.db.dicts(f"SELECT * FROM ces.peek({places})", stream.group, *arguments)


def current(stream, *arguments):
    return [row["event"]["data"]["eventrow"]["current"] for row in peek(stream, *arguments)]


def notices(db):
    heard = []
    db.connection.add_notice_handler(lambda notice: heard.append(notice.message_primary))
    return heard


def peek_slots(db):
    return db.column("SELECT slot_name FROM pg_replication_slots WHERE slot_name ~ '^ces_peek'")


def test_it_shows_what_is_then_sent(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, note text)")
    stream = Stream.create(db, mock, "t")
    db.execute("INSERT INTO t VALUES (0)")
    stream.wait_for_delivery()
    assert peek(stream) == []

    db.call("ces.pause_stream_group", stream.group)
    db.execute("INSERT INTO t SELECT n, 'é' FROM generate_series(1, 12) n")
    db.call("ces.emit", stream.group, "greeting", '{"eventrow": 1}')
    db.execute("SET default_transaction_read_only = on; SET TimeZone = 'Asia/Tokyo'")
    assert len(peek(stream)) == 10
    *shown, greeting = peek(stream, 100)
    assert greeting["event"]["data"] == {"eventrow": 1}
    assert greeting["object_name"] is None
    assert db.value("SHOW TimeZone") == "Asia/Tokyo"
    assert peek_slots(db) == []

    db.execute("RESET default_transaction_read_only")
    db.call("ces.resume_stream_group", stream.group)
    for row, event in zip(shown, stream.events()[1:-1], strict=True):
        data = row["event"].pop("data")
        assert row["event"] == event.envelope
        assert data["eventsource"] == event.source
        assert data["eventrow"] == {"old": event.old, "current": event.current}
        assert (row["object_name"], row["topic"]) == ("public.t", stream.topic)
        assert row["key"].encode() == event.records[0].key


def test_every_encoding_is_readable_and_hides_what_it_should(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, password text, phone text)")
    registry = {"schema_registry": "http://127.0.0.1:1"}
    streams = [paused(db, mock, encoding=name) for name in (*ENCODINGS, "Debezium")]
    streams.append(paused(db, mock, encoding="DebeziumAvro", **registry))
    for stream in streams:
        stream.add(
            "t", excluded_columns="password", column_masks="phone=redact:1", row_filter="id > 1"
        )
    db.execute("INSERT INTO t VALUES (1, 'a', 'b'), (2, 'a', 'b'); DELETE FROM t")

    for stream in streams[:-2]:
        assert current(stream) == [{"id": "2", "phone": "*"}, {}]
    for stream in streams[-2:]:
        insert, delete, tombstone = peek(stream, 2)
        assert insert["event"]["after"] == delete["event"]["before"] == {"id": 2, "phone": "*"}
        assert (tombstone["key"], tombstone["event"]) == ('{"id":2}', None)


def test_only_readers_see_rows(db, mock):
    reader = f"{db.name}_reader"
    db.execute(f"CREATE ROLE {reader}; CREATE TABLE t (a text); CREATE TABLE private (a text)")
    db.execute(f"GRANT SELECT ON t TO {reader}")
    stream = paused(db, mock, "t", "private")
    db.execute("INSERT INTO private VALUES ('SECRET'); INSERT INTO t VALUES ('open')")
    db.call("ces.emit", stream.group, "greeting", '"SECRET"')

    db.execute(f"SET ROLE {reader}")
    with pytest.raises(errors.InsufficientPrivilege, match="private"):
        peek(stream)
    db.execute("RESET ROLE")
    stream.remove("private")
    db.execute(f"SET ROLE {reader}")
    assert current(stream) == [{"a": "open"}]
    db.execute("RESET ROLE")


def test_a_row_that_cannot_be_encoded_ends_it(db, mock):
    db.execute("CREATE TABLE t (id int)")
    stream = paused(db, mock)
    stream.add("t", row_filter="1 / id >= 0")
    db.execute("INSERT INTO t VALUES (1), (2), (0), (3)")
    heard = notices(db)
    assert current(stream) == [{"id": "1"}, {"id": "2"}]
    assert "cannot encode the row" in heard[0]

    db.call("ces.resume_stream_group", stream.group)
    stream.wait_for_state("stopped")
    assert {"id": "3"} not in current(stream)
    assert "cannot encode the row" in heard[1]


def test_a_backlog_costs_no_more_than_was_allowed_and_nothing_stays(db, mock):
    db.execute("CREATE TABLE t (id int)")
    stream = paused(db, mock, "t")
    db.execute("INSERT INTO t SELECT generate_series(1, 100000)")
    db.execute("SET logical_decoding_work_mem = '64kB'")
    assert current(stream, 2) == [{"id": "1"}, {"id": "2"}]
    descriptors = f"/proc/{db.value('SELECT pg_backend_pid()')}/fd"
    heard = notices(db)
    assert peek(stream, 2, "0 s") == []
    assert "the time was up" in heard[0]

    for milliseconds in 5, 20, 60, 200:
        with pytest.raises(errors.QueryCanceled):
            db.execute(
                "SET statement_timeout = %s; SELECT ces.peek(%s, 100000)",
                milliseconds,
                stream.group,
            )
        assert peek_slots(db) == []
    files = [os.readlink(f"{descriptors}/{name}") for name in os.listdir(descriptors)]
    assert [name for name in files if "pg_replslot" in name] == []
    assert sum("pg_wal" in name for name in files) <= 1
    assert current(stream, 1) == [{"id": "1"}]

    with pytest.raises(errors.ActiveSqlTransaction, match="has written"):
        db.execute("INSERT INTO t VALUES (1); SELECT ces.peek(%s)", stream.group)
    db.execute("RESET logical_decoding_work_mem")
