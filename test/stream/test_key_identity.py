"""Under replica_identity => 'key', events are whole, or say what they lack and are repaired."""

import base64
import json

import pytest

from harness import Stream, wait_until
from harness.codecs import ENCODINGS, events_of
from harness.faulty import Faulty
from harness.large_values import (
    absent_columns,
    copy_by_key,
    create_documents,
    is_repair,
    large,
    reuse_value_ids,
    toast_locked,
    toast_table,
    vacuum_dead_values,
    value_ids,
    wrong_values,
)
from harness.replay import differences

LONG = pytest.mark.long
REPLACE = "UPDATE t SET tag = 'new', doc = large('new'::text)"


def by_key(db, broker, table="t", options=None, **group_options):
    stream = Stream.create(db, broker, **group_options)
    stream.add(table, replica_identity="key", **(options or {}))
    return stream


@pytest.fixture
def docs(db, mock):
    create_documents(db, rows=1)
    return by_key(db, mock)


@pytest.fixture
def own_db(new_cluster):
    return new_cluster().create_database()


def pause(stream):
    stream.wait_for_delivery()
    stream.db.call("ces.pause_stream_group", stream.group)


def resume(stream):
    stream.db.call("ces.resume_stream_group", stream.group)


def story(events):
    return [
        "repair" if is_repair(e) else e.operation + "".join(f" -{c}" for c in absent_columns(e))
        for e in events
    ]


def check_copy(stream):
    events = events_of(stream)
    assert wrong_values(events) == []
    assert differences(stream.db, "t", copy_by_key(events)) == []
    return story(events)


def test_rows_are_whole_and_a_delete_has_only_its_key(db, docs):
    db.execute("UPDATE t SET n = 1; UPDATE t SET id = 2")
    docs.wait_for_delivery()
    db.execute("DELETE FROM t")
    row = {"n": "1", "tag": "1", "doc": large(1)}
    assert [event.change for event in docs.events()] == [
        ("UPD", {}, {"id": "1", **row}),
        ("DEL", {"id": "1"}, {}),
        ("INS", {}, {"id": "2", **row}),
        ("DEL", {"id": "2"}, {}),
    ]
    assert db.value("SELECT relreplident FROM pg_class WHERE relname = 't'") == "d"


def test_compressed_values_and_a_toasted_key(db, mock):
    db.execute("""
        CREATE TABLE t (id text PRIMARY KEY, n int, doc text);
        ALTER TABLE t ALTER id SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (repeat('k', 2500), 0, repeat('compressible ', 30000))""")
    assert len(value_ids(db, "t")) == 2
    stream = by_key(db, mock, options={"row_filter": "id <> ''"})
    db.execute("UPDATE t SET n = 1")
    pause(stream)
    db.execute("UPDATE t SET n = 2; DELETE FROM t")
    vacuum_dead_values(db, "t")
    resume(stream)
    key = {"id": "k" * 2500}
    assert [event.change for event in stream.events()] == [
        ("UPD", {}, {**key, "n": "1", "doc": "compressible " * 30000}),
        ("UPD", {}, {**key, "n": "2", "__$absent:doc": "1"}),
        ("DEL", key, {}),
    ]


def test_a_value_is_read_whichever_transaction_wrote_it(db, docs):
    """The order of transaction ids does not tell which had ended."""
    with db.connect(autocommit=False) as older, db.connect(autocommit=False) as unrelated:
        unrelated.execute("SELECT txid_current()")
        older.execute("SELECT txid_current()")
        db.execute("INSERT INTO t VALUES (2, 0, 2, large(2))")
        older.execute("UPDATE t SET n = 1 WHERE id = 2")
        older.execute("SAVEPOINT s; INSERT INTO t VALUES (3, 0, 3, large(3)); RELEASE s")
        older.execute("UPDATE t SET n = 1 WHERE id <> 2")
        older.execute("PREPARE TRANSACTION 'older'")
        db.execute("COMMIT PREPARED 'older'")
        assert check_copy(docs) == ["INS", "UPD", "INS", "UPD", "UPD"]


def test_a_dead_value_is_read_without_being_pruned(db, mock):
    create_documents(db, rows=20)
    stream = by_key(db, mock)
    pause(stream)
    db.execute("UPDATE t SET n = 1")
    db.execute("DELETE FROM t")
    resume(stream)
    assert check_copy(stream) == ["UPD"] * 20 + ["DEL"] * 20


