"""Three brokers through a rolling restart, a crash and elections, under load."""

import pytest
from confluent_kafka import ElectionType

from chaos.feeds import Feeds
from chaos.load import LIGHT_PAUSE, Load
from harness import wait_until
from harness.broker import TIMEOUT
from harness.kafka import Kafka, KafkaTrio

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def partitions(broker):
    """Those of Kafka's own topics too, whose leaders coordinate the transactions."""
    topics = broker.admin.list_topics(timeout=TIMEOUT).topics.values()
    return [partition for topic in topics for partition in topic.partitions.values()]


def leaders(broker):
    return {partition.leader for partition in partitions(broker)}


def give_leadership_back(trio):
    wait_until(lambda: all(len(p.isrs) == 3 for p in partitions(trio)), 90, "all replicas")
    trio.admin.elect_leaders(ElectionType.PREFERRED, None).result(TIMEOUT)
    wait_until(lambda: leaders(trio) == {1, 2, 3}, what="each broker to lead")


def test_a_rolling_restart_and_a_killed_broker(db):
    with KafkaTrio() as trio:
        feeds = Feeds(db, trio)
        controller, second, third = trio.nodes
        outages = [(second, Kafka.stop), (third, Kafka.stop), (controller, Kafka.stop)]
        with Load(db, seed=1, pause=LIGHT_PAUSE) as load:
            for broker, end in [*outages, (second, Kafka.kill)]:
                load.wait_for_commits(30)
                feeds.catch_up()
                end(broker)
                load.wait_for_commits(30)

                # Without the only controller, a new producer may have to wait for its id.
                if broker is not controller:
                    feeds.catch_up()
                    assert broker.properties["node.id"] not in leaders(trio)
                broker.start()
                give_leadership_back(trio)
            load.wait_for_commits(30)
        feeds.check()
