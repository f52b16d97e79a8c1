"""delivery => 'exactly_once', against a real Kafka whose requests can be held back."""

import json
import subprocess
import time
from collections import Counter

import psycopg
import pytest
from confluent_kafka import Producer

from harness import Cluster, Database, Kafka, Stream, wait_until
from harness.faulty import Faulty
from harness.mock import Api
from harness.relay import Trap
from harness.transactions import exactly_once_stream, read_exactly_once

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"
long = pytest.mark.long


def create(db, kafka, **options):
    db.execute(TABLE)
    stream = exactly_once_stream(db, kafka, "t", **options)
    insert(stream, 0)
    stream.wait_for_delivery(60)
    return stream


def insert(stream, first, last=None, width=1):
    query = "INSERT INTO t SELECT n, repeat('x', %s) FROM generate_series(%s::int, %s::int) AS n"
    stream.db.execute(query, width, first, last or first)


def events(stream):
    stream.wait_for_delivery(90)
    return list(read_exactly_once(stream.broker, stream.topic))


def ids(stream):
    return sorted(int(event.key["id"]) for event in events(stream) if event.operation == "INS")


def visible(stream):
    return len(stream.broker.records(stream.topic))


def end_worker(stream):
    stream.db.call("pg_terminate_backend", stream.worker_pid(), 30_000)


def location(stream):
    return f"{stream.broker.relay.address}/{stream.topic}"


def crash_before_the_answer(stream, api):
    """The broker gets the request, and the server never learns of it."""
    cluster = stream.db.cluster
    with Trap(stream.broker.nodes, api) as trap:
        insert(stream, 1, 5)
        assert trap.has_caught()
        cluster.kill()
    cluster.start()
    insert(stream, 6)


def test_a_commit_whose_answer_is_lost_in_a_crash_is_not_repeated(new_cluster, kafka):
    stream = create(new_cluster().create_database(), kafka)
    crash_before_the_answer(stream, Api.END_TXN)
    assert ids(stream) == list(range(7))


@long
def test_the_checker_finds_the_repeats_of_the_default_mode(new_cluster, kafka):
    stream = create(new_cluster().create_database(), kafka, delivery="at_least_once")
    crash_before_the_answer(stream, Api.PRODUCE)
    with pytest.raises(AssertionError, match="is repeated"):
        ids(stream)


@long
def test_the_checker_finds_a_torn_transaction_of_the_default_mode(db, kafka):
    topic = kafka.unused_topic_name()
    kafka.create_topic(topic, config={"max.message.bytes": "2000"})
    stream = create(db, kafka, delivery="at_least_once", topic=topic, max_message_size_kb=1024)
    noise = "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 10000) AS n"
    db.execute(f"INSERT INTO t VALUES (1, ''), (2, ({noise}))")
    stream.wait_for_state("stopped")
    with pytest.raises(AssertionError, match="lacks events"):
        list(read_exactly_once(kafka, topic))


def test_a_late_commit_request_cannot_commit_the_next_transaction(db, kafka):
    stream = create(db, kafka)
    with Trap(kafka.nodes, Api.END_TXN, breaks_connection=True) as late:
        insert(stream, 1)
        assert ids(stream) == [0, 1]
        insert(stream, 2)
        assert ids(stream) == [0, 1, 2]

        # The broker has the beginning of the next transaction when the request arrives.
        with Trap(kafka.nodes, Api.PRODUCE, skip=1) as trap:
            insert(stream, 3, 60, width=50_000)
            assert trap.has_caught()
            assert kafka.has_open_transaction(stream.topic)
            late.release()
            end_worker(stream)
    assert ids(stream) == list(range(61))


def test_a_document_keeps_the_delivery(db, mock):
    Stream.create(db, mock, delivery="exactly_once")
    document = db.call("ces.export")
    assert document["stream_groups"][0]["delivery"] == "exactly_once"
    assert db.rows("SELECT * FROM ces.apply(%s)", json.dumps(document)) == []
    del document["stream_groups"][0]["delivery"]
    db.execute("SELECT ces.apply(%s)", json.dumps(document))
    assert db.column("SELECT delivery FROM ces.stream_groups") == ["at_least_once"]