@pytest.mark.parametrize(
    "accident",
    [
        "VACUUM FULL t",
        "REINDEX TABLE CONCURRENTLY t",
        pytest.param("REINDEX TABLE t", marks=LONG),
        pytest.param("ALTER TABLE t ALTER n TYPE bigint", marks=LONG),
    ],
)
def test_a_value_behind_new_files_is_absent_and_then_repaired(db, docs, accident):
    pause(docs)
    db.execute("UPDATE t SET n = 1; UPDATE t SET id = 2")
    db.execute(accident)
    db.execute("CHECKPOINT")
    resume(docs)
    assert check_copy(docs) == ["UPD -doc", "DEL", "INS -doc", "repair"]
    db.execute("UPDATE t SET n = 2")
    assert check_copy(docs)[4:] == ["UPD"]
    assert docs.errors() == []


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_vacuumed_value_is_marked_absent(db, mock, encoding):
    create_documents(db, rows=1)
    stream = by_key(db, mock, encoding=encoding)
    pause(stream)
    db.execute("UPDATE t SET n = 1; DELETE FROM t")
    vacuum_dead_values(db, "t")
    resume(stream)
    update, _ = events_of(stream)
    assert update.current == {"id": "1", "n": "1", "tag": "1", "__$absent:doc": "1"}
    assert [column["name"] for column in update.source["cols"]] == ["id", "n", "tag"]


