"""A record may be as large as its topic takes, and a refusal names the limit that it has hit."""

import json

import psycopg
import pytest
from confluent_kafka.cimpl import NewPartitions

from harness import Stream, wait_until
from harness.codecs import events_of


def noise(kilobytes):
    """Text that lz4 cannot shrink."""
    return f"(SELECT string_agg(md5(n::text), '') FROM generate_series(1, {kilobytes * 32}) n)"


@pytest.fixture
def debezium(db, kafka, stream):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int, v text)")

    def create(topic_limit=None, **options):
        topic = kafka.unused_topic_name()
        kafka.create_topic(topic, config=topic_limit and {"max.message.bytes": str(topic_limit)})
        return stream("t", topic=topic, encoding="Debezium", **options)

    return create


def test_an_update_beside_a_large_text(db, debezium):
    group = debezium()
    db.execute("INSERT INTO t VALUES (1, 0, repeat('some text ', 60800)); UPDATE t SET n = 1")
    group.wait_for_delivery(10)
    update = json.loads(group.records()[-1].value)
    assert (update["after"]["n"], len(update["before"]["v"])) == (1, 608_000)
    assert group.errors() == []


@pytest.mark.parametrize("megabytes", [5, pytest.param(90, marks=pytest.mark.long)])
def test_a_topic_that_takes_megabytes(db, debezium, megabytes):
    group = debezium(topic_limit=100_000_000)
    db.execute(f"INSERT INTO t VALUES (1, 0, repeat({noise(1024)}, {megabytes})), (2, 0, '')")
    group.wait_for_delivery(megabytes + 10)
    rows = [json.loads(record.value)["after"] for record in group.records()]
    assert [len(row["v"]) for row in rows] == [megabytes << 20, 0]


@pytest.mark.parametrize(
    ("options", "words", "absent"),
    [
        ({"max_message_size_kb": 1024}, "Raise max_message_size_kb", "Broker"),
        ({"topic_limit": 1_200_000}, "the topic's max.message.bytes is 1200000", "_size_kb"),
        ({}, "the broker's message.max.bytes is 1048588", "_size_kb"),
    ],
)
def test_the_limit_is_named(db, debezium, options, words, absent):
    group = debezium(**options)
    db.execute(f"INSERT INTO t VALUES (1, 0, {noise(2000)})")
    error = group.wait_for_state("stopped")["last_error"]
    assert words in error
    assert absent not in error
    assert error.endswith("go on without it.")


def test_only_whole_records_for_kafka_may_pass_a_megabyte(db, debezium, stream):
    db.call("ces.alter_stream_group", debezium().group, max_message_size_kb=4096)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="out of range"):
        stream(max_message_size_kb=4096)


def test_new_partitions_do_not_tear_an_event(db, kafka):
    """Bytes that do not shrink move the group to a new producer, which counts partitions anew."""
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v bytea)")
    group = Stream.create(db, kafka, "t", encoding="Protobuf")
    db.execute("INSERT INTO t VALUES (0)")
    group.wait_for_delivery()
    kafka.admin.create_partitions([NewPartitions(group.topic, 7)])[group.topic].result(30)
    wait_until(lambda: len(kafka.admin.list_topics(timeout=30).topics[group.topic].partitions) == 7)

    db.execute(f"INSERT INTO t VALUES (1, decode(repeat({noise(64)}, 320), 'hex')), (2, '')")
    group.wait_for_delivery()
    assert "none" in {b.codec for p in range(7) for b in kafka.batches(group.topic, p)}
    large = [record for record in group.records() if record.key.endswith(b'"1"]')]
    assert len({record.partition for record in large}) == 1
    assert sorted(event.key["id"] for event in events_of(group)) == ["0", "1", "2"]
