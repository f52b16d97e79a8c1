"""Pausing capture, cleanup and its watermark, and ranges by LSN and by time."""

import pytest
from psycopg import errors

from harness import wait_until
from harness.capture import Capture


@pytest.fixture
def capture(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int)")
    return Capture.create(db, "t")


def insert_each(capture, ids):
    """Returns the LSN of each one's transaction."""
    return [capture.db.execute("INSERT INTO t VALUES (%s)", key) and capture.scan() for key in ids]


def stored(capture):
    return capture.db.column(f"SELECT id FROM {capture.table} ORDER BY id")


def expire(db, up_to):
    older = "tran_end_time - interval '4 days'"
    db.execute(
        f"UPDATE cdc.lsn_time_mapping SET tran_end_time = {older} WHERE start_lsn <= %s", up_to
    )


@pytest.mark.parametrize(("stop", "start"), [("stop", "start"), ("drop", "add")])
def test_a_stopped_job_loses_nothing(db, capture, stop, start):
    capture.scan()
    db.call(f"sys.sp_cdc_{stop}_job", "capture")
    wait_until(lambda: capture.status()["waiting_for"] == "capture job")
    db.execute("INSERT INTO t VALUES (1)")
    status = capture.status()
    assert status["state"] == "paused"
    assert status["retained_wal_bytes"] >= status["lag_bytes"] > 0 < status["lag_seconds"]
    assert stored(capture) == []

    capture.scan()
    assert stored(capture) == [1]
    db.execute("INSERT INTO t VALUES (2)")
    db.call(f"sys.sp_cdc_{start}_job", " Capture ")
    wait_until(lambda: stored(capture) == [1, 2])


def test_nothing_that_commits_after_a_stop_is_captured(db, capture):
    capture.scan()
    is_held = """SELECT count(*) FROM pg_locks
                 WHERE relation = 'cdc.lsn_time_mapping'::regclass AND NOT granted"""
    with db.connect(autocommit=False) as holder:
        # The worker is held up just after it has seen that the job runs.
        holder.execute("LOCK TABLE cdc.lsn_time_mapping")
        db.call("sys.sp_cdc_change_job", "cleanup", retention=60)
        wait_until(lambda: db.value(is_held))
        holder.execute("SELECT sys.sp_cdc_stop_job()")
        holder.execute("INSERT INTO t VALUES (1)")
    wait_until(lambda: capture.status()["waiting_for"] == "capture job")
    assert stored(capture) == []


def test_a_job_that_is_not_continuous_runs_once(db, capture):
    db.call("sys.sp_cdc_stop_job")
    db.call("sys.sp_cdc_change_job", continuous=0)
    db.execute("INSERT INTO t VALUES (1)")
    db.call("sys.sp_cdc_start_job")
    wait_until(lambda: stored(capture) == [1])
    assert capture.status()["state"] == "paused"


def test_the_slot_follows_writes_that_are_not_captured(db, capture):
    db.execute("CREATE TABLE other AS SELECT generate_series(1, 1000)")
    end = db.value("SELECT pg_current_wal_lsn()")
    confirmed = "SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots WHERE slot_name = %s"
    wait_until(lambda: db.value(confirmed, end, capture.status()["slot_name"]))


def test_the_cleanup_job_blocks_nobody(db, capture):
    db.execute("CREATE TABLE u (id int)")
    locked = Capture.create(db, "u")
    db.execute("INSERT INTO u VALUES (1)")
    lsns = insert_each(capture, range(6))
    old_min = capture.min_lsn()
    db.call("sys.sp_cdc_change_job", "cleanup", threshold=2)
    query = f"SELECT count(*) FROM {capture.function('all')}(%s, %s, 'all')"

    with db.connect(autocommit=False) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader.execute(f"LOCK TABLE {locked.table} IN SHARE MODE")
        assert reader.execute(query, [old_min, lsns[-1]]).fetchone() == (6,)

        expire(db, lsns[3])
        db.call("sys.sp_cdc_start_job", "cleanup")
        wait_until(lambda: stored(capture) == [4, 5])
        insert_each(capture, [6])
        assert stored(locked) == [1]
        assert reader.execute(query, [old_min, lsns[-1]]).fetchone() == (6,)

    assert capture.min_lsn() == locked.min_lsn() == lsns[4]
    with pytest.raises(errors.InvalidParameterValue, match="cleanup has passed") as refusal:
        db.execute(query, old_min, lsns[-1])
    assert lsns[4].hex() in refusal.value.diag.message_hint

    # What was locked keeps cleanup due, so the next look at the jobs starts it again.
    db.call("sys.sp_cdc_change_job", "cleanup", retention=60)
    wait_until(lambda: db.value("SELECT min(start_lsn) FROM cdc.lsn_time_mapping") == lsns[4])
    assert stored(locked) == []


