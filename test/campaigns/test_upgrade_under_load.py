"""A database of ces 1.0 is upgraded while it is written, in both orders of the steps.

test/packaging compares the definitions. Here nothing is paused, and the secret must log in.
"""

from contextlib import closing

import pytest

from chaos import check
from chaos.load import COLUMNS, LIGHT_PAUSE, SCHEMA, Load
from harness import Stream, wait_until
from harness.capture import Capture
from harness.installation import Installation
from harness.paths import built
from harness.releases import released
from harness.secured import Site
from harness.secured_kafka import USER

pytest_plugins = ["harness.secured_fixtures"]
pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def restart(db):
    db.cluster.restart()


def update(db):
    db.execute("ALTER EXTENSION ces UPDATE")


@pytest.fixture
def installation():
    with Installation() as installation:
        installation.install(released("1.0"))
        yield installation


def start_snapshot(db, kafka, holder):
    """The holder's lock on the second partition keeps it half done."""
    db.execute("""
        CREATE TABLE halves (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE first PARTITION OF halves FOR VALUES FROM (0) TO (500);
        CREATE TABLE second PARTITION OF halves DEFAULT;
        INSERT INTO halves SELECT generate_series(0, 999)""")
    copy = Stream.create(db, kafka, "halves", group="copy")
    holder.execute("LOCK TABLE second")
    db.call("ces.snapshot", "copy")
    wait_until(lambda: db.value("SELECT rows_done = 500 FROM ces.snapshot_progress"))
    return copy


@pytest.mark.parametrize("steps", [(restart, update), (update, restart)], ids=["restart", "update"])
def test_it_comes_through_whole(installation, new_cluster, secured_kafka, token_service, steps):
    kafka = secured_kafka
    db = new_cluster().create_database()
    assert db.value("SELECT extversion FROM pg_extension WHERE extname = 'ces'") == "1.0"
    db.execute(SCHEMA)
    stream = Stream.create(db, kafka, *COLUMNS, partitions=3)
    secret = Site(db, kafka, token_service).feed(
        "SASL", {"identity": USER, "secret": kafka.password}
    )
    for table in COLUMNS:
        Capture.create(db, table)

    holder = db.connect(autocommit=False)
    copy = start_snapshot(db, kafka, holder)
    with closing(holder), Load(db, seed=1, pause=LIGHT_PAUSE) as load:
        load.wait_for_commits(30)
        kafka.freeze()
        try:
            installation.install(built(""))
            for step in steps:
                secret.insert()
                load.wait_for_commits(30)
                assert db.value("SELECT finished_at IS NULL FROM ces.snapshot_cursor")
                step(db)
        finally:
            kafka.thaw()
        load.wait_for_commits(30)

    stream.wait_for_delivery()
    db.call("sys.sp_cdc_scan")
    assert db.rows("TABLE ces.gap") == []
    secret.check_complete()
    assert [int(event.key["id"]) for event in copy.events()] == list(range(1000))
    events = check.check_topic(db, kafka, stream.topic, COLUMNS)
    assert sum(check.check_change_table(db, table) for table in COLUMNS) >= events > 0
