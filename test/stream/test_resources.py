"""The worker stays within the budget, the descriptors, the disk and the locks that it has."""

import os
import shutil
import subprocess

import pytest

from harness import Stream, wait_until


def insert_to_spill(rows, in_subtransactions=False):
    """A large transaction spills only if it keeps changing the catalogs."""
    handler = "EXCEPTION WHEN unique_violation THEN" if in_subtransactions else ""
    return f"""DO $$ BEGIN FOR id IN 1..{rows} LOOP
                   BEGIN INSERT INTO t VALUES (id); PERFORM lo_create(0); {handler} END;
               END LOOP; END $$"""


def limit(pid, kind, value):
    """Root may lack the capability to limit another user's process, but that user can."""
    owner = os.stat(f"/proc/{pid}")
    identity = {"user": owner.st_uid, "group": owner.st_gid} if os.geteuid() == 0 else {}
    command = ["prlimit", f"--pid={pid}", f"--{kind}={value}"]
    subprocess.run(command, check=True, **identity)


def test_groups_take_turns_if_descriptors_are_short(new_cluster, mock):
    cluster = new_cluster()
    limit(cluster.pid, "nofile", "1024:1024")
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    topic = mock.new_topic()
    db.call("sys.sp_enable_event_stream")
    db.execute(
        "SELECT sys.sp_create_event_stream_group('g' || n, 'Kafka', %s,"
        "                                        client_options => 'client.id=c' || n),"
        "       sys.sp_add_object_to_event_stream_group('g' || n, 'public.t')"
        " FROM generate_series(1, 300) AS n",
        f"{mock.address}/{topic}",
    )
    db.execute("INSERT INTO t VALUES (1)")
    assert db.call("ces.wait_for_delivery", "60s")
    assert db.rows("SELECT DISTINCT state, events_delivered FROM ces.status") == [("streaming", 1)]
    assert "Too many open files" not in cluster.log()


def test_a_worker_that_fails_leaves_no_spill_files(new_cluster, mock):
    cluster = new_cluster({"logical_decoding_work_mem": "64kB"})
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    directory = cluster.data / "pg_replslot" / stream.slot()["slot_name"]
    pid = stream.worker_pid()

    with db.connect(autocommit=False) as writer:
        writer.execute(insert_to_spill(1000))
        db.execute("CHECKPOINT")
        wait_until(lambda: list(directory.glob("xid*")), what="a spill")
        cluster.configure({"ces.workers_enabled": "off"})
        wait_until(lambda: not stream.slot()["active"], what=f"worker {pid} to end")
        assert list(directory.glob("xid*")) == []
    cluster.configure({"ces.workers_enabled": "on"})
    assert len(stream.events()) == 1000


@pytest.mark.long
@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
@pytest.mark.parametrize("in_subtransactions", [False, True])
def test_a_large_transaction_does_not_take_the_last_of_the_disk(
    new_cluster, mock, in_subtransactions
):
    cluster = new_cluster({"logical_decoding_work_mem": "256kB"})
    slots = cluster.data / "pg_replslot"
    owner = slots.stat()
    options = f"size=4m,uid={owner.st_uid},gid={owner.st_gid}"
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", slots], check=True)
    try:
        db = cluster.create_database()
        db.execute("CREATE TABLE t (id int PRIMARY KEY)")
        stream = Stream.create(db, mock, "t", partitions=16)
        db.execute(insert_to_spill(40000, in_subtransactions))
        assert "disk is nearly full" in stream.wait_for_state("retrying")["last_error"]
        wait_until(lambda: shutil.disk_usage(slots).used < 100_000, what="the files to go")
        assert "No space left" not in cluster.log()

        cluster.configure({"logical_decoding_work_mem": "64MB"})
        stream.wait_for_delivery(60)
        assert stream.wait_for_state("streaming")["events_delivered"] == 40000
    finally:
        cluster.stop()
        subprocess.run(["umount", slots], check=True)


@pytest.mark.parametrize(
    ("columns", "rows", "count"),
    [
        ("a int, b int", "n, n", 100_000),
        ("a int, b text", "n, repeat('x', 1000000)", 60),
        ("a int PRIMARY KEY, b text", "n, repeat('x', 1000000)", 60),
    ],
)
def test_a_snapshot_that_outruns_its_budget_beside_another_group_ends(
    db, mock, columns, rows, count
):
    db.execute(f"CREATE TABLE big ({columns}); CREATE TABLE other (id int PRIMARY KEY)")
    db.execute(f"INSERT INTO big SELECT {rows} FROM generate_series(1, {count}) AS n")
    Stream.create(db, mock, "other")
    stream = Stream.create(db, mock, partitions=8, max_message_size_kb=1024)
    mock.set_round_trip(20)
    stream.add("big", snapshot=1)
    stream.wait_for_delivery(60)
    assert stream.status()["events_delivered"] == count


