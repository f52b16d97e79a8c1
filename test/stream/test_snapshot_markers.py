"""Partial snapshots, and the events that mark a snapshot's start and end."""

import json

import psycopg
import pytest

from harness import Stream, read_events, wait_until
from harness.codecs import events_of
from harness.replay import Copy, differences


def markers(events):
    return [e for e in events if e.content and e.content["operation"].startswith("SNAPSHOT_")]


@pytest.mark.parametrize("encoding", ["JSON", "Binary", "Protobuf"])
def test_every_partition_has_its_rows_between_markers(db, mock, encoding):
    db.execute('CREATE TABLE "a""b" (id int PRIMARY KEY)')
    db.execute('INSERT INTO "a""b" SELECT generate_series(1, 30)')
    group = Stream.create(db, mock, partitions=3, encoding=encoding, ddl_events=1)
    group.add('"a""b"', snapshot=1)

    events = events_of(group)
    for partition in range(3):
        start, *rows, end = (event for event in events if event.partition == partition)
        assert {event.operation for event in rows} == {"INS"}
        assert start.content == {
            "db": db.name,
            "schema": "public",
            "tbl": 'a"b',
            "operation": "SNAPSHOT_START",
            "snapshot_id": start.content["snapshot_id"],
            "startlsn": start.transaction["commitlsn"],
            "exact": False,
            "whole": True,
        }
        assert end.content == start.content | {"operation": "SNAPSHOT_END"}
        assert start.envelope["source"] == end.envelope["source"] == "/snapshot"


@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_only_a_whole_snapshot_drops_what_was_deleted_in_a_gap(db, mock, key):
    db.execute(f"CREATE TABLE t (id int {key}); INSERT INTO t SELECT generate_series(1, 20)")
    group = Stream.create(db, mock, partitions=2, ddl_events=1)
    group.add("t", snapshot=1)
    group.wait_for_delivery()
    group.remove("t")
    db.execute("DELETE FROM t WHERE id > 10")
    group.add("t")

    db.call("ces.snapshot", group.group, "t", row_filter="WHERE id < 3;")
    events = group.events()
    assert sum(event.operation == "INS" for event in events) == 22
    assert len(Copy(2, events).rows("t")) == 20

    db.call("ces.snapshot", group.group, "t")
    assert differences(db, "t", Copy(2, group.events()).rows("t")) == []


def test_a_partition_sent_under_its_parents_name_has_no_markers(db, mock):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
                  CREATE TABLE one PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1)""")
    group = Stream.create(db, mock, "one", "t", ddl_events=1)
    db.call("ces.snapshot", group.group, "one")
    assert [(event.operation, event.table) for event in group.events()] == [("INS", "t")]


def test_a_filter_is_held_to_the_rules_and_abandons_no_other_snapshot(db, mock):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, v int);
                  INSERT INTO t SELECT n, n % 2 FROM generate_series(1, 6) AS n;
                  CREATE FUNCTION mine(int) RETURNS boolean IMMUTABLE RETURN true""")
    group = Stream.create(db, mock)
    group.add("t", row_filter="id > 2")
    db.call("ces.pause_stream_group", group.group)
    for row_filter in ("mine(id)", "id IN (SELECT 1)", "random() > 0"):
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="in a row filter"):
            db.call("ces.snapshot", group.group, "t", row_filter)

    db.call("ces.snapshot", group.group, "t")
    with pytest.raises(psycopg.errors.ObjectInUse):
        db.call("ces.snapshot", group.group, "t", "v = 1")
    db.call("ces.cancel_snapshot", group.group)
    db.call("ces.snapshot", group.group, "t", "v = 1")
    db.call("ces.resume_stream_group", group.group)
    assert [event.key["id"] for event in group.events()] == ["3", "5"]


@pytest.mark.long
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])
def test_a_row_that_cannot_be_judged_is_never_sent(db, mock, key):
    db.execute(f"CREATE TABLE t (id int {key}); INSERT INTO t VALUES (1), (2), (3)")
    group = Stream.create(db, mock, "t", ddl_events=1)
    db.call("ces.snapshot", group.group, "t", "1 / (id - 2) IS NOT NULL")
    assert "row filter failed" in group.wait_for_state("stopped")["last_error"]

    db.execute("INSERT INTO t VALUES (4)")
    wait_until(lambda: any(b'\\"4\\' in record.value for record in mock.records(group.topic)))
    db.call("ces.set_aside_event", group.group)
    assert {event.current["id"] for event in group.events() if event.current} == {"1", "3", "4"}


@pytest.mark.long
def test_a_snapshot_with_a_row_set_aside_is_not_whole(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)")
    group = Stream.create(db, mock, ddl_events=1)
    group.add("t", row_filter="1 / (id - 2) IS NOT NULL", snapshot=1)
    group.wait_for_state("stopped")
    db.call("ces.set_aside_event", group.group)
    end = markers(group.events())[-1].content
    assert (end["operation"], end["whole"]) == ("SNAPSHOT_END", False)


def test_markers_stay_off_a_debezium_data_topic(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    options = "topic.ddl.name=notices, provide.transaction.metadata=true"
    group = Stream.create(db, mock, encoding="Debezium", ddl_events=1, format_options=options)
    group.add("t", snapshot=1)

    assert [json.loads(record.value)["op"] for record in group.records()] == ["r"]
    operations = [event.content["operation"] for event in read_events(mock.records("notices"))]
    assert operations == ["SNAPSHOT_START", "SNAPSHOT_END"]
