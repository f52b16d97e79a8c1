"""What Event Hubs does differently from Kafka, against a Kafka that stands in for it."""

from harness.secured_kafka import FABRIC_HUB

pytest_plugins = ["harness.secured_fixtures"]


def test_the_key_of_a_hubs_own_policy(site):
    """This listener takes the key only with the hub's EntityPath."""
    if FABRIC_HUB not in site.kafka.topics():
        site.kafka.create_topic(FABRIC_HUB)
    feed = site.feed("FABRIC", site.policy_key(), FABRIC_HUB.upper())
    try:
        assert feed.check()["login"]["result"] == "ok"
        feed.insert()
        feed.wait_for_delivery()
        assert feed.status()["events_delivered"] == feed.rows
        assert feed.errors() == []
    finally:
        site.kafka.delete_topic(FABRIC_HUB)


def test_hubs_are_named_in_lower_case(site):
    prefix = site.kafka.unused_topic_name()
    site.kafka.create_topic(f"{prefix}.orders")
    feed = site.feed("HUB", site.policy_key(), prefix.upper() + ".{table}")
    site.db.execute('CREATE TABLE "Orders" (id int PRIMARY KEY)')
    feed.remove(feed.group)
    feed.add('"Orders"')
    assert feed.check()["topic"]["result"] == "ok"
    site.db.execute('INSERT INTO "Orders" VALUES (1)')
    feed.wait_for_delivery()
    assert site.kafka.count(f"{prefix}.orders") == 1
