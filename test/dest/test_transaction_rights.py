"""ces.check_destination() and the status name what exactly-once delivery lacks at a broker."""

import pytest
from confluent_kafka.admin._acl import AclBinding, AclBindingFilter

from harness import Kafka, wait_until
from harness.secured_kafka import USER
from harness.transactions import exactly_once_stream

pytest_plugins = ["harness.secured_fixtures"]
pytestmark = pytest.mark.long


def transactions_step(stream):
    query = "SELECT * FROM ces.check_destination(%s, '30 s') WHERE step = 'transactions'"
    (step,) = stream.db.dicts(query, stream.group)
    return step


@pytest.mark.parametrize(
    ("kind", "name", "operation", "advice"),
    [
        ("TRANSACTIONAL_ID", "ces-", "WRITE", "Write on the transactional ids"),
        ("GROUP", "ces-", "READ", "Read on the consumer groups"),
        ("TOPIC", "__ces_positions", "READ", "Read on"),
    ],
)
def test_a_missing_right_is_named(site, kind, name, operation, advice):
    login = {"identity": USER, "secret": site.kafka.password}
    feed = site.feed("SASL", login, delivery="exactly_once")
    feed.insert()
    feed.wait_for_delivery()
    errors = feed.errors()
    assert transactions_step(feed)["result"] == "ok"
    feed.insert()
    feed.wait_for_delivery()
    assert [e for e in feed.errors()[len(errors) :] if "fence" in e["error_message"]] == []

    rule = (kind, name, "PREFIXED", "User:*", "*", operation, "DENY")
    binding, bindings = AclBinding(*rule), AclBindingFilter(*rule)
    site.kafka.admin.create_acls([binding])[binding].result()
    try:
        wait_until(lambda: transactions_step(feed)["result"] == "failed")
        step = transactions_step(feed)
        assert (step["error_number"], advice in step["advice"]) == (23690, True), step
        feed.insert()
        wait_until(lambda: advice in (feed.status()["last_error"] or ""), what=advice)
    finally:
        site.kafka.admin.delete_acls([bindings])[bindings].result()
    feed.wait_for_delivery()
    wait_until(lambda: not site.kafka.has_open_transaction(feed.topic))
    assert len(feed.records()) == feed.rows


def test_a_timeout_that_the_broker_does_not_allow_is_named(db, kafka):
    stream = exactly_once_stream(db, kafka, client_options="transaction.timeout.ms=1000000")
    assert "transaction.max.timeout.ms" in transactions_step(stream)["advice"]
    wait_until(lambda: "transaction.max.timeout.ms" in (stream.status()["last_error"] or ""))


def test_a_lone_broker_with_kafkas_defaults_is_named(db):
    with Kafka({"transaction.state.log.replication.factor": 3}) as kafka:
        stream = exactly_once_stream(db, kafka)
        query = "SELECT advice FROM ces.check_destination(%s, '10 s') WHERE step = 'transactions'"
        assert "transaction.state.log.replication.factor" in db.value(query, stream.group)
