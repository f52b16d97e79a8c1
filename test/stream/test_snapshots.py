"""Snapshots: a table's existing rows, sent while its changes keep flowing."""

import random
from collections import Counter
from contextlib import suppress

import psycopg
import pytest

from harness import Stream, wait_until
from harness.replay import differences
from harness.threads import in_threads


def is_snapshot(event):
    return event.envelope["source"] == "/snapshot"


def apply_by_key(events):
    """What a consumer that upserts and deletes by key ends with."""
    rows = {}
    for event in events:
        key = tuple(event.key.values())
        if event.operation == "DEL":
            rows.pop(key, None)
        else:
            rows[key] = event.current
    return list(rows.values())


def progress(db):
    (row,) = db.dicts("TABLE ces.snapshot_progress")
    return row


def churn(db, rows):
    """Updates, deletes, inserts and changes keys of table t until the block ends."""

    def write(stop, seed):
        generator = random.Random(seed)
        statements = [
            "UPDATE t SET v = v + 1 WHERE id = %(id)s",
            "DELETE FROM t WHERE id = %(id)s",
            "INSERT INTO t VALUES (%(id)s, 0, 'new') ON CONFLICT DO NOTHING",
            "UPDATE t SET id = %(other)s WHERE id = %(id)s",
        ]
        with db.connect() as session:
            for _ in range(1_000_000):
                ids = {name: generator.randrange(2 * rows) for name in ("id", "other")}
                with suppress(psycopg.errors.UniqueViolation, psycopg.errors.DeadlockDetected):
                    session.execute(generator.choice(statements), ids)
                if stop.is_set():
                    return

    return in_threads(write, range(2))


def test_rows_read_the_same_as_in_the_stream(db, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, at timestamptz, price money, body text)")
    group = stream("t")
    db.execute("INSERT INTO t VALUES (1, now(), 1.5, repeat(md5('a'), 99999)), (2, NULL, 0, '\"')")
    db.call("ces.snapshot", group.group, "t")

    events = group.events()
    live = [event for event in events if not is_snapshot(event)]
    copied = [event for event in events if is_snapshot(event)]
    assert len(live) == 2
    assert [event.change for event in copied] == [event.change for event in live]
    assert [event.source["cols"] for event in copied] == [event.source["cols"] for event in live]
    assert [event.records[0].key for event in copied] == [event.records[0].key for event in live]
    assert progress(db)["state"] == "done"
    assert progress(db)["rows_done"] == 2


def test_it_is_asked_for_when_adding_a_table(db, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    group = stream()
    group.add("t", snapshot=1)
    assert [(event.operation, event.key["id"]) for event in group.events()] == [
        ("INS", "1"),
        ("INS", "2"),
    ]


@pytest.mark.parametrize("partitioned", [False, True])
def test_replay_by_key_under_churn_and_kills(db, stream, partitioned):
    rows = 60_000
    clause = "PARTITION BY HASH (id)" if partitioned else ""
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, v int, note text) {clause}")
    for n in range(3 if partitioned else 0):
        db.execute(f"CREATE TABLE t{n} PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER {n})")
    db.execute("INSERT INTO t SELECT 2 * n, 0, md5(n::text) FROM generate_series(1, %s) n", rows)
    group = stream("t", partitions=3)

    with churn(db, rows):
        db.call("ces.snapshot", group.group, "t")
        for share in (0.2, 0.6):
            enough = rows * share
            wait_until(lambda enough=enough: group.status()["events_delivered"] > enough)
            db.call("pg_terminate_backend", group.worker_pid())
        wait_until(lambda: progress(db)["state"] == "done", 60)

    assert differences(db, "t", apply_by_key(group.events())) == []


def test_a_key_of_several_columns_is_read_once(db, stream):
    db.execute("""CREATE TABLE t (a text, b int, c numeric, PRIMARY KEY (b, a, c));
                  INSERT INTO t SELECT 'k' || n % 7, n % 3, n FROM generate_series(1, 50000) n""")
    group = stream("t")
    db.call("ces.snapshot", group.group)
    events = group.events()
    assert len({event.envelope["logicalid"][:36] for event in events}) > 1, "only one chunk"
    assert sorted(int(event.current["c"]) for event in events) == list(range(1, 50001))


def test_it_resumes_after_a_crash(new_cluster, mock):
    rows = 400_000
    db = new_cluster().create_database()
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, %s)", rows
    )
    db.execute("ANALYZE t")
    mock.set_round_trip(30)
    group = Stream.create(db, mock, "t")
    db.call("ces.snapshot", group.group, "t")
    wait_until(lambda: progress(db)["rows_done"] > 0)
    assert progress(db)["rows_estimate"] == rows

    db.cluster.kill()
    db.cluster.configure({"ces.workers_enabled": "off"})
    db.cluster.start()
    done = progress(db)["rows_done"]
    assert 0 < done < rows
    mock.set_round_trip(0)
    db.cluster.configure({"ces.workers_enabled": "on"})
    group.wait_for_delivery(60)
    assert group.status()["events_delivered"] == rows - done
    assert progress(db)["rows_done"] == rows


