"""What reaches the topic when nothing goes wrong."""

import random
from itertools import pairwise

import pytest

from harness import Stream, wait_until


@pytest.fixture
def orders(db, stream):
    db.execute("CREATE TABLE orders (id int PRIMARY KEY, item text)")
    return stream("public.orders")


def ids(events):
    return [int(event.key["id"]) for event in events]


def test_insert_update_delete(db, orders):
    db.execute("INSERT INTO orders VALUES (1, 'teapot')")
    db.execute("UPDATE orders SET item = NULL")
    db.execute("DELETE FROM orders")

    events = orders.events()
    assert [event.change for event in events] == [
        ("INS", {}, {"id": "1", "item": "teapot"}),
        ("UPD", {"id": "1", "item": "teapot"}, {"id": "1", "item": None}),
        ("DEL", {"id": "1", "item": None}, {}),
    ]
    for event in events:
        source = event.source
        assert (source["db"], source["schema"], source["tbl"]) == (db.name, "public", "orders")
        assert source["cols"] == [
            {"name": "id", "type": "integer", "index": 0},
            {"name": "item", "type": "text", "index": 1},
        ]
        assert event.key == {"id": "1"}


def test_nothing_is_repeated_without_a_fault(db, orders):
    for first in range(0, 5000, 500):
        db.execute("INSERT INTO orders SELECT generate_series(%s, %s)", first, first + 499)
    assert len(orders.records()) == 5000
    status = orders.status()
    assert (status["state"], status["last_error"]) == ("streaming", None)
    assert orders.errors() == []


def test_events_flow_without_being_waited_for(db, kafka, orders):
    db.execute("SET synchronous_commit = off")
    db.execute("INSERT INTO orders VALUES (1)")
    assert wait_until(lambda: kafka.count(orders.topic), timeout=10) == 1


def test_transactions_arrive_whole_and_in_commit_order(db, orders):
    with db.connect(autocommit=False) as began_first:
        began_first.execute("INSERT INTO orders VALUES (1)")
        db.execute("INSERT INTO orders VALUES (2), (3)")
        began_first.execute("INSERT INTO orders VALUES (4), (5)")

    events = orders.events()
    assert ids(events) == [2, 3, 1, 4, 5]
    assert [event.transaction["sequencenumber"] for event in events] == [1, 2, 1, 2, 3]
    assert [event.transaction["finalevent"] for event in events] == [0, 1, 0, 0, 1]
    assert all(a.position < b.position for a, b in pairwise(events))


def test_nothing_rolled_back_is_sent(db, orders):
    db.execute("BEGIN; INSERT INTO orders VALUES (1); ROLLBACK")
    db.execute("""
        BEGIN;
        INSERT INTO orders VALUES (2);
        SAVEPOINT s;
        INSERT INTO orders VALUES (3);
        ROLLBACK TO s;
        INSERT INTO orders VALUES (4);
        COMMIT""")
    for number, outcome in [(5, "ROLLBACK"), (6, "COMMIT")]:
        db.execute("BEGIN; INSERT INTO orders VALUES (%s); PREPARE TRANSACTION 'p'", number)
        db.execute(f"{outcome} PREPARED 'p'")
    assert ids(orders.events()) == [2, 4, 6]


def test_a_table_streams_from_its_addition_to_its_removal(db, orders):
    db.execute("CREATE TABLE items (id int PRIMARY KEY)")
    db.execute("INSERT INTO items VALUES (1)")
    orders.add("public.items")
    db.execute("INSERT INTO items VALUES (2)")
    orders.remove("public.items")
    db.execute("INSERT INTO items VALUES (3)")
    db.execute("INSERT INTO orders VALUES (4)")
    assert ids(orders.events()) == [2, 4]


def test_key_update_is_a_delete_then_an_insert(db, orders):
    db.execute("INSERT INTO orders VALUES (1, 'teapot')")
    db.execute("UPDATE orders SET id = 2")
    assert [event.change for event in orders.events()[1:]] == [
        ("DEL", {"id": "1", "item": "teapot"}, {}),
        ("INS", {}, {"id": "2", "item": "teapot"}),
    ]


def test_unchanged_toast_value_is_sent_whole(db, stream):
    db.execute("CREATE TABLE documents (id int PRIMARY KEY, version int, body text)")
    db.execute("ALTER TABLE documents ALTER body SET STORAGE EXTERNAL")
    body = random.Random(1).randbytes(25_000).hex()
    db.execute("INSERT INTO documents VALUES (1, 1, %s)", body)
    documents = stream("public.documents")
    db.execute("UPDATE documents SET version = 2")

    (event,) = documents.events()
    assert event.old == {"id": "1", "version": "1", "body": body}
    assert event.current == {"id": "1", "version": "2", "body": body}


def test_a_row_keeps_to_one_partition(db, stream):
    db.execute("CREATE TABLE counters (id int PRIMARY KEY, n int)")
    counters = stream("public.counters", partitions=4)
    db.execute("INSERT INTO counters SELECT generate_series(1, 100), 0")
    for _ in range(3):
        db.execute("UPDATE counters SET n = n + 1")

    events = counters.events()
    assert {event.partition for event in events} == {0, 1, 2, 3}
    for key in range(1, 101):
        history = [event for event in events if event.key == {"id": str(key)}]
        assert [event.current["n"] for event in history] == ["0", "1", "2", "3"]
        assert len({event.partition for event in history}) == 1


def test_each_group_gets_its_own_tables(db, stream, orders):
    db.execute("CREATE TABLE items (id int PRIMARY KEY)")
    both = stream("public.orders", "public.items")
    db.execute("INSERT INTO items VALUES (1); INSERT INTO orders VALUES (2)")

    assert [(event.table, event.position[1]) for event in orders.events()] == [("orders", 1)]
    assert [(event.table, event.position[1]) for event in both.events()] == [
        ("items", 1),
        ("orders", 2),
    ]


def test_each_database_gets_its_own_changes(db, new_db, kafka, orders):
    other_db = new_db()
    other_db.execute("CREATE TABLE orders (id int PRIMARY KEY)")
    other_orders = Stream.create(other_db, kafka, "public.orders")
    db.execute("INSERT INTO orders VALUES (1)")
    other_db.execute("INSERT INTO orders VALUES (2)")
    assert ids(orders.events()) == [1]
    assert ids(other_orders.events()) == [2]


def test_a_large_rollback_with_savepoints_holds_nothing_up(db, mock):
    db.execute(f"ALTER DATABASE {db.name} SET logical_decoding_work_mem = '64kB'")
    db.execute("CREATE TABLE t (id int)")
    stream = Stream.create(db, mock, "t")
    db.call("ces.pause_stream_group", stream.group)
    db.execute("""BEGIN; SAVEPOINT s; INSERT INTO t VALUES (0); RELEASE s;
                  INSERT INTO t SELECT generate_series(1, 5000); ROLLBACK""")
    db.execute("INSERT INTO t VALUES (1)")
    db.call("ces.resume_stream_group", stream.group)
    stream.wait_for_delivery(10)
    assert [event.current for event in stream.events()] == [{"id": "1"}]