def test_debeziums_placeholders(db, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, doc text NOT NULL, j jsonb, b bytea,
                        texts text[], numbers int[], uuids uuid[], floats float8[]);
        INSERT INTO t SELECT 1, 0, string_agg(m, ''), jsonb_agg(m), string_agg(m, '')::bytea,
                             array_agg(m), array_agg(hashtext(m)), array_agg(m::uuid),
                             array_agg(random())
        FROM generate_series(1, 1000) AS i, md5(i::text) AS m""")
    stream = by_key(db, mock, encoding="Debezium", include_schemas=1)
    pause(stream)
    db.execute("UPDATE t SET n = 1; DELETE FROM t")
    vacuum_dead_values(db, "t")
    resume(stream)
    update, delete = (json.loads(record.value) for record in stream.records()[:2])
    word = "__debezium_unavailable_value"
    assert update["payload"]["after"] == {
        "id": 1,
        "n": 1,
        "doc": word,
        "j": word,
        "b": base64.b64encode(word.encode()).decode(),
        "texts": [word],
        "numbers": list(word.encode()),
        "uuids": ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
        "floats": {"literal": word},
    }

    # As from Debezium, a required field has a filler, since Kafka Connect would refuse NULL.
    before = delete["payload"]["before"]
    assert before == dict.fromkeys(before) | {"id": 1, "n": 0, "doc": ""}


def test_a_value_that_is_read_from_the_table_is_masked_too(db, mock):
    create_documents(db, rows=1)
    stream = by_key(db, mock, options={"column_masks": "doc=truncate:4, id=hash"})
    db.execute("UPDATE t SET n = 1")
    pause(stream)
    db.execute("UPDATE t SET n = 2")
    db.execute("VACUUM FULL t")
    resume(stream)
    events = stream.events()
    assert story(events) == ["UPD", "UPD -doc", "repair"]
    assert [e.current.get("doc") for e in events] == [large(1)[:4], None, large(1)[:4]]
    assert events[0].key == events[2].key != {"id": "1"}


def test_a_lock_holds_up_only_the_repair(db, docs, mock):
    with toast_locked(db, "t"):
        db.execute("UPDATE t SET n = 1; UPDATE t SET n = 2")
        db.execute("INSERT INTO t VALUES (2, 0)")
        wait_until(lambda: mock.count(docs.topic) == 3)
        assert db.call("ces.wait_for_delivery", "200 ms") is False
    assert story(docs.events()) == ["UPD -doc", "UPD -doc", "INS", "repair"]


def test_a_repair_outlives_its_worker(db, docs, mock):
    """The event is whole when it is read again, but consumers drop it as a repeat."""
    with toast_locked(db, "t"):
        db.execute("UPDATE t SET n = 1")
        wait_until(lambda: mock.count(docs.topic) == 1)
        db.call("ces.pause_stream_group", docs.group)
        db.call("pg_terminate_backend", docs.worker_pid(), 10_000)
    resume(docs)
    assert check_copy(docs) == ["UPD -doc", "repair"]
    assert mock.count(docs.topic) == 3


def test_the_catch_up_worker_repairs_too(db, docs, mock):
    healthy = by_key(db, mock)
    pause(docs)
    db.execute("UPDATE t SET n = 1")
    assert db.call("ces.wait_for_delivery", "30 s", healthy.group)
    db.execute("VACUUM FULL t")
    resume(docs)
    assert check_copy(docs) == ["UPD -doc", "repair"]
    assert check_copy(healthy) == ["UPD"]


@pytest.mark.long
def test_a_repair_follows_the_ddl_that_it_shows(db, mock):
    """The noise keeps the reader from the DDL for longer than a repair would otherwise wait."""
    create_documents(db, rows=1)
    db.execute("CREATE TABLE noise (i int)")
    stream = by_key(db, mock, options={"ddl_events": 1})
    pause(stream)
    db.execute("UPDATE t SET n = 1")
    db.execute("INSERT INTO noise SELECT generate_series(1, 1500000)")
    db.execute("ALTER TABLE t ADD extra float DEFAULT random()")
    resume(stream)
    assert story(stream.events()) == ["UPD -doc", "DDL", "repair"]


@pytest.mark.long
def test_a_snapshot_stands_in_when_the_key_has_changed(db, mock):
    create_documents(db, rows=2)
    stream = by_key(db, mock, options={"ddl_events": 1})
    pause(stream)
    db.execute("UPDATE t SET n = 1 WHERE id = 1")
    db.execute("ALTER TABLE t ALTER id TYPE bigint")
    resume(stream)
    assert db.call("ces.wait_for_delivery", "30 s")
    assert db.value("SELECT state FROM ces.snapshot_progress") == "done"
    check_copy(stream)
    assert db.value("SELECT mirrored FROM ces.stream_tables") is False


def test_an_exact_snapshot_lets_the_repairs_go_first(db, docs, mock):
    db.execute("CREATE TABLE other (id int)")
    docs.add("other")
    with toast_locked(db, "t"):
        db.execute("UPDATE t SET n = 1")
        wait_until(lambda: mock.count(docs.topic) == 1)
        db.call("ces.snapshot", docs.group, "other", exact=1)
        wait_until(lambda: docs.status()["snapshot_xmin_age"] is not None)
    assert check_copy(docs) == ["UPD -doc", "repair"]


def test_no_repair_comes_before_a_first_exact_snapshot(db, docs):
    """The row would come twice, or stay with consumers if it were deleted in between."""
    pause(docs)
    db.execute("UPDATE t SET n = 1")
    db.execute("VACUUM FULL t")
    docs.remove("t")
    docs.add("t", excluded_columns="id", snapshot=1)
    resume(docs)
    assert [e.operation for e in docs.events()] == ["UPD", "INS"]


def test_a_value_that_no_group_gets_is_not_missed(db, mock):
    create_documents(db, rows=2)
    stream = by_key(db, mock, options={"excluded_columns": "doc", "row_filter": "id = 1"})
    with toast_locked(db, "t"):
        db.execute("UPDATE t SET n = 1")
        assert [e.current for e in stream.events()] == [{"id": "1", "n": "1", "tag": "1"}]


def test_partitions_are_repaired_under_their_parents_name(db, mock):
    create_documents(db, "model")
    db.execute("""
        CREATE TABLE t (LIKE model INCLUDING ALL) PARTITION BY LIST (id);
        CREATE TABLE one (doc text, tag text, n int NOT NULL, id int NOT NULL);
        ALTER TABLE one ALTER doc SET STORAGE EXTERNAL;
        ALTER TABLE t ATTACH PARTITION one FOR VALUES IN (1)""")
    stream = by_key(db, mock)
    db.execute("""
        CREATE TABLE rest PARTITION OF t DEFAULT;
        INSERT INTO t VALUES (1, 0, 1, large(1)), (2, 0, 2, large(2))""")
    pause(stream)
    db.execute("UPDATE t SET n = 1")
    db.execute("VACUUM FULL one")
    resume(stream)
    assert check_copy(stream) == ["INS", "INS", "UPD -doc", "UPD", "repair"]
    assert {event.table for event in stream.events()} == {"t"}


def test_a_backlog_spans_changes_of_identity(db, docs, mock):
    other = Stream.create(db, mock)
    pause(docs)
    db.execute("UPDATE t SET n = 1")
    with db.connection.transaction():
        db.execute("UPDATE t SET n = 2")
        other.add("t")
        db.execute("UPDATE t SET n = 3")
    with db.connection.transaction():
        db.execute("UPDATE t SET n = 4")
        other.remove("t")
        db.execute("UPDATE t SET n = 5")
    resume(docs)
    assert check_copy(docs) == ["UPD"] * 5
    assert [(e.old["n"], e.old["doc"]) for e in other.events()] == [(n, large(1)) for n in "23"]


@pytest.mark.long
def test_a_slots_own_client_gets_absent_values(own_db, mock):
    db = own_db
    db.cluster.allow_plugins("ces")
    create_documents(db, rows=1)
    by_key(db, mock)
    db.call("pg_create_logical_replication_slot", "look", "ces")
    db.execute("UPDATE t SET n = 1")
    (record,) = db.column("SELECT data FROM pg_logical_slot_get_changes('look', NULL, NULL)")
    current = json.loads(json.loads(json.loads(record)["data"])["eventrow"]["current"])
    assert current == {"id": "1", "n": "1", "tag": "1", "__$absent:doc": "1"}


@pytest.mark.parametrize(
    "writer", [pytest.param("later", marks=LONG), "open", pytest.param("overflowed", marks=LONG)]
)
def test_a_reused_value_id_is_not_taken_for_the_value(own_db, mock, writer):
    """The new value's writer may have an older transaction id than the update has."""
    db = own_db
    create_documents(db, rows=1)
    stream = by_key(db, mock)
    (value_id,) = value_ids(db, "t")
    pause(stream)

    # A transaction that is open keeps vacuum off what later ones delete.  So an earlier one does.
    with db.connect(autocommit=False) as deleter, db.connect(autocommit=False) as other:
        db.execute("CREATE TABLE scrap (i int)")
        deleter.execute("SELECT txid_current()")
        for _ in range({"later": 0, "open": 1}.get(writer, 70)):
            other.execute("SAVEPOINT s; INSERT INTO scrap VALUES (1)")
        db.execute("CHECKPOINT")
        db.execute("UPDATE t SET n = 1")
        deleter.execute(REPLACE)
        deleter.commit()

        def is_reused():
            reuse_value_ids(db, "t", value_id)
            other.execute("INSERT INTO t SELECT max(id) + 1, 0, 2, large(2) FROM t")
            chunks = (
                f"SELECT count(*) FROM {toast_table(db, 't')} WHERE chunk_id::bigint = {value_id}"
            )
            return other.execute(chunks).fetchone()[0]

        wait_until(is_reused)
        other.commit()
    resume(stream)
    assert check_copy(stream)[0] == "UPD -doc"