def test_a_table_without_a_key_is_read_as_of_one_moment(db, kafka):
    rows = 60_000
    db.execute(
        "CREATE TABLE t (id int, v int); INSERT INTO t SELECT generate_series(1, %s), 0", rows
    )
    group = Stream.create(db, kafka, "t")
    group.wait_for_delivery()

    # With the broker frozen, the pass stops part of the way; then every row moves.
    kafka.freeze()
    db.call("ces.snapshot", group.group, "t")
    wait_until(lambda: group.status()["events_pending"] > 0)
    assert group.status()["events_pending"] < rows
    db.execute("UPDATE t SET v = 1")
    db.execute("VACUUM t")
    kafka.thaw()

    copied = [event.current for event in group.events() if is_snapshot(event)]
    assert Counter(row["v"] for row in copied) == {"0": rows}
    assert len({row["id"] for row in copied}) == rows

    # Vacuum is free again once the pass is over.
    group.remove("t")
    db.execute("DELETE FROM t")
    wait_until(lambda: db.execute("VACUUM t") and db.value("SELECT pg_relation_size('t')") == 0)


def test_a_rewrite_hides_no_row_of_a_table_without_a_key(db, kafka):
    rows = 60_000
    db.execute("CREATE TABLE t (id int); INSERT INTO t SELECT generate_series(1, %s)", rows)
    group = Stream.create(db, kafka, "t")
    group.wait_for_delivery()

    kafka.freeze()
    db.call("ces.snapshot", group.group, "t")
    wait_until(lambda: group.status()["events_pending"] > 0)
    db.execute("ALTER TABLE t ALTER id TYPE bigint")
    kafka.thaw()
    assert len({event.current["id"] for event in group.events()}) == rows


def test_it_can_be_cancelled(db, mock):
    db.execute(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 500000)"
    )
    mock.set_round_trip(100)
    group = Stream.create(db, mock, "t")
    db.call("ces.snapshot", group.group, "t")
    wait_until(lambda: group.status()["events_delivered"] > 0)
    assert db.call("ces.wait_for_delivery", "10 ms") is False

    db.call("ces.cancel_snapshot", group.group, "t")
    group.wait_for_delivery()
    assert progress(db)["state"] == "cancelled"
    assert mock.count(group.topic) < 500_000


def test_a_locked_table_holds_up_nothing_else(db, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE live (id int PRIMARY KEY)")
    db.execute("INSERT INTO t VALUES (1)")
    group, other = stream("t"), stream("live")
    db.call("ces.pause_stream_group", group.group)
    db.call("ces.snapshot", group.group, "t")
    with db.connect(autocommit=False) as locker:
        locker.execute("LOCK TABLE t")
        db.call("ces.resume_stream_group", group.group)
        db.execute("INSERT INTO live VALUES (1)")
        assert db.call("ces.wait_for_delivery", "10 s", other.group)
        assert db.call("ces.wait_for_delivery", "300 ms", group.group) is False
    assert len(group.events()) == 1


def test_it_runs_none_of_the_owners_functions(db, stream):
    db.execute("""
        CREATE FUNCTION trap() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            ASSERT current_setting('application_name') NOT LIKE 'ces %', 'run by the worker';
            RETURN 0;
        END $$;
        CREATE DOMAIN checked AS int CHECK (VALUE > trap());
        CREATE TABLE t (id checked PRIMARY KEY CHECK (id > trap()));
        CREATE INDEX ON t (id) WHERE id > trap();
        INSERT INTO t SELECT generate_series(1, 30000)""")
    group = stream("t")
    db.call("ces.snapshot", group.group, "t")
    group.wait_for_delivery()
    assert group.errors() == []
    assert progress(db)["rows_done"] == 30_000


def test_a_key_whose_index_has_no_order(db, mock):
    if db.value("SELECT current_setting('server_version_num')::int") < 180000:
        pytest.skip("WITHOUT OVERLAPS is new in PostgreSQL 18")
    db.execute("""
        CREATE TABLE periods (id int4range, valid int4range,
                              PRIMARY KEY (id, valid WITHOUT OVERLAPS));
        INSERT INTO periods SELECT int4range(n, n + 1), '[1,2)' FROM generate_series(1, 30000) AS n
    """)
    stream = Stream.create(db, mock, partitions=8)
    mock.set_round_trip(50)
    stream.add("periods", snapshot=1)
    assert len({event.current["id"] for event in stream.events()}) == 30000