def test_what_cannot_hold_is_refused(db, mock):
    db.execute(TABLE)
    stream = Stream.create(db, mock, delivery=" Exactly_Once ")
    assert db.column("SELECT delivery FROM ces.stream_groups") == ["exactly_once"]
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="needs the full"):
        stream.add("t", replica_identity="key")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="not a valid delivery"):
        Stream.create(db, mock, delivery="twice")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="only for exactly-once"):
        Stream.create(db, mock, client_options="transaction.timeout.ms=5000")
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="nothing to restart"):
        db.call("ces.restart_stream", stream.group, f"{mock.address}/other")
    db.call("ces.create_credential", "c", "policy", "key")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="needs destination_type Kafka"):
        db.call("ces.alter_stream_group", stream.group, "AzureEventHubs", f"{mock.address}/h", "c")


@long
@pytest.mark.parametrize("api", [Api.TXN_OFFSET_COMMIT, Api.END_TXN])
def test_a_call_that_times_out_is_not_resumed(db, kafka, api):
    stream = create(db, kafka, client_options="socket.timeout.ms=60000")
    with Trap(kafka.nodes, api) as trap:
        insert(stream, 1, 5)
        assert trap.has_caught()
        held_until = time.monotonic() + 33
        wait_until(lambda: time.monotonic() > held_until, 40, "the call's timeout to pass")
    insert(stream, 6)
    assert ids(stream) == list(range(7))


@long
def test_transactions_larger_than_the_budget_stay_whole_beside_another_group(db, kafka):
    stream = create(db, kafka, partitions=3)
    other = Stream.create(db, kafka, "t")
    db.call("ces.pause_stream_group", stream.group)
    insert(stream, 1, 600, width=50_000)
    db.call("ces.resume_stream_group", stream.group)
    insert(stream, 601, 45_000)
    assert ids(stream) == list(range(45_001))
    assert stream.status()["events_delivered"] == 45_001
    assert kafka.count(other.topic) >= 45_000


@long
@pytest.mark.parametrize("routine", ["ces.pause_stream_group", "sys.sp_drop_event_stream_group"])
def test_pausing_or_dropping_leaves_no_transaction_open(db, kafka, routine):
    stream = create(db, kafka)
    with Trap(kafka.nodes, Api.PRODUCE, skip=2) as trap:
        insert(stream, 1, 800, width=50_000)
        assert trap.has_caught()
        assert kafka.has_open_transaction(stream.topic)
        db.call("ces.pause_stream_group", stream.group)
        db.call(routine, stream.group)
        wait_until(lambda: db.value("SELECT coalesce(sum(events_pending), 0) = 0 FROM ces.status"))
    wait_until(lambda: not kafka.has_open_transaction(stream.topic), 20)
    assert visible(stream) == 1


@long
@pytest.mark.parametrize("exact", [False, True])
def test_a_snapshot_and_its_markers_come_once_through_crashes(new_cluster, kafka, exact):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute(f"{TABLE}; INSERT INTO t SELECT generate_series(1, 30000)")
    stream = exactly_once_stream(db, kafka, "t", partitions=2, ddl_events=1)
    trap = Trap(kafka.nodes, Api.END_TXN, skip=1)
    db.call("ces.snapshot", stream.group, "t", exact=exact)
    crashes = 0

    # Each start of the server commits its claim, and dies during its next commit.
    while crashes < 4 and trap.has_caught(10):
        cluster.kill()
        trap.release()
        crashes += 1
        trap = Trap(kafka.nodes, Api.END_TXN, skip=1)
        cluster.start()
    trap.release()

    assert crashes >= 2
    sent = events(stream)
    assert sorted(int(e.key["id"]) for e in sent if e.operation == "INS") == list(range(1, 30001))
    markers = Counter(e.content["operation"] for e in sent if e.operation == "DDL")
    assert markers == {"SNAPSHOT_START": 2, "SNAPSHOT_END": 2}


