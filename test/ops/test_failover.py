"""Standbys, promotions and lost slots: nothing is published early, and no gap goes unseen."""

import psycopg
import pytest

from harness import Database, Stream, wait_until
from harness.standby import install_slot, save_slot, wait_for_replay


def ids(stream):
    return [int(event.key["id"]) for event in stream.events()]


def epochs(stream):
    return [int(event.transaction["commitlsn"][:4], 16) for event in stream.events()]


def start_stream(cluster, broker):
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    return Stream.create(db, broker, "t")


def seen_from(cluster, stream):
    return Stream(Database(cluster, stream.db.name), stream.broker, stream.topic, stream.group)


def test_nothing_is_published_that_a_synchronous_standby_lacks(new_cluster, mock):
    primary = new_cluster()
    stream = start_stream(primary, mock)
    standby = new_cluster(standby_of=primary)
    primary.configure({"synchronous_standby_names": "*"})
    stream.db.execute("INSERT INTO t VALUES (1)")
    assert ids(stream) == [1]

    # The commit is visible, as after a cancelled wait, and the worker's start proves nothing.
    standby.stop()
    stream.db.execute("SET synchronous_commit = local; INSERT INTO t VALUES (2)")
    stream.db.call("ces.snapshot", stream.group, "t")
    stream.db.call("pg_terminate_backend", stream.worker_pid(), 5000)
    wait_until(lambda: stream.status()["waiting_for"] == "synchronous standby")
    assert stream.db.call("ces.wait_for_delivery", "300 ms") is False
    assert mock.count(stream.topic) == 1

    standby.start()
    assert ids(stream) == [1, 2, 1, 2]


def test_a_promoted_standby_with_the_slot_carries_on(new_cluster, kafka):
    primary = new_cluster()
    standby = new_cluster({"hot_standby_feedback": "on"}, standby_of=primary)
    stream = start_stream(primary, kafka)
    stream.db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    primary.configure({"ces.workers_enabled": "off"})
    wait_until(lambda: not stream.slot()["active"])
    stream.db.execute("INSERT INTO t VALUES (2)")
    install_slot(primary, standby, save_slot(primary, standby, stream.slot()["slot_name"]))

    promoted = seen_from(standby, stream)
    assert promoted.status()["state"] == "paused"
    primary.kill()
    standby.promote()
    promoted.db.execute("INSERT INTO t VALUES (3)")

    assert ids(promoted) == [1, 2, 3]
    first, replayed, new = epochs(promoted)
    assert first == replayed < new
    assert promoted.db.rows("TABLE ces.gap") == []


def test_slot_synchronization_is_enough(new_cluster, kafka):
    primary = new_cluster()
    if primary.admin.value("SELECT current_setting('sync_replication_slots', true)") is None:
        pytest.skip("PostgreSQL synchronizes slots from version 17 on")
    primary.admin.execute("SELECT pg_create_physical_replication_slot('standby', true)")
    standby = new_cluster(
        {"hot_standby_feedback": "on", "primary_slot_name": "standby"}, standby_of=primary
    )
    source = f"host={primary.directory} port={primary.port} user=postgres dbname=postgres"
    standby.admin.execute("ALTER SYSTEM SET primary_conninfo = %s", source)
    standby.configure({"sync_replication_slots": "on"})
    standby.restart()
    primary.configure({"synchronized_standby_slots": "standby"})
    stream = start_stream(primary, kafka)

    def is_synchronized():
        stream.db.execute("INSERT INTO t SELECT count(*) + 1 FROM t")
        primary.admin.execute("SELECT pg_log_standby_snapshot()")
        wait_for_replay(primary, standby)
        return standby.admin.value("SELECT synced AND NOT temporary FROM pg_replication_slots")

    wait_until(is_synchronized, what="the slot to be synchronized")
    standby.stop()
    stream.db.execute("INSERT INTO t SELECT count(*) + 1 FROM t")
    wait_until(lambda: stream.status()["waiting_for"] == "synchronous standby")
    standby.start()
    wait_for_replay(primary, standby)
    primary.kill()
    standby.promote()

    promoted = seen_from(standby, stream)
    promoted.db.execute("INSERT INTO t SELECT count(*) + 1 FROM t")
    assert ids(promoted) == promoted.db.column("SELECT id FROM t ORDER BY id")


