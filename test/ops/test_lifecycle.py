"""Slots and workers come and go with the transactions and the databases that own them."""

import os
import signal
import threading
from contextlib import suppress

import psycopg
import pytest

from harness import Database, Stream, wait_until
from harness.capture import Capture
from harness.major_upgrade import pg_upgrade, run_pg_upgrade

SLOTS = "SELECT count(*) FROM pg_replication_slots WHERE database = %s"
WORKERS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'ces %%' AND datname = %s"


def check_nothing_is_left(db):
    admin = db.cluster.admin
    assert admin.value(SLOTS, db.name) == 0
    wait_until(lambda: admin.value(WORKERS, db.name) == 0, what="the workers to end")


@pytest.fixture
def streaming(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    return stream


def test_a_rollback_takes_the_slot_with_it(db):
    db.execute("BEGIN; SELECT sys.sp_enable_event_stream(); ROLLBACK")
    check_nothing_is_left(db)
    db.execute("BEGIN; SAVEPOINT s; SELECT sys.sp_enable_event_stream(); ROLLBACK TO s; COMMIT")
    check_nothing_is_left(db)


def test_a_later_rollback_to_a_savepoint_leaves_it(db, mock):
    db.execute(
        """BEGIN; SELECT sys.sp_enable_event_stream();
           CREATE TABLE t (id int PRIMARY KEY);
           SELECT sys.sp_create_event_stream_group('g', 'Kafka', %s);
           SELECT sys.sp_add_object_to_event_stream_group('g', 't');
           SAVEPOINT s; SELECT sys.sp_disable_event_stream(); ROLLBACK TO s;
           INSERT INTO t VALUES (1); COMMIT""",
        f"{mock.address}/topic",
    )
    assert [event.key for event in Stream(db, mock, "topic", "g").events()] == [{"id": "1"}]


def test_enabling_cannot_be_prepared(db):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot PREPARE"):
        db.execute("BEGIN; SELECT sys.sp_enable_event_stream(); PREPARE TRANSACTION 'p'")
    check_nothing_is_left(db)


def test_a_prepared_transaction_is_sent_when_it_commits(streaming):
    db = streaming.db
    db.execute("BEGIN; INSERT INTO t VALUES (2); PREPARE TRANSACTION 'kept'")
    db.execute("BEGIN; INSERT INTO t VALUES (3); PREPARE TRANSACTION 'undone'")
    db.execute("INSERT INTO t VALUES (4)")
    db.execute("COMMIT PREPARED 'kept'")
    db.execute("ROLLBACK PREPARED 'undone'")
    assert [event.key["id"] for event in streaming.events()] == ["1", "4", "2"]


def test_enabling_names_its_blocker_and_can_be_cancelled(db):
    db.execute("CREATE TABLE t (id int)")
    with db.connect(autocommit=False) as writer, db.connect() as enabler:
        writer.execute("INSERT INTO t VALUES (1)")
        notices = []
        enabler.add_notice_handler(lambda notice: notices.append(notice.message_primary))

        def cancel_once_waiting():
            wait_until(lambda: db.value(SLOTS, db.name))
            enabler.cancel()

        canceller = threading.Thread(target=cancel_once_waiting)
        canceller.start()
        with pytest.raises(psycopg.errors.QueryCanceled):
            enabler.execute("SELECT sys.sp_enable_event_stream()")
        canceller.join()
        assert f"process {writer.info.backend_pid}" in notices[0]
    check_nothing_is_left(db)


def test_adding_a_table_waits_for_its_open_writers(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock)
    with db.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO t VALUES (1)")
        db.execute("SET lock_timeout = '100 ms'")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            stream.add("t")


def test_a_slot_orphaned_by_a_crash_is_swept(new_cluster):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("BEGIN; SELECT sys.sp_enable_event_stream()")
    cluster.kill()
    db.close()
    assert list((cluster.data / "pg_replslot").iterdir())
    cluster.start()
    wait_until(lambda: cluster.admin.value(SLOTS, db.name) == 0, what="the slot to be dropped")


def test_disabling_and_enabling_again(streaming):
    db = streaming.db
    db.call("sys.sp_disable_event_stream")
    check_nothing_is_left(db)
    assert db.value("SELECT relreplident FROM pg_class WHERE relname = 't'") == "d"
    db.execute("INSERT INTO t VALUES (2)")
    again = Stream.create(db, streaming.broker, "t", topic=streaming.topic)
    db.execute("INSERT INTO t VALUES (3)")
    events = again.events()
    assert [event.key["id"] for event in events] == ["1", "3"]
    assert events[0].transaction["commitlsn"][:4] < events[1].transaction["commitlsn"][:4]


def test_drop_extension(streaming):
    streaming.db.execute("BEGIN; DROP EXTENSION ces; ROLLBACK; INSERT INTO t VALUES (2)")
    assert len(streaming.events()) == 2
    streaming.db.execute("DROP EXTENSION ces")
    check_nothing_is_left(streaming.db)
    streaming.db.execute("TRUNCATE t; DROP TABLE t")


def test_drop_database_needs_no_force(streaming):
    db = streaming.db
    db.close()
    db.cluster.admin.execute(f"DROP DATABASE {db.name}")
    check_nothing_is_left(db)


def test_renaming_the_database(streaming):
    db = streaming.db
    db.close()
    db.cluster.admin.execute(f"ALTER DATABASE {db.name} RENAME TO {db.name}_renamed")
    db.name += "_renamed"
    db.execute("INSERT INTO t VALUES (2)")
    assert streaming.events()[-1].source["db"] == db.name


def check_copy_waits_to_be_told(copy, original):
    """Then it goes to a topic of its own."""
    stream = Stream(copy, original.broker, original.broker.new_topic(), original.group)
    copy.execute("INSERT INTO t VALUES (100)")
    assert stream.status()["state"] == "stopped"
    assert copy.call("ces.wait_for_delivery", "100 ms") is False

    copy.call("ces.restart_stream", stream.group, f"{stream.broker.address}/{stream.topic}")
    copy.execute("UPDATE t SET id = id WHERE id = 100")
    assert [event.change for event in stream.events()] == [("UPD", {"id": "100"}, {"id": "100"})]
    assert original.broker.count(original.topic) == 1


def test_a_template_copy_publishes_nothing_until_told(streaming):
    db = streaming.db
    other = Stream.create(db, streaming.broker, "t")
    db.close()
    db.cluster.admin.execute(f"CREATE DATABASE {db.name}_copy TEMPLATE {db.name}")
    copy = Database(db.cluster, f"{db.name}_copy")
    try:
        copy.execute("ALTER TABLE t REPLICA IDENTITY DEFAULT")
        check_only_the_named_group_restarts(copy, streaming, other)
    finally:
        copy.drop()
    db.execute("INSERT INTO t VALUES (2)")
    assert len(streaming.events()) == 2


def check_only_the_named_group_restarts(copy, original, other):
    stream = Stream(copy, original.broker, original.broker.new_topic(), original.group)
    copy.call("ces.restart_stream", stream.group, f"{stream.broker.address}/{stream.topic}")
    copy.execute("DELETE FROM t")
    assert copy.call("ces.wait_for_delivery", "10 s", stream.group)
    assert stream.broker.count(stream.topic) == 1
    assert copy.value("SELECT relreplident FROM pg_class WHERE relname = 't'") == "f"

    # Naming one group's destination does not start the others.
    states = dict(copy.rows("SELECT stream_group_name, state FROM ces.status"))
    assert states == {stream.group: "streaming", other.group: "stopped"}
    assert other.broker.count(other.topic) == 0


def test_pg_upgrade_publishes_nothing_until_told(new_cluster, mock):
    old = new_cluster()
    db = old.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    new = new_cluster()
    db.close()
    run_pg_upgrade(old, new)
    check_copy_waits_to_be_told(Database(new, db.name), stream)


def test_no_worker_runs_under_pg_upgrade(new_cluster, mock):
    old, new = new_cluster(), new_cluster()
    db = old.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    old.configure({"ces.workers_enabled": "off"})
    wait_until(lambda: not stream.slot()["active"])
    db.execute("INSERT INTO t VALUES (1)")
    old.stop()
    new.stop()

    # From 17 on, the check fails on the slot's unread changes.
    old.configure({"ces.workers_enabled": "on"})
    with suppress(RuntimeError):
        pg_upgrade(old, new, "--check", "--retain")
    logs = "".join(path.read_text() for path in new.data.glob("pg_upgrade_output.d/*/log/*.log"))
    assert "ready to accept connections" in logs
    assert "ces stream worker" not in logs
    assert mock.count(stream.topic) == 0


def test_a_worker_may_end_inside_its_own_write(streaming):
    db, pid = streaming.db, streaming.worker_pid()
    wait_until(lambda: db.rows("TABLE ces.progress"))
    with db.connect() as other, other.transaction():
        other.execute("SELECT FROM ces.progress FOR UPDATE")
        db.execute("INSERT INTO t VALUES (2)")
        wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", pid))
        assert db.call("pg_terminate_backend", pid, 10_000)
    assert len(streaming.events()) == 2


def test_workers_that_miss_the_signal_reload_all_the_same(new_cluster, mock):
    """The server drops a SIGHUP that comes while it starts a worker."""
    db = new_cluster().create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    Stream.create(db, mock, "t").wait_for_delivery()
    Capture.create(db, "t").scan()

    db.execute("ALTER SYSTEM SET ces.workers_enabled = off")
    launcher = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'ces launcher'"
    os.kill(db.value(launcher), signal.SIGHUP)
    wait_until(lambda: db.value(WORKERS, db.name) == 0, what="the workers to end")
