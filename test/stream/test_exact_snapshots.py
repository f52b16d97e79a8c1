"""Exact snapshots: a table as of one moment, and then the changes after that moment."""

import random
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

import psycopg
import pytest

from harness import Stream, wait_until
from harness.replay import Copy, differences, replay
from harness.threads import in_threads

ROWS = 20_000
KEYS = pytest.mark.parametrize("key", ["PRIMARY KEY", ""], ids=["keyed", "keyless"])


def is_snapshot(event):
    return event.envelope["source"] == "/snapshot"


def strictly(events):
    """The rows of table t. Raises if a key comes twice, or a change does not find its row."""
    numbered = []
    for number, event in enumerate(events):
        place = {"commitlsn": event.position[0], "sequencenumber": number}
        if event.operation != "DDL":
            numbered.append(replace(event, source=event.source | {"transaction": place}))
    return replay(numbered)["t"]


def fill(db, key="", rows=ROWS):
    db.execute(f"CREATE TABLE t (id int {key}, v int); CREATE INDEX ON t (id)")
    db.execute("INSERT INTO t SELECT n, 0 FROM generate_series(1, %s) AS n", rows)


def progress(db):
    return db.dicts("SELECT * FROM ces.snapshot_progress WHERE object_name = 't'::regclass")[0]


