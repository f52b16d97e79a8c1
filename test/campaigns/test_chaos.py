"""A short campaign; "make chaos" runs a long one, sized by CHAOS_FAULTS and CHAOS_SEED."""

import os
from collections import Counter
from random import Random

import pytest

from chaos import check, faults, webhook
from chaos.load import COLUMNS, SCHEMA, STILL_TABLES, Load
from harness import Cluster, Stream
from harness.kafka import KafkaTrio
from harness.transactions import exactly_once_stream

FAULTS = int(os.environ.get("CHAOS_FAULTS", "20"))
SEED = int(os.environ.get("CHAOS_SEED", "0"))
GROUP_TABLES = dict(zip(faults.GROUPS, [[*COLUMNS, "bulk"], ["item"]], strict=True))


@pytest.fixture
def brokers(request):
    """The short campaign makes do with the shared broker."""
    if "CHAOS_FAULTS" not in os.environ:
        yield request.getfixturevalue("kafka")
        return
    with KafkaTrio() as trio:
        yield trio


@pytest.fixture
def system(brokers, receiver):
    cluster = Cluster({"wal_keep_size": "64MB"})
    cluster.start()
    db = cluster.create_database()
    system = faults.System(db, brokers, Load(db, SEED), Random(SEED), receiver)
    yield system
    print(system.db.cluster.log()[-5000:])
    system.close()


@pytest.mark.timeout(180 + 5 * FAULTS)
def test_nothing_is_lost_invented_or_out_of_order(system):
    db, kafka = system.db, system.kafka
    db.execute(SCHEMA)
    topics = {
        group: Stream.create(db, kafka, *tables, group=group, partitions=3).topic
        for group, tables in GROUP_TABLES.items()
    }
    webhook.create_group(system)
    once_tables = [*COLUMNS, "bulk"]
    once = exactly_once_stream(
        db, kafka, *once_tables, *STILL_TABLES, group=faults.ONCE, partitions=3
    )
    db.call("sys.sp_cdc_enable_db")
    for table in COLUMNS:
        db.call("sys.sp_cdc_enable_table", "public", table, None)

    plan = faults.plan(system.rng, FAULTS)
    with system.load:
        for fault in plan:
            system.work()
            fault(system)
        system.work()

    db = system.db
    assert db.call("ces.wait_for_delivery", "120 s"), db.dicts("TABLE ces.status")
    db.call("sys.sp_cdc_scan")
    assert db.rows("TABLE ces.gap") == []
    events = sum(check.check_topic(db, kafka, topics[g], t) for g, t in GROUP_TABLES.items())
    changes = sum(check.check_change_table(db, table) for table in COLUMNS)
    assert min(events, changes) > FAULTS
    print(f"{webhook.check_receiver(system)} events reached the webhook")
    exact = check.check_exactly_once(db, kafka, once.topic, once_tables, system.snapshots)
    assert exact > FAULTS
    print(f"exactly once: {exact} events, snapshots {dict(system.snapshots)},", end=" ")
    print(f"{system.requests_caught} requests held or late")

    kinds = Counter(fault.__name__ for fault in plan)
    print(f"seed {SEED}: {events} events and {changes} change rows survived {dict(kinds)}")
