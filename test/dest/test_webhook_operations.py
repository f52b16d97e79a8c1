"""A webhook's group beside what a DBA does: moving it, exporting it and restoring it."""

import psycopg
import pytest

from harness import Stream
from harness.receiver import Receiver, Reply, Webhook

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True)
def _table(db):
    db.execute("CREATE TABLE t (id serial PRIMARY KEY)")


def test_the_backlog_follows_a_group_from_kafka_and_back(db, mock, receiver):
    group = Stream.create(db, mock, "t", topic_options="partitions=1")
    location = f"{mock.address}/{group.topic}"
    db.call("ces.pause_stream_group", group.group)
    db.execute("INSERT INTO t DEFAULT VALUES")
    with pytest.raises(psycopg.Error, match="has no topics"):
        db.call("ces.alter_stream_group", group.group, "Webhook", receiver.url)
    db.call("ces.alter_stream_group", group.group, "Webhook", receiver.url, topic_options="")
    db.call("ces.resume_stream_group", group.group)
    group.wait_for_delivery()
    assert [event.key["id"] for event in receiver.events()] == ["1"]

    receiver.answer = lambda request: Reply(503, {"Retry-After": "600"})
    db.execute("INSERT INTO t DEFAULT VALUES")
    group.wait_for_state("retrying")
    db.call("ces.alter_stream_group", group.group, "Kafka", location)
    assert [event.key["id"] for event in group.events()] == ["2"]


def test_resuming_ends_a_long_retry_after(db, receiver):
    receiver.answer = lambda request: Reply(429, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})
    group = Webhook(db, receiver.url, "t")
    db.execute("INSERT INTO t DEFAULT VALUES")
    group.wait_for_state("retrying")
    receiver.heal()
    assert not db.call("ces.wait_for_delivery", "1 s")
    assert len(receiver.requests) == 1
    db.call("ces.resume_stream_group", "hook")
    group.wait_for_delivery()


def test_an_exported_document_changes_nothing(db, receiver):
    group = Webhook(db, receiver.url, "t", client_options="max.in.flight=2, batch.size=5000")
    assert db.rows("SELECT * FROM ces.apply(ces.export())") == []
    db.execute("INSERT INTO t DEFAULT VALUES")
    group.wait_for_delivery()
    assert [row for row in db.rows("SELECT * FROM ces.check_setup()") if "hook" in str(row)] == []


def test_a_restored_copy_posts_nothing_until_it_is_told_where(db, new_db, receiver, tmp_path):
    db.call("ces.create_credential", "c", "Query String", "code=hunter2", tls=0)
    Webhook(db, receiver.url, "t", destination_credential="c")
    dump = tmp_path / "dump.sql"
    db.run("pg_dump", "-f", dump)
    assert "hunter2" not in dump.read_text()

    copy = new_db(extension=False)
    copy.run("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", dump)
    copy.execute("INSERT INTO t DEFAULT VALUES")
    with Receiver() as other:
        copy.call("ces.alter_credential", "c", secret="code=new")
        copy.call("ces.restart_stream", "hook", other.url)
        copy.execute("INSERT INTO t DEFAULT VALUES")
        assert copy.call("ces.wait_for_delivery", "30 s")
        assert [request.path for request in other.requests] == ["/events?code=new"]
    assert receiver.requests == []