@long
def test_snapshots_with_more_cursors_than_a_checkpoint_holds(db, kafka):
    stream = create(db, kafka)
    key = "(SELECT string_agg(md5(n || '.' || i), '') FROM generate_series(1, 75) AS i)"
    db.execute(f"CREATE TABLE wide AS SELECT {key} AS id FROM generate_series(1, 3000) AS n")
    db.execute("ALTER TABLE wide ADD PRIMARY KEY (id)")
    for number in range(50):
        db.execute(f"CREATE TABLE t{number} (id int PRIMARY KEY); INSERT INTO t{number} VALUES (1)")
    for table in ["wide", *(f"t{number}" for number in range(50))]:
        stream.add(table)
    db.call("ces.snapshot", stream.group)
    assert Counter(Counter(e.table for e in events(stream)).values()) == {1: 50, 2: 1, 3000: 1}
    assert stream.errors() == []


@long
def test_a_refused_event_holds_back_its_own_transaction_until_it_is_set_aside(db, kafka):
    topic = kafka.unused_topic_name()
    kafka.create_topic(topic, config={"max.message.bytes": "2000"})
    stream = create(db, kafka, topic=topic, max_message_size_kb=1024)
    noise = "SELECT string_agg(md5(n::text), '') FROM generate_series(1, 10000) AS n"
    db.call("ces.pause_stream_group", stream.group)
    insert(stream, 1)
    db.execute(f"INSERT INTO t VALUES (2, ''), (3, ({noise})), (4, '')")
    db.call("ces.resume_stream_group", stream.group)
    stream.wait_for_state("stopped")
    wait_until(lambda: visible(stream) == 2)

    db.call("ces.set_aside_event", stream.group)
    stream.wait_for_delivery()
    wait_until(lambda: not kafka.has_open_transaction(topic))
    assert [int(event.key["id"]) for event in stream.events()] == [0, 1, 2, 4]
    assert visible(stream) == 4
    assert db.value("SELECT count(*) FROM ces.set_aside_events WHERE value IS NOT NULL") == 1


@long
def test_a_row_that_ends_the_worker_holds_back_only_its_own_transaction(db, kafka):
    stream = create(db, kafka)
    faulty = Faulty(db)
    db.execute("CREATE TABLE f (id int PRIMARY KEY, v faulty)")
    stream.add("f")
    faulty.order("error")
    db.call("ces.pause_stream_group", stream.group)
    insert(stream, 1)
    db.execute("INSERT INTO f VALUES (2, 2), (3, 3), (4, -1)")
    db.call("ces.resume_stream_group", stream.group)
    stream.wait_for_state("stopped")
    wait_until(lambda: visible(stream) == 2)
    faulty.heal()
    db.call("ces.resume_stream_group", stream.group)
    assert ids(stream) == list(range(5))


@long
def test_a_transaction_that_outlasts_the_timeout_stops_the_group(db, kafka):
    stream = create(db, kafka)
    db.call("ces.alter_stream_group", stream.group, client_options="transaction.timeout.ms=3000")
    with Trap(kafka.nodes, Api.PRODUCE):
        insert(stream, 1, 800, width=50_000)
        assert "Raise transaction.timeout.ms" in stream.wait_for_state("stopped")["last_error"]
    assert visible(stream) == 1
    db.call("ces.alter_stream_group", stream.group, client_options="transaction.timeout.ms=90000")
    assert ids(stream) == list(range(801))


@long
def test_a_changed_destination_goes_on_where_the_last_one_ended(db, kafka):
    stream = create(db, kafka)
    second = Stream(db, kafka, kafka.new_topic(), stream.group)
    with Trap(kafka.nodes, Api.END_TXN) as trap:
        insert(stream, 1)
        assert trap.has_caught()
        db.call("ces.alter_stream_group", stream.group, None, f"{kafka.address}/{second.topic}")
    insert(stream, 2)
    assert ids(stream) + ids(second) == [0, 1, 2]


