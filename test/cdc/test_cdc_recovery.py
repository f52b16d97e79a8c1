"""Restores, upgrades, promotions and lost slots: change tables survive, and no gap goes unseen."""

import pytest
from psycopg import errors

from harness import Database, wait_until
from harness.capture import Capture
from harness.major_upgrade import run_pg_upgrade
from harness.standby import install_slot, save_slot


def start_capture(db):
    """The dropped column makes a restore number the others anew."""
    db.execute("""
        CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE t (gone int, id serial PRIMARY KEY, old_name text, m mood DEFAULT 'calm');
        ALTER TABLE t DROP gone, ENABLE ROW LEVEL SECURITY""")
    capture = Capture.create(db, "t")
    db.execute("ALTER TABLE t RENAME old_name TO v; INSERT INTO t VALUES (1, 'before')")
    db.execute(f"CREATE VIEW latest AS SELECT max(__$start_lsn) FROM {capture.table}")
    capture.scan()
    return capture


def seen_from(cluster, capture):
    return Capture(Database(cluster, capture.db.name), capture.name)


def check_stopped_until_restarted(capture, reason):
    db = capture.db
    saved = db.call("sys.fn_cdc_get_max_lsn")
    start = db.call("sys.fn_cdc_decrement_lsn", capture.min_lsn())
    db.execute("INSERT INTO t VALUES (2, 'missed')")
    status = capture.status()
    assert status["state"] == "stopped"
    assert reason in status["last_error"]
    assert "ces.restart_capture" in status["last_error"]

    # The history is there, but a job that finds nothing new must not succeed.
    history = [(2, None, 1, "before", "calm")]
    assert capture.net_changes(to=saved) == history
    assert db.value("TABLE latest") == saved
    assert db.column("SELECT ddl_command FROM cdc.ddl_history") == [
        "ALTER TABLE t RENAME old_name TO v"
    ]
    for call in lambda: capture.changes(after=saved, to=saved), capture.scan:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="is stopped"):
            call()

    db.call("ces.restart_capture")
    db.execute("UPDATE t SET v = 'after' WHERE id = 2")
    ((gap_start, gap_end),) = db.rows("SELECT from_lsn, to_lsn FROM ces.gap")
    assert gap_start == saved
    assert gap_end[:2] > saved[:2]
    for after in start, saved:
        with pytest.raises(errors.InvalidParameterValue, match="were lost"):
            capture.changes(after=after)
    assert capture.net_changes(after=start, to=saved) == history
    assert capture.min_lsn() == db.call("sys.fn_cdc_increment_lsn", gap_end)
    assert capture.changes("all update old", after=gap_end) == [
        (3, b"\2", 2, "missed", "calm"),
        (4, b"\2", 2, "after", "calm"),
    ]
    assert capture.status()["last_error"] is None


@pytest.fixture
def dump(db, tmp_path):
    start_capture(db)
    db.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")
    return tmp_path / "dump"


def restore(db, dump, *options):
    db.run("pg_restore", "--exit-on-error", "--dbname", db.name, *options, dump)
    return Capture(db, "public_t")


@pytest.mark.parametrize("options", [["--jobs=4"], ["--clean", "--if-exists"]], ids=str)
def test_restore(dump, new_db, options):
    copy = new_db(extension=False)
    if "--clean" in options:
        restore(copy, dump)
    check_stopped_until_restarted(restore(copy, dump, *options), "restored")


def test_clean_restore_over_the_original(db, dump):
    override = f"dbname={db.name} options=-cces.allow_untracked_ddl=on"
    db.run("pg_restore", "--exit-on-error", "--clean", "--if-exists", "--dbname", override, dump)
    check_stopped_until_restarted(Capture(db, "public_t"), "missing")


def test_a_schema_only_restore_can_be_enabled_again(dump, new_db):
    copy = new_db(extension=False)
    restore(copy, dump, "--schema-only")
    copy.execute("DROP VIEW latest")
    copy.execute("INSERT INTO cdc.public_t_ct VALUES ('', NULL, '', 2, '', 0, 'kept', NULL, 1)")
    with pytest.raises(errors.DuplicateTable, match="has rows"):
        Capture.create(copy, "t")

    copy.execute("DELETE FROM cdc.public_t_ct")
    capture = Capture.create(copy, "t")
    copy.execute("INSERT INTO t VALUES (1, 'a')")
    assert capture.values() == [(1, "a", "calm")]


def test_a_restart_makes_up_for_ddl_on_the_copy(dump, new_db):
    copy = new_db(extension=False)
    capture = restore(copy, dump)
    copy.execute("""
        TRUNCATE t; ALTER TABLE t RENAME v TO w;
        ALTER TABLE t DROP CONSTRAINT t_pkey, ALTER id TYPE bigint, REPLICA IDENTITY NOTHING""")
    copy.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    copy.call("ces.restart_capture")

    copy.execute("INSERT INTO t VALUES (1e12, 'a'); DELETE FROM t")
    after = copy.value("SELECT to_lsn FROM ces.gap")
    assert capture.values(after=after) == [(10**12, "a", "calm")] * 2


