"""A large database from one call. Run with -s to see the times."""

import time
from contextlib import contextmanager

import pytest

from harness import Kafka
from harness.processes import cpu_seconds

TABLES = 2000


@pytest.fixture
def kafka():
    """Deleting so many topics from the shared one would take minutes."""
    with Kafka() as own:
        yield own


@contextmanager
def timed(db, what):
    backend = db.value("SELECT pg_backend_pid()")
    wall, cpu = time.monotonic(), cpu_seconds(backend)
    yield
    wall, cpu = time.monotonic() - wall, cpu_seconds(backend) - cpu
    print(f"{what}: {wall:.2f} s, and {cpu:.2f} s of the session's CPU")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_2000_tables_flow_from_one_call(db, kafka, apply):
    for n in range(TABLES):
        db.execute(f"CREATE TABLE t{n} (id int PRIMARY KEY, a text); INSERT INTO t{n} VALUES (1)")

    def document(tables):
        group = {
            "stream_group_name": "all",
            "destination_type": "Kafka",
            "destination_location": kafka.address + "/all.{table}",
            "topic_options": "partitions=1",
        }
        return {"stream_groups": [group | {"tables": tables}]}

    by_pattern = document([{"object_name": "public.*", "snapshot": True}])
    by_name = document([{"object_name": f"public.t{n}", "snapshot": True} for n in range(TABLES)])
    with timed(db, "dry run, by name"):
        assert len(apply(by_name, dry_run=1)) == TABLES + 2
    with timed(db, "dry run, by pattern"):
        assert len(apply(by_pattern, dry_run=1)) == TABLES + 3
    with timed(db, "apply and delivery"):
        with timed(db, "apply"):
            assert len(apply(by_pattern)) == TABLES + 3
        assert db.call("ces.wait_for_delivery", "10 min")
    worker = db.value("SELECT worker_pid FROM ces.status")
    print(f"the worker's CPU: {cpu_seconds(worker):.2f} s")
    with timed(db, "second run"):
        assert apply(by_pattern) == []

    assert {f"all.t{n}" for n in range(TABLES)} <= set(kafka.topics())
    assert (
        db.value("SELECT sum(rows_done) FROM ces.snapshot_progress WHERE state = 'done'") == TABLES
    )
    assert [kafka.count(f"all.t{n}") for n in (0, TABLES - 1)] == [1, 1]