@long
def test_debeziums_side_topics_commit_with_the_rows(new_cluster, kafka):
    db = new_cluster().create_database()
    db.execute(TABLE)
    prefix = kafka.unused_topic_name()
    sides = {"transaction": f"{prefix}.transaction", "heartbeat": kafka.new_topic()}
    kafka.create_topic(sides["transaction"])
    options = (
        f"provide.transaction.metadata=true, topic.prefix={prefix},"
        f" heartbeat.interval.ms=1000, topic.heartbeat.name={sides['heartbeat']}"
    )
    stream = exactly_once_stream(db, kafka, "t", encoding="Debezium", format_options=options)
    wait_until(lambda: kafka.records(sides["heartbeat"]))
    crash_before_the_answer(stream, Api.TXN_OFFSET_COMMIT)
    stream.wait_for_delivery()
    wait_until(lambda: visible(stream) >= 6 and len(kafka.records(sides["transaction"])) >= 4)
    assert visible(stream) == 6
    boundaries = [json.loads(record.value) for record in kafka.records(sides["transaction"])]
    assert [boundary["status"] for boundary in boundaries] == ["BEGIN", "END"] * 2
    beats = [record.value for record in kafka.records(sides["heartbeat"])]
    assert len(beats) == len(set(beats))


@pytest.fixture
def twins(new_cluster, kafka):
    """A stream, and a function that starts a copy of its server as it was after row 0."""
    cluster = new_cluster()
    stream = create(cluster.create_database(), kafka)
    wait_until(lambda: stream.db.rows("TABLE ces.destination_claim"))
    copy = Cluster()
    cluster.stop()
    subprocess.run(["cp", "-a", cluster.data, copy.data], check=True)

    # A snapshot of the disk would keep the mark by which ces knows a copy of the files.
    for mark in copy.data.glob("pg_replslot/*/ces_mark_*"):
        mark.unlink()

    def start_copy():
        copy.start()
        return Stream(Database(copy, stream.db.name), kafka, stream.topic, stream.group)

    yield stream, start_copy
    copy.check_no_crash()
    copy.close()


@long
def test_a_clone_stops_without_fencing_the_original_and_can_go_elsewhere(twins, kafka):
    original, start_copy = twins
    original.db.cluster.start()
    insert(original, 1)
    original.wait_for_delivery()

    clone = start_copy()
    insert(clone, 100)
    assert "has taken the group over" in clone.wait_for_state("stopped")["last_error"]
    wait_until(lambda: clone.status()["errors"] > 2)
    assert clone.status()["state"] == "stopped"
    clone.topic = kafka.new_topic()
    clone.db.call("ces.restart_stream", clone.group, location(clone))
    assert ids(clone) == [100]

    insert(original, 2)
    assert ids(original) == [0, 1, 2]
    assert original.errors() == []


@long
def test_an_idle_server_renews_its_position_and_so_learns_that_it_is_fenced(db, kafka):
    stream = create(db, kafka)
    name = db.value("SELECT transactional_id FROM ces.group_config")
    rival = Producer(kafka.client_config() | {"transactional.id": name})
    rival.init_transactions(30)
    wait_until(stream.errors, 90, "the next renewal")

    # That alone proves no clone.
    insert(stream, 1)
    assert ids(stream) == [0, 1]


@long
def test_a_rewound_server_stops_however_much_it_has_written_since(new_cluster, kafka):
    primary = new_cluster()
    stream = create(primary.create_database(), kafka)
    standby = new_cluster(standby_of=primary)
    standby.stop()
    saved = standby.directory / "slots"
    subprocess.run(["cp", "-a", primary.data / "pg_replslot", saved], check=True)
    first_segment = sorted((primary.data / "pg_wal").glob("0*"))[0]
    subprocess.run(["cp", "-an", first_segment, standby.data / "pg_wal"], check=True)
    insert(stream, 1)
    stream.wait_for_delivery()
    primary.kill()

    subprocess.run(["cp", "-aT", saved, standby.data / "pg_replslot"], check=True)
    standby.configure({"ces.workers_enabled": "off"})
    standby.start()
    standby.promote()
    stream.db = Database(standby, stream.db.name)
    insert(stream, 2)
    stream.db.execute("CREATE TABLE filler AS SELECT generate_series(1, 10000)")
    standby.configure({"ces.workers_enabled": None})

    assert "was set back" in stream.wait_for_state("stopped")["last_error"]
    stream.db.call("ces.restart_stream", stream.group, location(stream), snapshot=1)
    stream.wait_for_delivery()
    wait_until(lambda: not kafka.has_open_transaction(stream.topic))
    assert [e.key["id"] for e in stream.events() if e.envelope["source"] != "/"] == ["0", "2"]
    assert stream.db.column("SELECT name FROM ces.gap") == [stream.group]