@pytest.mark.long
def test_a_value_written_before_the_readers_start_is_read(new_cluster, mock):
    """An old transaction keeps the oldest running id back, and the commit is before the slot."""
    cluster = new_cluster()
    db = cluster.create_database()
    create_documents(db)
    stream = by_key(db, mock)
    with db.connect(autocommit=False) as idle:
        idle.execute("SELECT txid_current()")
        db.execute("INSERT INTO t VALUES (1, 0, 1, large(1))")
        stream.wait_for_delivery()
        written = db.value("SELECT pg_current_wal_insert_lsn()::text")

        def has_passed():
            db.execute("CHECKPOINT")
            db.call("ces.emit", stream.group, "tick", "{}")
            stream.wait_for_delivery()
            return db.value("SELECT restart_lsn > %s FROM pg_replication_slots", written)

        wait_until(has_passed, 60)
        db.call("pg_terminate_backend", stream.worker_pid(), 10_000)
        db.execute("UPDATE t SET n = 1")
        assert story(stream.events())[-1] == "UPD"


@pytest.mark.long
def test_a_repair_outlives_a_crash(new_cluster, mock):
    cluster = new_cluster()
    db = cluster.create_database()
    create_documents(db, rows=1)
    db.execute("CREATE TABLE other (id int PRIMARY KEY)")
    stream = by_key(db, mock)
    stream.add("other")
    with toast_locked(db, "t"):
        db.execute("UPDATE t SET n = 1")
        wait_until(lambda: mock.count(stream.topic) == 1)

        # The worker has had its chance to record a position past the event.
        recorded = "SELECT array_agg(xmin::text) FROM ces.progress"
        before = db.value(recorded)
        db.execute("INSERT INTO other VALUES (1); DELETE FROM other")
        wait_until(lambda: db.value(recorded) != before)
        db.execute("CHECKPOINT")
        cluster.kill()
    cluster.start()
    events = stream.events()
    assert story(events) == ["UPD -doc", "INS", "DEL", "repair"]
    assert events[-1].current["doc"] == large(1)


