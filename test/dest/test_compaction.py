"""The checks say beforehand what a compacted topic would lose."""

import pytest

from harness import wait_until

CHECK = "SELECT result, detail FROM ces.check_destination(%s) WHERE step = 'compaction'"
SETUP = "SELECT status, detail FROM ces.check_setup() WHERE check_name = 'compaction'"


@pytest.fixture(autouse=True)
def _tables(db):
    db.execute("CREATE TABLE keyed (id int PRIMARY KEY); CREATE TABLE keyless (id int)")


def compacted(kafka, topic=None):
    topic = topic or kafka.unused_topic_name()
    kafka.create_topic(topic, config={"cleanup.policy": "compact,delete"})
    return topic


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        ("keyed", {}, "last segment"),
        ("keyless", {"encoding": "Debezium"}, "public.keyless has no key"),
        ("keyed", {"encoding": "Debezium", "partition_key_scheme": "None"}, "scheme None"),
        ("keyed", {"partition_key_scheme": "Table"}, "scheme Table"),
    ],
)
def test_both_checks_warn(db, kafka, stream, table, options, words):
    group = stream(table, topic=compacted(kafka), **options)
    for rows in db.rows(CHECK, group.group), wait_until(lambda: db.rows(SETUP)):
        ((status, detail),) = rows
        assert status == "warning"
        assert group.topic in detail
        assert words in detail


def test_only_the_topics_that_would_lose_something(db, kafka, stream):
    prefix = kafka.unused_topic_name()
    compacted(kafka, f"{prefix}.keyed")
    kafka.create_topic(f"{prefix}.keyless")
    safe = stream("keyed", "keyless", topic=prefix + ".{table}", group="safe", encoding="Debezium")
    plain = stream("keyless")
    db.execute("INSERT INTO keyed VALUES (1); INSERT INTO keyless VALUES (1)")
    safe.wait_for_delivery()
    assert db.rows(CHECK, safe.group) == db.rows(CHECK, plain.group) == db.rows(SETUP) == []


def test_a_topic_that_has_yet_to_be_created(db, kafka, stream):
    topic = kafka.unused_topic_name() + ".{table}"
    options = {"encoding": "Debezium", "topic_options": "cleanup.policy=compact"}
    group = stream("keyed", "keyless", topic=topic, **options)
    for ((status, detail),) in db.rows(CHECK, group.group), db.rows(SETUP):
        assert status == "warning"
        assert "public.keyless has no key" in detail


def test_key_columns_are_a_key(db, kafka, stream):
    group = stream(topic=compacted(kafka), encoding="Debezium")
    group.add("keyless", key_columns="id")
    assert db.rows(CHECK, group.group) == []


def test_a_record_without_a_key_is_explained(db, kafka, stream):
    group = stream("keyless", topic=compacted(kafka), encoding="Debezium")
    db.execute("INSERT INTO keyless VALUES (1)")
    assert "cleanup.policy" in group.wait_for_state("stopped")["last_error"]


def test_debeziums_keys_stand_for_rows_under_another_scheme_but_not_under_a_mask(db, kafka, stream):
    db.execute("CREATE TABLE masked (id int UNIQUE)")
    options = {"encoding": "Debezium", "partition_key_scheme": "Table"}
    group = stream("keyed", topic=compacted(kafka), **options)
    assert db.rows(CHECK, group.group) == []
    group.add("masked", column_masks="id=redact:1")
    assert "public.masked has no key" in db.rows(CHECK, group.group)[0][1]
