"""Large events are split to fit, and large values are cut only on request."""

from hashlib import md5
from random import Random

import pytest

from harness.codecs import ENCODINGS, codec, events_of

LIMIT_KB = 128

each_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


@pytest.fixture
def tight_topic(kafka):
    """The broker itself refuses a record over the limit, with its headers and framing."""
    topic = kafka.unused_topic_name()
    kafka.create_topic(topic, 4, {"max.message.bytes": str(LIMIT_KB * 1024)})
    return topic


@each_encoding
def test_segments_fit_and_join(db, stream, tight_topic, encoding):
    rng = Random(1)
    alphabets = ["\\", '"', "\x01", "🐘", 'a\\"\né€🐘']
    values = ["".join(rng.choices(alphabet, k=150_000)) for alphabet in alphabets]
    values += ["x" * n for n in range(120_000, 123_000, 200)]
    db.execute("CREATE TABLE t (k text, v text)")
    group = stream(
        "t",
        topic=tight_topic,
        encoding=encoding,
        max_message_size_kb=LIMIT_KB,
        partition_key_scheme="Column",
        partition_key_column_name="k",
    )
    for value in values:
        db.execute("INSERT INTO t VALUES (repeat('k', 4096), %s)", value)
        group.wait_for_delivery()

    events = events_of(group)
    assert [event.current["v"] for event in events] == values
    assert all(len(event.records) > 1 for event in events[: len(alphabets)])
    assert {len(event.records) for event in events[len(alphabets) :]} == {1, 2}
    ids = [codec(encoding).envelope(r.value)[0]["id"] for e in events for r in e.records]
    assert len({*ids}) == len(ids)


@each_encoding
def test_segments_without_a_key_share_a_partition(db, stream, encoding):
    db.execute("CREATE TABLE t (v text)")
    group = stream(
        "t", partitions=8, encoding=encoding, partition_key_scheme="None", first_segment_index=0
    )
    db.execute("INSERT INTO t SELECT repeat('x', 600000) FROM generate_series(1, 5)")

    events = events_of(group, first_segment=0)
    assert len(events) == 5
    for event in events:
        assert event.envelope["segmentindex"] == 2
        assert {(record.partition, record.key.decode()) for record in event.records} == {
            (event.partition, event.envelope["logicalid"])
        }


@each_encoding
def test_cutting_columns(db, stream, encoding):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, fits text, euros text, bytes bytea)")
    group = stream("t", encoding=encoding, max_column_size_kb=1)
    db.execute("INSERT INTO t VALUES (1, %s, %s, %s)", '"' * 1024, "€" * 1000, b"\xff" * 2000)
    db.execute("DELETE FROM t")

    insert, delete = events_of(group)
    assert insert.current == delete.old
    assert insert.current == {
        "id": "1",
        "fits": '"' * 1024,
        "euros": "€" * 341,
        "__$cut:euros": "3000",
        "bytes": "\\x" + "ff" * 1024,
        "__$cut:bytes": "2000",
    }


@each_encoding
def test_a_key_is_never_cut(db, stream, encoding):
    db.execute("CREATE TABLE t (k text PRIMARY KEY)")
    group = stream("t", encoding=encoding, max_column_size_kb=1)
    db.execute("INSERT INTO t VALUES (repeat('k', 2000))")
    (event,) = events_of(group)
    assert event.key == event.current == {"k": "k" * 2000}


@pytest.mark.long
@each_encoding
def test_a_200_mb_value(db, stream, encoding):
    db.execute("CREATE TABLE t (v text)")
    group = stream("t", encoding=encoding, max_message_size_kb=1024)
    db.execute("INSERT INTO t VALUES (repeat(repeat('0123456789', 9) || 'é€🐘\"', 2100000))")
    group.wait_for_delivery(120)

    (event,) = events_of(group)
    value = event.current["v"].encode()
    assert len(value) > 200 * 2**20
    assert md5(value).hexdigest() == db.value("SELECT md5(v) FROM t")
