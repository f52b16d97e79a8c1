"""A table's plan lasts until the log outdates it, and not a row longer."""

import json
import os
import signal
from contextlib import contextmanager

import pytest

from harness import Stream, wait_until
from harness.capture import Capture
from harness.processes import is_stopped


@contextmanager
def frozen(stream):
    """Lets a backlog build up for a worker that keeps its plans."""
    pid = stream.worker_pid()

    def is_asleep():
        query = "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s"
        return stream.db.value(query, pid)

    def stop_while_asleep():
        """Anywhere else it might hold a lock that the test needs."""
        os.kill(pid, signal.SIGCONT)
        wait_until(is_asleep)
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: is_stopped(pid))
        return is_asleep()

    try:
        wait_until(stop_while_asleep)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def await_own_transaction(db):
    """Waits for a worker to record a position past all that has been committed."""
    end = db.value("SELECT pg_current_wal_lsn()")
    db.execute("INSERT INTO other DEFAULT VALUES")
    wait_until(lambda: db.value("SELECT bool_and(lsn > %s) FROM ces.progress", end))


@pytest.fixture
def db(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other ()")
    db.execute(f"ALTER DATABASE {db.name} SET log_min_messages = debug1")
    return db


def plans_made(db, since):
    return db.cluster.log(since).count('making a plan for table "t"')


@pytest.mark.parametrize("feature", ["stream", "capture"])
def test_a_plan_outlives_the_workers_own_transactions(db, mock, feature):
    start = db.cluster.log_position()
    reader = Stream.create(db, mock, "t") if feature == "stream" else Capture.create(db, "t")
    read = reader.events if feature == "stream" else reader.values
    db.execute("INSERT INTO t VALUES (1)")
    assert len(read()) == 1
    assert plans_made(db, start) > 0
    since = db.cluster.log_position()

    await_own_transaction(db)
    db.execute("INSERT INTO t VALUES (2)")

    assert len(read()) == 2
    assert plans_made(db, since) == 0


@pytest.mark.long
@pytest.mark.timeout(300)
def test_an_unused_plan_is_freed(db, mock):
    stream = Stream.create(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()

    def has_plans():
        await_own_transaction(db)
        since = db.cluster.log_position()
        db.execute("SELECT pg_log_backend_memory_contexts(%s)", stream.worker_pid())
        wait_until(lambda: "Grand total" in db.cluster.log(since))
        return "ces relation:" in db.cluster.log(since)

    assert has_plans()
    wait_until(lambda: not has_plans(), timeout=200)
    db.execute("INSERT INTO t VALUES (2)")
    assert len(stream.events()) == 2


def test_a_change_that_lies_ahead_in_the_log_outdates_no_plan(db, mock):
    """The worker hears of the new column from the session first, and from the log later."""
    stream = Stream.create(db, mock, "t", ddl_events=1)
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    since = db.cluster.log_position()

    with frozen(stream):
        db.execute("INSERT INTO t VALUES (2)")
        db.execute("ALTER TABLE t ADD n int DEFAULT 0")
        db.execute("INSERT INTO t VALUES (3)")

    rows = [event.current for event in stream.events() if event.operation == "INS"]
    assert rows == [{"id": "1"}, {"id": "2"}, {"id": "3", "n": "0"}]
    assert plans_made(db, since) == 1


def test_ddl_is_seen_at_its_row_after_the_invalidation_queue_overflowed(db, mock):
    stream = Stream.create(db, mock, "t", ddl_events=1)
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()

    with frozen(stream):
        db.execute("INSERT INTO t VALUES (2)")
        db.execute(
            "INSERT INTO t VALUES (3); ALTER TABLE t RENAME id TO k; INSERT INTO t VALUES (4)"
        )
        columns = ", ".join(f"c{n} int" for n in range(1500))
        db.execute(f"CREATE TABLE wide ({columns}); CREATE TABLE wider (LIKE wide)")
        db.execute("INSERT INTO t VALUES (5)")

    rows = [event.current for event in stream.events() if event.operation == "INS"]
    assert rows == [{"id": "1"}, {"id": "2"}, {"id": "3"}, {"k": "4"}, {"k": "5"}]


def test_a_type_is_named_by_its_schema_of_the_time(db, mock):
    """Renaming the schema invalidates neither the table nor the type, and waits for no writer."""
    db.execute("CREATE SCHEMA a; CREATE DOMAIN a.d AS int; ALTER TABLE t ADD v a.d")
    stream = Stream.create(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    db.execute("ALTER SCHEMA a RENAME TO b")
    db.execute("INSERT INTO t VALUES (2)")
    with db.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO t VALUES (3)")
        db.execute("ALTER SCHEMA b RENAME TO c")
        writer.execute("INSERT INTO t VALUES (4)")
    db.execute("INSERT INTO t VALUES (5)")

    types = [event.source["cols"][1]["type"] for event in stream.events()]
    assert types == ["a.d", "b.d", "b.d", "c.d", "c.d"]


def debezium_values(stream):
    return [json.loads(record.value) for record in stream.records()]


def test_a_schema_lists_an_enums_labels_of_the_time(db, mock):
    db.execute("CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE t ADD moods mood[]")
    stream = Stream.create(db, mock, "t", encoding="Debezium", include_schemas=True)
    db.execute("INSERT INTO t VALUES (1)")
    db.execute("ALTER TYPE mood ADD VALUE 'glad'")
    db.execute("INSERT INTO t VALUES (2)")

    columns = [value["schema"]["fields"][1]["fields"][1] for value in debezium_values(stream)]
    assert [column["items"]["parameters"]["allowed"] for column in columns] == ["sad", "sad,glad"]


@pytest.mark.long
def test_a_plan_follows_its_groups_location(db, mock):
    """The backlog goes to the new topic, but each event has the topic prefix of its own time."""
    for topic in ("first.t", "second.t"):
        mock.create_topic(topic)
    stream = Stream.create(db, mock, "t", topic="first.{table}", group="g", encoding="Debezium")

    with frozen(stream):
        db.execute("INSERT INTO t VALUES (1)")
        location = f"{mock.address}/second.{{table}}"
        db.call("ces.alter_stream_group", "g", destination_location=location)
        db.execute("INSERT INTO t VALUES (2)")

    stream.topic = "second.t"
    assert [value["source"]["name"] for value in debezium_values(stream)] == ["first", "second"]


def test_a_backlog_has_the_database_name_of_its_time(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database("former")
    db.execute("CREATE TABLE t (id int)")
    stream = Stream.create(db, mock, "t")
    db.call("ces.pause_stream_group", stream.group)
    db.execute("INSERT INTO t VALUES (1)")
    db.close()

    cluster.admin.execute("ALTER DATABASE former RENAME TO latter")
    db.name = "latter"
    db.execute("INSERT INTO t VALUES (2)")
    db.call("ces.resume_stream_group", stream.group)

    assert [event.source["db"] for event in stream.events()] == ["former", "latter"]
