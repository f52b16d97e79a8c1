"""An exactly-once group reads its position from a coordinator that has moved, or is away."""

from pathlib import Path

import pytest
from confluent_kafka import KafkaError

from harness import Api, Stream, wait_until

pytest_plugins = ["harness.secured_fixtures"]


def start(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t", delivery="exactly_once")
    db.execute("INSERT INTO t VALUES (1)")
    return stream


@pytest.mark.parametrize(
    "error",
    [
        KafkaError.NOT_COORDINATOR,
        pytest.param(KafkaError.COORDINATOR_NOT_AVAILABLE, marks=pytest.mark.long),
    ],
)
def test_the_coordinator_has_moved(db, mock, error):
    mock.create_topic("__ces_positions")
    mock.push_errors(Api.OFFSET_FETCH, error)
    stream = start(db, mock)
    assert len(stream.events()) == 1
    assert stream.status()["errors"] == 1


@pytest.mark.long
def test_reads_that_were_given_up_leave_no_thread(db, mock):
    mock.create_topic("__ces_positions")
    topic = mock.new_topic()
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    mock.stop()
    stream = Stream.create(db, mock, "t", topic=topic, delivery="exactly_once")
    db.execute("INSERT INTO t VALUES (1)")
    wait_until(lambda: stream.status()["errors"] >= 3, 60, "several attempts")
    mock.start()
    assert len(stream.events()) == 1

    threads = Path(f"/proc/{stream.worker_pid()}/task")
    stream.drop()
    wait_until(lambda: len(list(threads.iterdir())) == 1, what="librdkafka's threads to end")


@pytest.mark.long
def test_the_position_is_read_with_the_groups_certificate(site):
    pair = site.kafka.authority.issue("client", "DNS:client.invalid")
    login = {"identity": "Client Certificate", "certificate": pair.certificate, "secret": pair.key}
    feed = site.feed("MUTUAL", login, delivery="exactly_once")
    feed.insert()
    feed.check_complete()