def writers(db, count=2):
    """Changes table t, in subtransactions too, until the block ends or the server does."""

    def write(stop, seed):
        generator = random.Random(seed)
        with suppress(psycopg.OperationalError), db.connect() as session:
            for _ in range(100_000):
                # Each writer has its own rows, so none deadlocks.
                a, b = (generator.randrange(ROWS // count) * count + seed for _ in range(2))
                session.execute(
                    f"""BEGIN; UPDATE t SET v = v + 1 WHERE id = {a};
                        SAVEPOINT s; DELETE FROM t WHERE id = {b};
                        INSERT INTO t SELECT {b}, 0 WHERE {a} % 3 > 0; RELEASE s; COMMIT"""
                )
                if stop.is_set():
                    return

    return in_threads(write, range(count))


@contextmanager
def stuck_half_way(db, broker, meanwhile=nullcontext, **options):
    """Adds a keyless table t whose snapshot cannot get its second partition during the block.

    The snapshot gets that far inside meanwhile(), which is given the session that has the lock.
    """
    db.execute("""CREATE TABLE t (id int, v int) PARTITION BY RANGE (id);
                  CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (51);
                  CREATE TABLE high PARTITION OF t DEFAULT;
                  INSERT INTO t SELECT n, 0 FROM generate_series(1, 100) AS n""")
    group = Stream.create(db, broker, **options)
    db.call("ces.pause_stream_group", group.group)
    group.add("t", snapshot=1)
    with db.connect(autocommit=False) as locker:
        locker.execute("LOCK TABLE high")
        with meanwhile(locker):
            db.call("ces.resume_stream_group", group.group)
            wait_until(lambda: group.status()["events_delivered"] >= 50)
        yield group, locker


def test_a_first_snapshot_replaces_the_changes_before_its_moment(db, mock):
    fill(db, rows=3)
    group = Stream.create(db, mock)
    db.call("ces.pause_stream_group", group.group)
    with db.connection.transaction():
        group.add("t", snapshot=1)
        db.execute("UPDATE t SET v = 1 WHERE id = 1")
    db.execute("DELETE FROM t WHERE id = 2")
    db.call("ces.resume_stream_group", group.group)
    group.wait_for_delivery()
    db.execute("INSERT INTO t VALUES (4, 0)")

    assert [(is_snapshot(e), e.current["id"], e.current["v"]) for e in group.events()] == [
        (True, "3", "0"),
        (True, "1", "1"),
        (False, "4", "0"),
    ]


def test_a_table_that_is_added_back_at_once_misses_no_delete(db, mock):
    """Its consumers have rows already, and a snapshot would not tell them which are gone."""
    fill(db, rows=2)
    group = Stream.create(db, mock, "t")
    db.call("ces.pause_stream_group", group.group)
    with db.connection.transaction():
        group.remove("t")
        group.add("t", snapshot=1)
    db.execute("DELETE FROM t WHERE id = 2")
    db.call("ces.resume_stream_group", group.group)
    assert [(is_snapshot(e), e.operation) for e in group.events()] == [
        (False, "DEL"),
        (True, "INS"),
    ]


@pytest.mark.parametrize(
    "ending",
    [
        "SELECT ces.cancel_snapshot('{group}')",
        "SELECT ces.snapshot('{group}', 't', exact => 0)",
        "SELECT sys.sp_remove_object_from_event_stream_group('{group}', 't')",
        "DROP TABLE t",
    ],
    ids=["cancel", "converge", "remove", "drop"],
)
def test_giving_up_a_first_snapshot_renumbers_no_event(db, mock, ending):
    """The worker may have passed over the table's changes already, and read them again later."""
    db.execute("CREATE TABLE t (id int); CREATE TABLE other (id int)")
    group = Stream.create(db, mock, "other", ddl_events=1)
    db.call("ces.pause_stream_group", group.group)
    group.add("t", snapshot=1)
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    db.execute("INSERT INTO t VALUES (1); INSERT INTO other VALUES (1)")
    db.execute(ending.format(group=group.group))
    if "snapshot" in ending:
        db.execute("INSERT INTO t VALUES (2)")
    db.call("ces.resume_stream_group", group.group)

    changes = [e for e in group.events() if e.operation == "INS" and not is_snapshot(e)]
    later = [("2", 1)] if "snapshot" in ending else []
    assert [(e.current["id"], e.position[1]) for e in changes] == [("1", 1), *later]
    assert changes[0].source["tbl"] == "other"

    def is_forgotten():
        db.call("ces.resume_stream_group", group.group)
        return db.value("SELECT count(*) FROM ces.interruption") == 0

    wait_until(is_forgotten)


def test_each_row_comes_once_under_live_writes(db, mock):
    fill(db, rows=ROWS // 4)
    group = Stream.create(db, mock, partitions=3)
    with writers(db):
        group.add("t", snapshot=1)
        wait_until(lambda: group.status()["events_delivered"] > ROWS // 4 + 100)
    assert differences(db, "t", strictly(group.events())) == []


@pytest.mark.long
def test_every_moment_lies_between_two_commits_of_the_log(db, kafka):
    """Each of many snapshots must equal what the changes before it add up to."""
    db.execute("CREATE TABLE t (id int, v int)")
    group = Stream.create(db, kafka, "t", ddl_events=1)
    db.execute("SET synchronous_commit = off")
    with db.connect(autocommit=False) as overflowed, writers(db, 4):
        for _ in range(100):
            overflowed.execute("SAVEPOINT s; INSERT INTO t VALUES (-1, 0)")
        for number in range(40):
            db.call("ces.snapshot", group.group)
            wait_until(lambda: progress(db)["state"] == "done")
            if number == 20:
                overflowed.commit()

    live, copied, ends = [], [], 0
    for event in group.events():
        if event.operation != "DDL":
            rows = copied if is_snapshot(event) else live
            if event.old:
                rows.remove(tuple(event.old.values()))
            if event.current:
                rows.append(tuple(event.current.values()))
        elif event.content["operation"] == "SNAPSHOT_END":
            assert sorted(copied) == sorted(live)
            copied, ends = [], ends + 1
    assert ends == 40


def test_a_subtransaction_that_has_yet_to_record_its_parent_is_not_shown(new_cluster, mock):
    """Beside a transaction with over 64 of them, only pg_subtrans tells whose one is."""
    db = new_cluster().create_database()
    if db.connection.info.server_version >= 170000:
        pytest.skip("a module cannot take pg_subtrans's lock from PostgreSQL 17 on")
    db.execute("""CREATE TABLE other (id int);
                  CREATE FUNCTION hold_subtrans_lock(bool) RETURNS void
                      LANGUAGE c AS 'subtrans_lock'""")
    held = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SubtransSLRU'"

    @contextmanager
    def insert_late(session):
        for _ in range(100):
            session.execute("SAVEPOINT s; INSERT INTO other VALUES (1)")
        insert = "SAVEPOINT s; INSERT INTO high VALUES (101, 0)"
        with db.connect() as holder:
            holder.execute("SELECT hold_subtrans_lock(true)")
            with in_threads(lambda _, statement: session.execute(statement), [insert]):
                try:
                    wait_until(lambda: db.value(held))
                    yield
                finally:
                    holder.execute("SELECT hold_subtrans_lock(false)")

    with stuck_half_way(db, mock, insert_late) as (group, locker):
        locker.commit()

    assert [is_snapshot(event) for event in group.events()] == [True] * 100 + [False]


def test_other_groups_go_on_and_a_killed_worker_keeps_the_moment(db, mock):
    db.execute("CREATE TABLE live (id int PRIMARY KEY)")
    other = Stream.create(db, mock, "live")
    with stuck_half_way(db, mock) as (group, _):
        db.execute("UPDATE low SET v = 1; INSERT INTO live VALUES (1)")
        assert db.call("ces.wait_for_delivery", "10 s", other.group)
        assert group.status()["snapshot_xmin_age"] is not None
        db.call("pg_terminate_backend", group.worker_pid(), 10_000)

    events = group.events()
    assert [is_snapshot(event) for event in events] == [True] * 100 + [False] * 50
    assert differences(db, "t", strictly(events)) == []
    wait_until(lambda: group.slot()["xmin"] is None)


@pytest.mark.long
@KEYS
def test_crashes_and_lost_chunks_repeat_no_row(new_cluster, kafka, key):
    rows = 200_000
    db = new_cluster().create_database()
    fill(db, key, rows)
    group = Stream.create(db, kafka, partitions=3)
    group.add("t")

    # Changes from before the moment of a snapshot that is asked for later are sent, so make none.
    db.call("ces.snapshot", group.group, "t", exact=1)
    for _ in range(2):
        wait_until(lambda: group.status()["events_delivered"] > 0)
        with writers(db):
            kafka.freeze()
            total = db.value("SELECT sum(v) FROM t")
            wait_until(lambda total=total: db.value("SELECT sum(v) FROM t") > total + 50)
            assert progress(db)["state"] == "running"
            db.execute("VACUUM t")
            db.cluster.kill()
        db.cluster.start()
        db.execute("VACUUM t")
        kafka.thaw()

    group.wait_for_delivery(120)
    events = group.events()
    assert kafka.count(group.topic) > len(events), "no chunk was sent again"
    assert len({e.position[0] for e in events if is_snapshot(e)}) == 1, "it started over"
    assert differences(db, "t", strictly(events)) == []


@pytest.mark.parametrize(
    "ddl",
    [
        "TRUNCATE t; INSERT INTO t VALUES (7, 7)",
        pytest.param("ALTER TABLE t ALTER v TYPE bigint", marks=pytest.mark.long),
        pytest.param("ALTER TABLE t RENAME v TO w", marks=pytest.mark.long),
        pytest.param("ALTER TABLE t DETACH PARTITION high", marks=pytest.mark.long),
    ],
)
def test_ddl_makes_it_start_over(db, mock, ddl):
    with stuck_half_way(db, mock, ddl_events=1, partitions=2) as (group, locker):
        db.execute("DELETE FROM low WHERE id < 10")
        locker.execute(ddl)

    events = group.events()
    ends = {e.content["startlsn"] for e in events if e.content and "END" in e.content["operation"]}
    assert len(ends) == 1
    assert differences(db, "t", Copy(2, events).rows("t")) == []


@pytest.mark.long
def test_a_paused_group_lets_vacuum_go_on_and_starts_over(db, mock):
    with stuck_half_way(db, mock, ddl_events=1) as (group, _):
        db.execute("DELETE FROM low WHERE id < 10")
        db.call("ces.pause_stream_group", group.group)
        wait_until(lambda: group.slot()["xmin"] is None, 90)
        assert group.status()["snapshot_xmin_age"] is None
    db.call("ces.resume_stream_group", group.group)
    assert differences(db, "t", Copy(1, group.events()).rows("t")) == []


@pytest.mark.long
def test_turning_the_workers_off_lets_vacuum_go_on(new_cluster, mock):
    db = new_cluster().create_database()
    with stuck_half_way(db, mock, ddl_events=1) as (group, _):
        db.cluster.configure({"ces.workers_enabled": "off"})
        wait_until(lambda: group.slot()["xmin"] is None)
        db.execute("DELETE FROM low WHERE id < 10")
        db.execute("VACUUM low")
    db.cluster.configure({"ces.workers_enabled": "on"})
    assert differences(db, "t", Copy(1, group.events()).rows("t")) == []


def test_cancelling_lets_the_group_go_on(db, mock):
    with stuck_half_way(db, mock, ddl_events=1) as (group, _):
        db.execute("DELETE FROM low WHERE id = 1")
        db.call("ces.cancel_snapshot", group.group)
        assert [e.operation for e in group.events()] == ["DDL", *["INS"] * 50, "DEL"]
        wait_until(lambda: group.slot()["xmin"] is None)


def test_defaults(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int)")
    group = Stream.create(db, mock, "t", encoding="Debezium")

    def is_exact(stream, **options):
        db.call("ces.snapshot", stream.group, "t", **options)
        stream.wait_for_delivery()
        return progress(db)["exact"]

    assert [is_exact(group), is_exact(group), is_exact(group, exact=1)] == [True, False, True]
    group.drop()
    group = Stream.create(db, mock, "t")
    assert not is_exact(group)

    group.remove("t")
    group.add("t", excluded_columns="id")
    assert is_exact(group)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="must be exact"):
        is_exact(group, exact=0)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="has no key"):
        is_exact(group, row_filter="v = 1")
