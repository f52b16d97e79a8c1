"""With topic_options, ces creates the topics that are missing."""

import time

import psycopg
import pytest
from confluent_kafka.admin import ConfigResource

from harness import Kafka, Stream

pytest_plugins = ["harness.secured_fixtures"]


def settings(kafka, topic):
    resource = ConfigResource("topic", topic)
    entries = kafka.admin.describe_configs([resource])[resource].result(30)
    return {name: entry.value for name, entry in entries.items()}


def test_options_as_people_type_them(db, mock):
    group = Stream.create(db, mock)
    db.call("ces.pause_stream_group", group.group)

    def stored(options):
        db.call("ces.alter_stream_group", group.group, topic_options=options)
        return db.value("SELECT topic_options FROM ces.stream_groups")

    clean = "partitions=6, cleanup.policy=compact,delete, replication.factor=-1"
    for typed in [
        clean,
        None,
        "' Partitions = 6;cleanup.policy=[Compact,delete],\n replication.factor=-1, '",
        '"num.partitions"="6", cleanup.policy=\'compact,delete\', replication-factor="-1"',
    ]:
        assert stored(typed) == clean
    for typed, words in {
        "partitions": "malformed",
        "partitions=": "malformed",
        "partitions=6 retention.ms=1": "malformed",
        "partitions=0": 'invalid value for topic option "partitions"',
        "replication.factor=three": "invalid value",
        "partition=3": '"partition" does not exist',
        "partitions=1, num.partitions=2": "given twice",
        "a.b=" + "c" * 2000: "out of range",
    }.items():
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=words):
            stored(typed)
    assert stored("") is None


def test_each_table_gets_its_topic(db, kafka, stream):
    db.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    db.execute("CREATE TABLE old (id int PRIMARY KEY)")
    prefix = kafka.unused_topic_name()
    kafka.create_topic(f"{prefix}.old")
    options = "partitions=3, replication.factor=1, cleanup.policy=compact,delete"
    groups = [
        stream("a", "b", "old", topic=prefix + ".{table}", group=name, topic_options=options)
        for name in ("one", "other")
    ]
    db.execute("INSERT INTO a VALUES (1); INSERT INTO b VALUES (2); INSERT INTO old VALUES (3)")
    groups[0].wait_for_delivery()

    for table, partitions in {"a": 3, "b": 3, "old": 1}.items():
        offsets = kafka.end_offsets(f"{prefix}.{table}")
        assert (len(offsets), sum(offsets)) == (partitions, 2)
    assert settings(kafka, f"{prefix}.a")["cleanup.policy"] == "compact,delete"
    assert settings(kafka, f"{prefix}.old")["cleanup.policy"] == "delete"
    assert groups[0].errors() == []


def test_topics_of_other_events_are_created_but_not_compacted(db, kafka, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    prefix = kafka.unused_topic_name()
    options = {"encoding": "Debezium", "ddl_events": 1, "topic_options": "cleanup.policy=compact"}
    group = stream("t", topic=prefix + ".{table}", **options)
    db.execute("INSERT INTO t VALUES (1); ALTER TABLE t ADD v text")
    db.call("ces.emit", group.group, "com.example.done", "{}")
    group.wait_for_delivery(10)
    assert {topic: settings(kafka, topic)["cleanup.policy"] for topic in kafka.topics()} == {
        f"{prefix}.t": "compact",
        f"{prefix}.outbox": "delete",
        f"ces-ddl.{prefix}": "delete",
    }


@pytest.mark.parametrize(
    ("options", "reason"),
    [("replication.factor=3", "only 1 broker"), ("retention.sm=1", "retention.sm")],
)
def test_a_refused_option_stops_its_group_alone(db, kafka, stream, options, reason):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    healthy = stream("t")
    refused = stream("t", topic=kafka.unused_topic_name(), topic_options=options)
    db.execute("INSERT INTO t VALUES (1)")

    error = refused.wait_for_state("stopped")["last_error"]
    assert reason in error
    assert "topic_options" in error
    assert "set_aside_event" not in error
    assert db.call("ces.wait_for_delivery", "30 s", healthy.group)
    with pytest.raises(
        psycopg.errors.ObjectNotInPrerequisiteState, match="not stopped at a change"
    ):
        db.call("ces.set_aside_event", refused.group)
    assert db.value("SELECT fix FROM ces.check_setup() WHERE check_name = 'stream groups'") is None
    check = "SELECT result, detail FROM ces.check_destination(%s) WHERE step = 'topic'"
    ((result, detail),) = db.rows(check, refused.group)
    assert result == "failed"
    assert reason in detail

    db.call("ces.alter_stream_group", refused.group, topic_options="partitions=2")
    assert [event.key for event in refused.events()] == [{"id": "1"}]
    refused.wait_for_state("streaming")
    assert db.rows("TABLE ces.gap") == []


def test_a_check_creates_nothing(db, kafka, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    group = stream("t", topic=kafka.unused_topic_name() + ".{table}", topic_options="partitions=2")
    check = "SELECT result, detail FROM ces.check_destination(%s) WHERE step = 'topic'"
    ((result, detail),) = db.rows(check, group.group)
    assert result == "ok"
    assert "will be created" in detail
    assert kafka.topics() == []


def test_the_broker_does_not_get_in_first_with_its_defaults(site):
    topic = site.kafka.unused_topic_name()
    feed = site.feed("TLS", {"identity": "Anonymous"}, topic, topic_options="partitions=2")
    feed.insert(1)
    feed.check_complete()
    assert len(site.kafka.end_offsets(topic)) == 2


@pytest.mark.long
@pytest.mark.parametrize("allowed", ["WRITE", "DELETE"])
def test_missing_rights_stop_the_group_until_they_are_granted(site, allowed):
    topic = site.kafka.unused_topic_name()
    site.kafka.restrict(topic, allowed)
    with site.kafka.without_cluster_right("CREATE"):
        feed = site.feed("HUB", site.policy_key(), topic, topic_options="partitions=1")
        feed.insert()
        assert "may not create" in feed.wait_for_state("stopped")["last_error"]
    site.kafka.unrestrict(topic)
    feed.check_complete()
    feed.wait_for_state("streaming")


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.timeout(180, func_only=True)  # Its turn may be long in coming.
def test_two_thousand_new_topics(new_cluster):
    count = 2000
    db = new_cluster({"max_locks_per_transaction": 1024}).create_database()
    db.execute("".join(f"CREATE TABLE t{n} (id int PRIMARY KEY);" for n in range(count)))
    with Kafka() as kafka:
        group = Stream.create(
            db, kafka, topic="shop.{table}", group="shop", topic_options="partitions=1"
        )
        db.call("ces.add_schema_to_stream_group", group.group, "public")

        start = time.monotonic()
        db.execute("".join(f"INSERT INTO t{n} VALUES ({n});" for n in range(count)))
        group.wait_for_delivery(120)
        seconds = time.monotonic() - start
        print(f"delivered in {seconds:.1f} s", {e["error_message"] for e in group.errors()})
        assert len(kafka.topics()) == count
        assert [kafka.count(f"shop.t{n}") for n in range(0, count, 100)] == [1] * (count // 100)
        assert seconds < 30