@pytest.mark.long
def test_too_many_repairs_become_a_snapshot(db, kafka):
    db.execute("""
        CREATE TABLE t (id text PRIMARY KEY, n int, tag text, doc text);
        ALTER TABLE t ALTER doc SET STORAGE EXTERNAL;
        INSERT INTO t SELECT rpad(i::text, 1500), 0, i, rpad('', 3000, md5(i::text))
        FROM generate_series(1, 12000) AS i""")
    stream = by_key(db, kafka)
    pause(stream)
    db.execute("UPDATE t SET n = 1")
    db.execute(f"REINDEX TABLE {toast_table(db, 't')}")
    resume(stream)
    wait_until(lambda: db.value("SELECT state FROM ces.snapshot_progress") == "done", 120)
    assert check_copy(stream) == ["UPD -doc"] * 12000 + ["repair"] * 12000


@pytest.mark.long
def test_a_repair_that_the_destination_refuses_can_be_given_up(db, kafka):
    create_documents(db)
    db.execute("INSERT INTO t VALUES (1, 0, 1, repeat('x', 300000))")
    stream = by_key(db, kafka, encoding="Debezium", max_message_size_kb=128)
    pause(stream)
    db.execute("UPDATE t SET n = 1")
    db.execute("VACUUM FULL t")
    resume(stream)
    assert "cancel_snapshot" in stream.wait_for_state("stopped")["last_error"]
    wait_until(lambda: db.rows("TABLE ces.snapshot_progress"))
    db.call("ces.cancel_snapshot", stream.group)
    db.execute("DELETE FROM t")
    stream.wait_for_delivery(60)
    assert db.value("SELECT count(*) FROM ces.gap") == 1


@pytest.mark.long
def test_a_repair_that_cannot_be_encoded_stops_only_its_group(db, docs, mock):
    faulty = Faulty(db)
    db.execute("CREATE TABLE other (id int PRIMARY KEY)")
    healthy = Stream.create(db, mock, "other")
    pause(docs)
    db.execute("UPDATE t SET n = 1")
    db.execute("ALTER TABLE t ADD f faulty DEFAULT -1")
    db.execute("VACUUM FULL t")
    faulty.order("error")
    resume(docs)
    assert "public.t" in docs.wait_for_state("stopped")["last_error"]
    db.execute("INSERT INTO other VALUES (1)")
    assert db.call("ces.wait_for_delivery", "30 s", healthy.group)

    db.call("ces.set_aside_event", docs.group)
    db.execute("DELETE FROM t")
    assert story(docs.events())[-1] == "DEL"


@pytest.mark.long
def test_a_repair_that_is_held_up_shows_in_the_status(db, docs):
    with toast_locked(db, "t"):
        db.execute("UPDATE t SET n = 1")
        docs.wait_for_state("retrying")
    docs.wait_for_state("streaming")
    assert check_copy(docs) == ["UPD -doc", "repair"]


@pytest.mark.long
def test_a_row_of_over_1_gb(db, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, n int, a text, b text, c text);
        ALTER TABLE t ALTER a SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL,
                      ALTER c SET STORAGE EXTERNAL;
        INSERT INTO t VALUES (1, 0)""")
    for column in "abc":
        db.execute(f"UPDATE t SET {column} = repeat('{column}', 360000000)")
    cut = by_key(db, mock, options={"max_column_size_kb": 1})
    narrow = by_key(db, mock, options={"included_columns": "id, n"})
    db.execute("UPDATE t SET n = 1")
    cut.wait_for_delivery(300)
    db.execute("DELETE FROM t")

    update, delete = cut.events()
    assert [update.current[column] for column in "abc"] == [column * 1024 for column in "abc"]
    assert update.current["__$cut:c"] == "360000000"
    assert delete.old == {"id": "1"}
    assert [event.current for event in narrow.events()] == [{"id": "1", "n": "1"}, {}]