def test_a_lost_key_costs_only_the_net_changes(dump, new_db):
    copy = new_db(extension=False)
    capture = restore(copy, dump)
    copy.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
    copy.call("ces.restart_capture")

    after = capture.scan()
    copy.execute("INSERT INTO t VALUES (7, 'a'), (7, 'b')")
    assert capture.values(after=after) == [(7, "a", "calm"), (7, "b", "calm")]
    with pytest.raises(errors.InvalidParameterValue, match="need a key"):
        capture.net_changes(after=after)

    copy.execute("DELETE FROM t WHERE v = 'a'; ALTER TABLE t ADD PRIMARY KEY (id)")
    with pytest.raises(errors.InvalidParameterValue, match="were lost"):
        capture.net_changes(after=after)
    after = capture.scan()
    copy.execute("INSERT INTO t VALUES (8, 'c')")
    assert [row[2:] for row in capture.net_changes(after=after)] == [(8, "c", "calm")]


def test_pg_upgrade(new_cluster):
    old, new = new_cluster(), new_cluster()
    capture = start_capture(old.create_database())
    # The aggregates that ces lends to old versions do not go through pg_upgrade.
    capture.db.execute(f"""
        CREATE OR REPLACE VIEW latest AS
        SELECT __$start_lsn AS max FROM {capture.table} ORDER BY 1 DESC LIMIT 1""")
    capture.db.close()
    run_pg_upgrade(old, new)
    upgraded = seen_from(new, capture)
    check_stopped_until_restarted(upgraded, "upgraded")
    assert upgraded.db.value(f"SELECT max(__$start_lsn) FROM {upgraded.table}") == upgraded.scan()


def test_a_lost_slot(new_cluster):
    cluster = new_cluster({"max_slot_wal_keep_size": "32MB", "min_wal_size": "32MB"})
    capture = start_capture(cluster.create_database())
    capture.db.call("sys.sp_cdc_stop_job")
    wait_until(lambda: capture.status()["waiting_for"] == "capture job")
    for _ in range(5):
        capture.db.execute("CREATE TABLE filler (); DROP TABLE filler; SELECT pg_switch_wal()")
    capture.db.execute("CHECKPOINT")
    check_stopped_until_restarted(capture, "slot is lost")


def test_promotion_without_the_slot(new_cluster):
    primary = new_cluster()
    capture = start_capture(primary.create_database())
    standby = new_cluster(standby_of=primary)
    promoted, last = seen_from(standby, capture), capture.scan()
    assert promoted.status()["state"] == "paused"
    assert promoted.changes(to=last) == capture.changes()
    assert promoted.changes(after=last, to=last) == []

    primary.kill()
    standby.promote()
    check_stopped_until_restarted(promoted, "slot is missing")


def test_promotion_with_the_slot(new_cluster):
    primary = new_cluster()
    standby = new_cluster({"hot_standby_feedback": "on"}, standby_of=primary)
    capture = start_capture(primary.create_database())
    slot = capture.status()["slot_name"]

    # The copy is behind the change table, and the change table behind the log.
    saved = save_slot(primary, standby, slot)
    capture.db.execute("INSERT INTO t VALUES (2)")
    capture.scan()
    primary.configure({"ces.workers_enabled": "off"})
    wait_until(lambda: capture.status()["worker_pid"] is None)
    capture.db.execute("INSERT INTO t VALUES (3)")
    install_slot(primary, standby, saved)

    primary.kill()
    standby.promote()
    promoted = seen_from(standby, capture)
    promoted.db.execute("INSERT INTO t VALUES (4)")
    assert [row[0] for row in promoted.values()] == [1, 2, 3, 4]
    epochs = promoted.db.column(f"SELECT substr(__$start_lsn, 1, 2) FROM {promoted.table}")
    assert epochs[0] == epochs[1] == epochs[2] < epochs[3]
    assert promoted.db.rows("TABLE ces.gap") == []


def test_a_publication_of_all_tables_gets_the_changes_and_breaks_nothing(db):
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    db.call("sys.sp_cdc_enable_db", allow_all_tables_publication=1)
    capture = start_capture(db)
    db.call("pg_create_logical_replication_slot", db.name, "pgoutput", True)
    db.execute("ALTER TABLE t ALTER id TYPE bigint; UPDATE t SET v = 'published'")
    db.call("sys.sp_cdc_cleanup_change_table", capture.name, capture.scan())
    assert capture.values() == [(1, "published", "calm")]

    messages = db.column(
        "SELECT data FROM pg_logical_slot_get_binary_changes(%s, NULL, NULL,"
        " 'proto_version', '1', 'publication_names', 'everything')",
        db.name,
    )
    change_table = db.value("SELECT object_id FROM cdc.change_tables").to_bytes(4)
    assert [m[:1] for m in messages if m[1:5] == change_table and m[:1] in b"ID"] == [
        b"I",
        b"I",
        b"D",
    ]
    db.call("pg_drop_replication_slot", db.name)
    db.execute("DROP VIEW latest; SELECT sys.sp_cdc_disable_db()")


def test_dropping_the_extension_leaves_nothing(db):
    capture = start_capture(db)
    slot = capture.status()["slot_name"]
    with pytest.raises(errors.DependentObjectsStillExist):
        db.execute("DROP EXTENSION ces")
    assert capture.values() == [(1, "before", "calm")]

    db.execute("DROP EXTENSION ces CASCADE")
    assert db.rows("SELECT FROM pg_replication_slots WHERE slot_name = %s", slot) == []
    assert db.rows("SELECT FROM pg_aggregate WHERE aggfnoid::oid >= 16384") == []
    db.execute("TRUNCATE t; CREATE EXTENSION ces")
