"""A real pg_upgrade to the newest PostgreSQL, by the steps of docs/upgrading.md."""

import re

import pytest

from chaos.feeds import Feeds
from chaos.load import LIGHT_PAUSE, Load
from harness import Database, Stream
from harness.capture import Capture
from harness.installation import CHECKOUT
from harness.major_upgrade import forget_attribute_versions, newest_stage, pg_upgrade
from harness.secured import Site
from harness.secured_kafka import USER
from harness.transactions import read_exactly_once

pytest_plugins = ["harness.secured_fixtures"]
pytestmark = [pytest.mark.long, pytest.mark.timeout(1200)]

MANUAL = (CHECKOUT / "docs/upgrading.md").read_text()
PREPARE, FINISH = re.findall(r"```sql\n(SELECT ces\.\w+_upgrade\(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture(scope="module")
def stage():
    return newest_stage()


@pytest.fixture
def old(new_cluster):
    """From 18 on, checksums are the default, and both clusters must agree."""
    return new_cluster(initdb_options=["--data-checksums"])


@pytest.fixture
def new(new_cluster, stage):
    return new_cluster(initdb_options=["--data-checksums"], stage=stage)


def upgrade(db, new):
    forget_attribute_versions(db, new)
    db.cluster.stop()
    new.stop()
    pg_upgrade(db.cluster, new, "--link")
    new.start()
    assert new.admin.connection.info.server_version >= 180000
    return Database(new, db.name)


def work(db, seed):
    with Load(db, seed, LIGHT_PAUSE) as load:
        load.wait_for_commits(60)


def test_nothing_is_missed_or_repeated(old, new, secured_kafka, token_service):
    db = old.create_database()
    feeds = Feeds(db, secured_kafka)
    site = Site(db, secured_kafka, token_service)
    secret = site.feed("SASL", {"identity": USER, "secret": secured_kafka.password})
    work(db, 1)
    secret.insert()
    item = Capture(db, "public_item")
    position = item.scan()
    changes = item.changes()
    ids = db.column("SELECT transactional_id FROM ces.group_config ORDER BY name")

    # The last of these is still on its way.
    secret.insert()
    db.execute(PREPARE)
    feeds.db = secret.db = item.db = db = upgrade(db, new)
    db.execute("ANALYZE")
    db.execute(FINISH)

    work(db, 2)
    secret.insert()
    feeds.check()
    secret.check_complete()
    assert db.column("SELECT transactional_id FROM ces.group_config ORDER BY name") == ids
    assert db.rows("SELECT * FROM ces.check_setup() WHERE status = 'error'") == []

    # A consumer goes on from where it was.
    assert item.changes(after=position)
    assert changes + item.changes(after=position) == item.changes()
    positions = [event.position for event in secret.events()]
    assert positions == sorted(positions)
    assert positions[19][0][:4] < positions[20][0][:4]


def test_each_table_that_was_written_has_a_gap(old, new, kafka):
    db = old.create_database()
    tables = ["before_shutdown", "without_ces", "before_finish", "untouched"]
    for table in tables:
        db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1)")
    stream = Stream.create(db, kafka, group="g", delivery="exactly_once")
    for table in tables:
        Capture.create(db, table)
        stream.add(table, snapshot=1)

    db.execute(PREPARE)
    db.execute("INSERT INTO before_shutdown VALUES (2)")
    db = stream.db = upgrade(db, new)
    new.configure({"shared_preload_libraries": ""})
    new.restart()
    db.execute("DELETE FROM without_ces")
    new.configure({"shared_preload_libraries": "ces"})
    new.restart()
    db.execute("UPDATE before_finish SET id = 2")
    db.execute(FINISH)

    assert set(db.rows("SELECT feature, object_name FROM ces.gap")) == {
        (feature, f"public.{table}") for feature in ("stream", "cdc") for table in tables[:3]
    }
    db.execute("INSERT INTO untouched VALUES (3)")
    stream.wait_for_delivery()
    sent = [(event.table, event.key["id"]) for event in read_exactly_once(kafka, stream.topic)]
    assert sorted(sent) == sorted([*((table, "1") for table in tables), ("untouched", "3")])
    assert Capture(db, "public_untouched").values() == [(3,)]