def test_a_reindex_of_the_toast_table_holds_up_only_the_snapshot(db, mock):
    db.execute("""CREATE TABLE docs (id int PRIMARY KEY, v text); CREATE TABLE live (id int);
                  ALTER TABLE docs ALTER v SET STORAGE EXTERNAL;
                  INSERT INTO docs VALUES (1, repeat('x', 10000))""")
    stream, other = Stream.create(db, mock, "docs"), Stream.create(db, mock, "live")
    toast = db.value("SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'docs'")
    with db.connect(autocommit=False) as maintenance:
        maintenance.execute(f"REINDEX TABLE {toast}")
        db.call("ces.snapshot", stream.group)
        wait_until(lambda: db.value("SELECT state FROM ces.snapshot_progress") == "waiting")
        for row in range(3):
            db.execute("INSERT INTO live VALUES (%s)", row)
            assert db.call("ces.wait_for_delivery", "5s", other.group)
    assert [len(event.current["v"]) for event in stream.events()] == [10000]


def test_a_split_event_larger_than_the_budget_can_be_set_aside(db, kafka):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    topic = kafka.unused_topic_name()
    kafka.create_topic(topic, config={"max.message.bytes": "50000"})
    stream = Stream.create(db, kafka, "t", topic=topic, client_options="compression.type=none")
    db.execute("INSERT INTO t VALUES (1, repeat('x', 20000000)), (2, 'y')")
    stream.wait_for_state("stopped")
    db.call("ces.set_aside_event", stream.group)
    assert [event.key["id"] for event in stream.events()] == ["2"]
    assert db.value("SELECT sum(length(value)) FROM ces.set_aside_events") > 20_000_000


def test_decoding_counts_no_rollbacks(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    rollbacks = "SELECT xact_rollback FROM pg_stat_database WHERE datname = current_database()"
    before = db.value(rollbacks)
    for row in range(100):
        db.execute("INSERT INTO t VALUES (%s)", row)
    stream.wait_for_delivery()

    # A process reports its counts as it ends.
    assert db.call("pg_terminate_backend", stream.worker_pid(), 5000)
    assert db.value(rollbacks) - before < 5


def hold_vacuum_back(db, mock):
    db.execute("CREATE TABLE heap (a int); INSERT INTO heap SELECT generate_series(1, 60000)")
    stream = Stream.create(db, mock, partitions=16)
    stream.wait_for_delivery()
    mock.set_round_trip(300)
    stream.add("heap", snapshot=1)
    wait_until(lambda: stream.status()["snapshot_xmin_age"] is not None)
    db.call("ces.pause_stream_group", stream.group)
    return stream


def test_a_snapshot_that_holds_vacuum_back_shows_it(db, mock):
    stream = hold_vacuum_back(db, mock)
    age = stream.status()["snapshot_xmin_age"]
    db.execute("SELECT txid_current()")
    assert stream.status()["snapshot_xmin_age"] > age
    warning = "SELECT detail FROM ces.check_setup() WHERE check_name = 'snapshots'"
    assert "holds vacuum back" in db.value(warning)

    db.call("ces.cancel_snapshot", stream.group)
    wait_until(lambda: stream.status()["snapshot_xmin_age"] is None)
    assert db.value(warning) is None


@pytest.mark.long
def test_a_snapshot_that_stands_still_lets_vacuum_go_on(new_cluster, mock):
    db = new_cluster().create_database()
    stream = hold_vacuum_back(db, mock)
    db.execute("CREATE TABLE churn AS SELECT generate_series(1, 1000); DELETE FROM churn")

    def vacuumed_size():
        db.execute("VACUUM churn")
        return db.value("SELECT pg_relation_size('churn')")

    assert vacuumed_size() > 0
    wait_until(lambda: stream.status()["snapshot_xmin_age"] is None, 90)
    wait_until(lambda: vacuumed_size() == 0)

    mock.set_round_trip(0)
    db.call("ces.resume_stream_group", stream.group)
    assert len({event.current["a"] for event in stream.events()}) == 60000
