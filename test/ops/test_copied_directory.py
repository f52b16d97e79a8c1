"""A copy of the data directory has the slot too, and must not feed the original's topic."""

import subprocess

import psycopg
import pytest

from harness import Cluster, Database, Stream, wait_until


def ids(stream):
    return [int(event.key["id"]) for event in stream.events()]


@pytest.fixture
def original(new_cluster, mock):
    """A stream whose server has been stopped cleanly, with row 2 as its backlog."""
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    cluster.configure({"ces.workers_enabled": "off"})
    wait_until(lambda: not stream.slot()["active"])
    db.execute("INSERT INTO t VALUES (2)")
    cluster.stop()
    cluster.configure({"ces.workers_enabled": None})
    return stream


@pytest.fixture
def elsewhere(original):
    """Starts another server on the original's directory, after that command has brought it."""
    cluster = Cluster()

    def start(*command, signal=None):
        subprocess.run([*command, original.db.cluster.data, cluster.data], check=True)
        if signal:
            (cluster.data / signal).touch()
        cluster.start()
        db = Database(cluster, original.db.name)
        return Stream(db, original.broker, original.topic, original.group)

    yield start
    try:
        if cluster.running:
            cluster.check_no_crash()
    finally:
        cluster.close()


def test_a_copy_is_stopped_until_it_is_given_a_destination(original, elsewhere, mock):
    copy = elsewhere("cp", "-a")
    copy.db.execute("INSERT INTO t VALUES (100)")
    status = copy.status()
    assert status["state"] == "stopped"
    assert "ces.restart_stream(stream_group_name, destination_location)" in status["last_error"]
    wait_until(lambda: "is stopped: the data directory" in copy.db.cluster.log())
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="may be a copy"):
        copy.db.call("ces.restart_stream")

    copy.topic = mock.new_topic()
    copy.db.call("ces.restart_stream", copy.group, f"{mock.address}/{copy.topic}")
    copy.db.execute("INSERT INTO t VALUES (101)")
    assert ids(copy) == [101]
    assert copy.db.column("SELECT name FROM ces.gap") == [copy.group]

    original.db.cluster.start()
    assert ids(original) == [1, 2]


@pytest.mark.long
def test_a_directory_that_went_to_another_disk_keeps_its_backlog(elsewhere):
    moved = elsewhere("cp", "-a")
    assert "ces.confirm_move()" in moved.status()["last_error"]
    moved.db.call("ces.confirm_move")
    assert ids(moved) == [1, 2]
    assert moved.db.rows("TABLE ces.gap") == []
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="not stopped"):
        moved.db.call("ces.confirm_move")


@pytest.mark.long
def test_a_renamed_directory_carries_on(elsewhere):
    assert ids(elsewhere("mv")) == [1, 2]


@pytest.mark.long
def test_a_standby_that_began_as_a_copy_takes_over(elsewhere):
    standby = elsewhere("cp", "-a", signal="standby.signal")
    assert standby.status()["state"] == "paused"
    standby.db.cluster.promote()
    assert ids(standby) == [1, 2]


@pytest.mark.long
def test_a_copy_that_is_put_back_in_place_is_stopped(original):
    cluster = original.db.cluster
    backup = cluster.directory / "backup"
    subprocess.run(["cp", "-a", cluster.data, backup], check=True)
    subprocess.run(["rm", "-r", cluster.data], check=True)
    subprocess.run(["cp", "-a", backup, cluster.data], check=True)
    cluster.start()
    assert original.status()["state"] == "stopped"
