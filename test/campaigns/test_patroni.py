"""Switchovers and a killed primary under the real Patroni, set up as docs/failover.md says."""

import re

import psycopg
import pytest

from chaos.feeds import Feeds
from chaos.load import LIGHT_PAUSE, Load
from harness import Database, wait_until
from harness.installation import CHECKOUT
from harness.patroni import LeadersDatabase, Patroni, three_nodes

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]

MANUAL = (CHECKOUT / "docs/failover.md").read_text()
EVERY_VERSION, FROM_17, BEFORE_17 = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
(PROBLEMS,) = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)


def set_up(patroni, kafka):
    patroni.edit_config(EVERY_VERSION)
    has_read = (
        "SELECT pending_restart OR setting = 'logical' FROM pg_settings WHERE name = 'wal_level'"
    )
    wait_until(lambda: all(node.ask(has_read) for node in patroni.nodes), what="the new settings")
    patroni.leader().patronictl("restart", "--force", "ces")
    patroni.wait_for_standbys()

    patroni.leader().create_database("shop")
    feeds = Feeds(LeadersDatabase(patroni, "shop"), kafka)
    if feeds.db.connection.info.server_version >= 170000:
        patroni.edit_config(FROM_17)
    else:
        oid = feeds.db.value("SELECT oid::text FROM pg_database WHERE datname = 'shop'")
        patroni.edit_config(BEFORE_17.replace("16384", oid))
    return feeds


def is_ready(standby):
    """By the manual's check."""
    try:
        with Database(standby, "shop").connect() as session:
            return session.execute(PROBLEMS).fetchall() == []
    except psycopg.OperationalError:
        return False


def wait_for_slots_to_follow(patroni):
    """A slot that stood still on a standby would fill its disk."""
    now = patroni.leader().ask("SELECT pg_current_wal_lsn()")
    past = f"SELECT count(*) = 2 FROM pg_replication_slots WHERE confirmed_flush_lsn > '{now}'"
    standbys = patroni.standbys()
    wait_until(lambda: all(n.ask(past) and is_ready(n) for n in standbys), 300, "the slots")


def kill_primary(patroni):
    primary = patroni.leader()
    patroni.synchronous_standby()
    primary.kill()
    patroni.leader()
    primary.start()


def test_switchovers_and_a_killed_primary(kafka):
    with three_nodes() as patroni:
        feeds = set_up(patroni, kafka)
        switch_over = Patroni.switch_over
        with Load(feeds.db, seed=1, pause=LIGHT_PAUSE) as load:
            for fault in switch_over, kill_primary, switch_over, switch_over:
                wait_for_slots_to_follow(patroni)
                load.wait_for_commits(30)
                fault(patroni)
                patroni.wait_for_standbys()
            wait_for_slots_to_follow(patroni)
        feeds.check()
        assert feeds.db.value("SELECT count(*) FROM ces.epoch WHERE feature = 'stream'") == 5
