"""A destination that fails shows in both views within seconds, and heals with nothing lost."""

import time

import pytest
from confluent_kafka import KafkaError

from harness import Api, Stream, wait_until
from harness.processes import cpu_seconds

NOTICED_WITHIN = 15


@pytest.fixture(autouse=True)
def _orders(db):
    db.execute("CREATE TABLE orders (id int PRIMARY KEY)")


def insert(db, first, last):
    db.execute("INSERT INTO orders SELECT generate_series(%s, %s)", first, last)


def check_failure_is_visible(stream):
    """Returns the messages of the two views."""
    status = stream.wait_for_state("retrying", NOTICED_WITHIN)
    assert status["last_error"]
    assert status["lag_bytes"] > 0
    errors = wait_until(stream.errors, NOTICED_WITHIN, "a row in sys.dm_change_feed_errors")
    assert all(error["error_number"] and error["error_message"] for error in errors)
    assert stream.db.call("ces.wait_for_delivery", "100 ms") is False
    return status["last_error"], " ".join(error["error_message"] for error in errors)


def check_healed(stream, last):
    assert [int(event.key["id"]) for event in stream.events()] == list(range(1, last + 1))
    stream.wait_for_state("streaming")


def test_broker_goes_down(db, kafka, stream):
    orders = stream("public.orders")
    insert(db, 1, 100)
    orders.wait_for_delivery()

    kafka.kill()
    insert(db, 101, 200)
    check_failure_is_visible(orders)
    insert(db, 201, 300)

    kafka.start()
    check_healed(orders, 300)
    assert orders.errors(), "recovery must not clear the record of what happened"


def test_broker_is_down_from_the_start(db, mock):
    topic = mock.new_topic()
    mock.stop()
    orders = Stream.create(db, mock, "public.orders", topic=topic)
    insert(db, 1, 100)
    check_failure_is_visible(orders)

    mock.start()
    check_healed(orders, 100)


def test_topic_is_missing(db, kafka, stream):
    topic = kafka.unused_topic_name()
    orders = stream("public.orders", topic=topic, group="orders")
    insert(db, 1, 100)
    for message in check_failure_is_visible(orders):
        assert topic in message
    insert(db, 101, 200)

    kafka.create_topic(topic)
    check_healed(orders, 200)


def test_refused_batch_is_sent_again(db, mock):
    orders = Stream.create(db, mock, "public.orders")
    insert(db, 1, 1)
    orders.wait_for_delivery()

    mock.push_errors(Api.PRODUCE, KafkaError.POLICY_VIOLATION)
    insert(db, 2, 2)
    check_healed(orders, 2)
    assert orders.errors()


@pytest.mark.alone
@pytest.mark.timeout(180, func_only=True)  # Its turn may be long in coming.
@pytest.mark.parametrize(
    ("rows", "options"),
    [(6000, {}), (40_000, {"encoding": "Debezium", "format_options": "flatten=true"})],
    ids=["large records", "small records"],
)
def test_waiting_for_a_distant_broker_takes_no_cpu(db, mock, rows, options):
    """librdkafka's thread spins for as long as it has a batch that it may not send yet.

    A batch of small records takes so long to hand over that it would set off with a part of it.
    """
    db.execute("CREATE TABLE far (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "far", **options)
    stream.wait_for_delivery()
    mock.set_round_trip(200)
    worker = stream.worker_pid()

    start, used = time.monotonic(), cpu_seconds(worker)
    db.execute(f"INSERT INTO far SELECT generate_series(1, {rows})")
    stream.wait_for_delivery()
    assert cpu_seconds(worker) - used < (time.monotonic() - start) / 4


def test_topics_that_are_probed_together_each_get_their_own_answer(db, mock):
    """The broker is far enough for the requests of 100 new topics to outlast one timeout."""
    Stream.create(db, mock, "orders").wait_for_delivery()
    topics = [mock.new_topic(1 + number % 3) for number in range(100)]
    mock.set_topic_error(topics[50], KafkaError.TOPIC_AUTHORIZATION_FAILED)
    mock.set_round_trip(200)
    with db.connection.transaction():
        streams = [Stream.create(db, mock, "orders", topic=topic) for topic in topics]

    denied = streams.pop(50)
    wait_until(lambda: denied.status()["last_error"], 30, "the denied topic's error")
    failed = db.dicts("SELECT stream_group_name FROM ces.status WHERE last_error IS NOT NULL")
    assert failed == [{"stream_group_name": denied.group}]

    mock.set_round_trip(0)
    denied.drop()
    insert(db, 1, 30)
    for number in (0, 1, 2):
        partitions = {record.partition for record in streams[number].records()}
        assert partitions == set(range(1 + number))