@long
def test_a_position_that_has_expired_stops_the_group(db, kafka):
    stream = create(db, kafka)
    (name,) = wait_until(lambda: db.column("SELECT transactional_id FROM ces.destination_claim"))
    other = Stream.create(db, kafka, "t")
    db.call("ces.pause_stream_group", stream.group)
    insert(stream, 1)

    # The worker has then seen the pause, and will not store the position again.
    assert db.call("ces.wait_for_delivery", "30 s", other.group)
    wait_until(lambda: not kafka.admin.delete_consumer_groups([name])[name].exception())
    db.call("ces.resume_stream_group", stream.group)
    assert "has expired" in stream.wait_for_state("stopped")["last_error"]
    db.call("ces.restart_stream", stream.group, location(stream))
    assert ids(stream) == [0, 1]


@long
def test_a_refused_schema_holds_back_its_whole_transaction(db, kafka, registry):
    stream = create(db, kafka, ddl_events=1, topic_options="partitions=1", **registry.options())
    db.execute("""INSERT INTO t VALUES (1, '1'); ALTER TABLE t ALTER v TYPE int USING 0;
                  INSERT INTO t VALUES (2, 2)""")
    stream.wait_for_state("stopped")
    wait_until(lambda: not kafka.has_open_transaction(stream.topic))
    assert visible(stream) == 1

    registry.checks_compatibility = False
    stream.wait_for_delivery()
    wait_until(lambda: not kafka.has_open_transaction(stream.topic))
    assert [key["id"] for key, _ in registry.reader.pairs(stream.records())] == [0, 1, 2]


@long
def test_a_copy_of_the_database_is_restarted_under_an_id_of_its_own(new_cluster, kafka):
    cluster = new_cluster()
    stream = create(cluster.create_database(), kafka)
    stream.db.close()
    cluster.admin.execute(f"CREATE DATABASE copy TEMPLATE {stream.db.name}")
    copy = Stream(Database(cluster, "copy"), kafka, kafka.new_topic(), stream.group)
    copy.db.call("ces.restart_stream", copy.group, location(copy))
    insert(copy, 100)
    assert ids(copy) == [100]
    insert(stream, 1)
    assert ids(stream) == [0, 1]
    query = "SELECT transactional_id FROM ces.group_config"
    assert copy.db.value(query) != stream.db.value(query)


@long
def test_a_restart_after_a_lost_slot_keeps_the_id(new_cluster, kafka):
    cluster = new_cluster()
    stream = create(cluster.create_database(), kafka)
    db = stream.db
    before = db.value("SELECT transactional_id FROM ces.group_config")
    cluster.configure({"ces.workers_enabled": "off", "max_slot_wal_keep_size": "1MB"})
    wait_until(lambda: not stream.slot()["active"])
    for number in range(1, 4):
        insert(stream, number)
        db.call("pg_switch_wal")
    db.execute("CHECKPOINT")
    cluster.configure({"ces.workers_enabled": None, "max_slot_wal_keep_size": None})
    assert "slot is lost" in stream.status()["last_error"]

    db.call("ces.restart_stream")
    insert(stream, 4)
    assert ids(stream) == [0, 4]
    assert db.value("SELECT transactional_id FROM ces.group_config") == before


@long
def test_another_cluster_starts_from_the_servers_own_position(db, kafka):
    stream = create(db, kafka)
    wait_until(lambda: db.rows("TABLE ces.destination_claim"))
    with Kafka() as other:
        moved = Stream(db, other, other.new_topic(), stream.group)
        db.call("ces.alter_stream_group", stream.group, None, location(moved))
        insert(stream, 1)
        assert ids(moved) == [1]