def test_nothing_expires_while_capture_stands_still(db, capture):
    lsns, first = insert_each(capture, [1, 2]), capture.min_lsn()
    expire(db, lsns[-1])
    db.call("sys.sp_cdc_start_job", "cleanup")
    requested = "SELECT is_started FROM ces.capture_job WHERE job_type = 'cleanup'"
    wait_until(lambda: not db.value(requested) and not capture.status()["cleanup_pid"])
    assert (capture.min_lsn(), stored(capture)) == (first, [1, 2])


def test_cleanup_of_one_table(db, capture):
    lsns = insert_each(capture, range(3))
    db.call("sys.sp_cdc_cleanup_change_table", "PUBLIC_T", lsns[1], 1)
    db.call("sys.sp_cdc_cleanup_change_table", "public_t", None)
    assert (capture.min_lsn(), stored(capture)) == (lsns[1], [1, 2])
    for mark, number in (lsns[0], 22957), (lsns[2][:-1] + b"\1", 22964):
        with pytest.raises(errors.InvalidParameterValue, match=str(number)):
            db.call("sys.sp_cdc_cleanup_change_table", "public_t", mark)


def test_invalid_ranges_name_the_instance_and_the_valid_range(db, capture):
    low, (first, last) = capture.min_lsn(), insert_each(capture, [1, 2])
    beyond = db.call("sys.fn_cdc_increment_lsn", last)
    for bounds in [
        (bytes(10), last),
        (db.call("sys.fn_cdc_decrement_lsn", low), last),
        (low, beyond),
        (last, first),
        (None, last),
        (low, None),
        (low, last[:9]),
    ]:
        for kind in "all", "net":
            with pytest.raises(errors.InvalidParameterValue, match='"public_t"') as refusal:
                db.execute(f"SELECT {capture.function(kind)}(%s, %s, 'all')", *bounds)
            assert f"{low.hex()} to \\x{last.hex()}" in refusal.value.diag.message_hint
    assert capture.changes(after=last) == capture.net_changes(after=last) == []
    with pytest.raises(errors.InvalidParameterValue, match="row_filter_option"):
        capture.changes("all with mask")


@pytest.mark.parametrize("closed", [1, 0])
def test_wrappers_neither_skip_nor_repeat(db, capture, closed):
    lsns = insert_each(capture, range(3))
    db.execute("UPDATE t SET v = 1 WHERE id = 0")
    capture.scan()
    generate = "SELECT * FROM sys.sp_cdc_generate_wrapper_function('public_t', %s, 'id', 'ID, v')"
    scripts = dict(db.rows(generate, closed))
    assert list(scripts) == ["fn_all_changes_public_t", "fn_net_changes_public_t"]
    for script in scripts.values():
        db.execute(script)

    times = [None, *(db.call("sys.fn_cdc_map_lsn_to_time", lsn) for lsn in lsns[1:]), None]
    read = "SELECT id, __CDC_OPERATION, id_uflag, v_uflag FROM fn_{}_changes_public_t(%s, %s, %s)"
    slices = [db.rows(read.format("all"), *times[i : i + 2], "all update old") for i in range(3)]
    assert [len(rows) for rows in slices] == ([2, 1, 2] if closed else [1, 1, 3])
    assert [row for rows in slices for row in rows] == [
        *((key, "I", None, None) for key in range(3)),
        (0, "UO", None, None),
        (0, "UN", 0, 1),
    ]
    assert {row[1] for row in db.rows(read.format("net"), None, None, "all with merge")} == {"M"}
    for bounds in ("2001-01-01", None), (None, "infinity"):
        with pytest.raises(errors.InvalidParameterValue, match="The valid range"):
            db.execute(read.format("all"), *bounds, "all")


def test_a_first_load_needs_one_snapshot(db, capture):
    with pytest.raises(errors.InvalidTransactionState):
        db.call("ces.first_load_lsn", capture.name)

    with db.connect(autocommit=False) as loader:
        loader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        db.call("sys.sp_cdc_stop_job")
        db.execute("INSERT INTO t VALUES (1)")
        assert loader.execute("SELECT id FROM t").fetchall() == [(1,)]
        db.execute("INSERT INTO t VALUES (2)")
        (lsn,) = loader.execute("SELECT ces.first_load_lsn()").fetchone()
    assert capture.values(after=lsn) == [(2, None)]
