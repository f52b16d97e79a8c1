"""DDL events and the outbox, in order with the rows."""

import psycopg
import pytest
from cloudevents.core.formats.json import JSONFormat

from harness import Stream, read_events
from harness.codecs import ENCODINGS, events_of

each_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def sequence(event):
    return int(event.envelope["logicalid"][-20:])


@each_encoding
def test_outbox_events_commit_with_their_transaction(db, stream, encoding):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    group, other = stream("t", encoding=encoding, group="g"), stream("t")
    db.execute("BEGIN; SELECT ces.emit('g', 'lost', '1'); ROLLBACK")
    db.execute(r"""
        BEGIN;
        SELECT ces.emit('G', 'a"b\é', '{"text": "line\n\"🐘\""}', 'k"1');
        INSERT INTO t VALUES (1);
        SAVEPOINT s;
        SELECT ces.emit('g', 'lost', '2');
        ROLLBACK TO s;
        SELECT pg_logical_emit_message(true, 'ces', '{"kind": "outbox"}');
        SELECT ces.emit('g', 'large', to_jsonb(repeat('é\', 200000)));
        COMMIT""")

    first, row, last = events = events_of(group)
    assert [(sequence(e), e.operation) for e in events] == [(1, "EVT"), (2, "INS"), (3, "END")]
    assert (first.envelope["type"], first.content) == ('a"b\\é', {"text": 'line\n"🐘"'})
    assert first.envelope["datacontenttype"] == "application/json"
    assert first.records[0].key == b'k"1'
    assert not row.transaction["finalevent"]
    assert last.content == "é\\" * 200_000
    assert len(last.records) > 1
    assert [event.operation for event in other.events()] == ["INS"]
    if encoding == "JSON":
        assert JSONFormat().read(None, first.records[0].value).get_type() == 'a"b\\é'


def test_emitting_is_a_grantable_right(db, stream):
    group = stream(group="g")
    role = f"{db.name}_app"
    db.execute(f"CREATE ROLE {role} LOGIN")
    with db.connect(role) as app:
        for attempt in (
            "SELECT ces.emit('g', 'early', '1')",
            "INSERT INTO ces.control (kind) VALUES ('')",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                app.execute(attempt)
        db.execute(f"GRANT EXECUTE ON FUNCTION ces.emit TO {role}")
        app.execute("SELECT ces.emit('g', 'granted', '1')")
    assert [event.envelope["type"] for event in group.events()] == ["granted"]


@each_encoding
def test_ddl_events_are_numbered_with_the_rows(db, stream, encoding):
    db.execute('CREATE TABLE "a""b" (id int PRIMARY KEY)')
    group = stream('"a""b"', encoding=encoding, ddl_events=1)
    db.execute("""
        INSERT INTO "a""b" VALUES (1);
        TRUNCATE "a""b";
        INSERT INTO "a""b" VALUES (2);
        DROP TABLE "a""b" """)

    events = events_of(group)
    assert [
        (e.operation, e.table, e.transaction["sequencenumber"], e.transaction["finalevent"])
        for e in events
    ] == [(name, 'a"b', i, i == 4) for i, name in enumerate(["INS", "DDL", "INS", "DDL"], 1)]
    assert [event.content["operation"] for event in events[1::2]] == ["TRUNCATE", "DROP_TABLE"]
    assert events[1].transaction == events[0].transaction | {"sequencenumber": 2}
    assert events[1].records[0].key == b'["public","a\\"b"]'


def test_a_ddl_event_reaches_every_partition(db, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    group = stream("t", partitions=3, ddl_events=1)
    db.execute("""
        INSERT INTO t SELECT generate_series(1, 30);
        TRUNCATE t;
        INSERT INTO t SELECT generate_series(1, 30)""")

    events = group.events()
    for partition in range(3):
        operations = [event.operation for event in events if event.partition == partition]
        half = ["INS"] * (len(operations) // 2)
        assert operations == [*half, "DDL", *half]


def test_topics_by_table(db, kafka):
    prefix = kafka.unused_topic_name()
    for name in ("public.t", "ces.outbox"):
        kafka.create_topic(f"{prefix}.{name}")
    db.execute("CREATE TABLE t (id int)")
    topic = prefix + ".{schema}.{table}"
    group = Stream.create(db, kafka, "t", topic=topic, group="g", ddl_events=1)
    db.execute("SELECT ces.emit('g', 'mine', '{}'); DROP TABLE t")

    group.topic = f"{prefix}.ces.outbox"
    assert [event.operation for event in group.events()] == ["EVT"]
    group.topic = f"{prefix}.public.t"
    assert [event.operation for event in group.events()] == ["DDL"]


def test_a_debezium_group_gets_them_as_json(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    group = Stream.create(db, mock, "t", encoding="Debezium", ddl_events=1)
    db.execute("ALTER TABLE t ADD a int")
    db.call("ces.emit", group.group, "mine", "{}")

    assert group.records() == []
    (ddl,) = read_events(mock.records(f"ces-ddl.{group.group}"))
    (emitted,) = read_events(mock.records(f"ces-outbox.{group.group}"))
    assert (ddl.content["operation"], emitted.operation) == ("ADD_COLUMN", "END")
    assert ddl.records[0].headers == {"content-type": b"application/cloudevents+json"}