@pytest.mark.parametrize("slot_made_anew", [False, True])
def test_a_promoted_standby_without_the_slot_waits_to_be_told(new_cluster, kafka, slot_made_anew):
    primary = new_cluster()
    stream = start_stream(primary, kafka)
    stream.db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    slot_name = stream.slot()["slot_name"]
    standby = new_cluster(standby_of=primary)
    primary.kill()
    standby.promote()
    promoted = seen_from(standby, stream)
    db = promoted.db
    db.execute("INSERT INTO t VALUES (2)")

    if slot_made_anew:
        standby.allow_plugins("ces")
        db.call("pg_create_logical_replication_slot", slot_name, "ces")
        wait_until(lambda: promoted.errors(), what="the worker to refuse the slot")
    status = promoted.status()
    assert status["state"] == "stopped"
    assert ("is ahead" if slot_made_anew else "is missing") in status["last_error"]
    assert "ces.restart_stream" in status["last_error"]

    if slot_made_anew:
        db.call("ces.restart_stream")
    else:
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="may be a copy"):
            db.call("ces.restart_stream")
        db.call("ces.restart_stream", stream.group, f"{kafka.address}/{stream.topic}")
    db.execute("INSERT INTO t VALUES (3)")

    assert ids(promoted) == [1, 3]
    assert epochs(promoted)[0] < epochs(promoted)[1]
    assert db.rows("SELECT name, from_lsn < to_lsn FROM ces.gap") == [(stream.group, True)]


def test_a_lost_slot_is_stopped_and_one_call_restarts_it(new_cluster, kafka):
    cluster = new_cluster({"max_slot_wal_keep_size": "32MB", "min_wal_size": "32MB"})
    stream = start_stream(cluster, kafka)
    db = stream.db
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    db.call("ces.pause_stream_group", stream.group)
    db.execute("INSERT INTO t VALUES (2)")

    headroom = [stream.status()["wal_headroom_bytes"]]
    for _ in range(5):
        db.execute("CREATE TABLE filler (); DROP TABLE filler; SELECT pg_switch_wal()")
        headroom.append(stream.status()["wal_headroom_bytes"])
    assert headroom[0] > headroom[1] > 0
    db.execute("CHECKPOINT")

    status = stream.wait_for_state("stopped")
    assert "slot is lost" in status["last_error"]
    assert status["lag_bytes"] > 32 << 20

    db.call("ces.restart_stream", snapshot=1)
    db.call("ces.resume_stream_group", stream.group)
    assert ids(stream) == [1, 1, 2]
    assert stream.status()["state"] == "streaming"
    (gap,) = db.dicts("TABLE ces.gap")
    assert gap["from_lsn"] == status["delivered_lsn"]
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="nothing to restart"):
        db.call("ces.restart_stream")


@pytest.mark.long
def test_a_slot_that_blocks_synchronization_is_named(new_cluster, mock):
    primary = new_cluster()
    if primary.admin.value("SELECT current_setting('sync_replication_slots', true)") is None:
        pytest.skip("PostgreSQL synchronizes slots from version 17 on")
    stream = start_stream(primary, mock)
    standby = new_cluster({"sync_replication_slots": "on"}, standby_of=primary)
    name = stream.slot()["slot_name"]
    fixes = "SELECT fix FROM ces.check_setup() WHERE check_name = 'failover' AND fix IS NOT NULL"
    copy = Database(standby, stream.db.name)

    # The standby has the slot as a former primary would.
    install_slot(primary, standby, save_slot(primary, standby, name))
    (fix,) = copy.column(fixes)
    copy.execute(fix)
    assert copy.rows("TABLE pg_replication_slots") == []

    primary.configure({"sync_replication_slots": "on"})
    wait_until(lambda: stream.slot()["synced"])
    install_slot(primary, standby, save_slot(primary, standby, name))
    assert copy.column(fixes) == []
