"""100 groups against one, into Apache Kafka.

A broker works for each request, and librdkafka makes one for each partition. So the groups are also
run with one topic for all, which leaves only what they cost by themselves.
"""

from harness import Database, Stream

from ..comparison import measure_in_turns
from ..drainers import PARTITIONS
from ..drainers.ces import Ces
from ..report import Ratio
from ..rig import Rig
from ..shapes import bulk, groups
from ..warm_up import warm_up

ONE = "one group, Bulk"
MANY = "100 groups, a topic each"


class _SharingTopic(Ces):
    def prepare(self, db: Database, tables: list[str]) -> None:
        db.execute("CREATE EXTENSION ces")
        self._topic = self._broker.new_topic(PARTITIONS)
        self._streams = [
            Stream.create(db, self._broker, table, topic=self._topic, group=table)
            for table in tables
        ]

    def topics(self) -> list[str]:
        return [self._topic]


def run(rig: Rig) -> None:
    if groups.SHAPE not in rig.shapes or not rig.wants(Ces.name):
        return
    warm_up(rig)
    cases = {
        ONE: (bulk.SHAPE, Ces(rig.kafka)),
        MANY: (groups.SHAPE, Ces(rig.kafka)),
        "100 groups, one topic for all": (groups.SHAPE, _SharingTopic(rig.kafka)),
    }
    results = measure_in_turns(rig, cases, rig.kafka)

    rig.report.table("100 groups against one, into Apache Kafka")
    for name, result in results.items():
        ratio = Ratio(result.rate / results[ONE].rate, at_least=0.7 if name == MANY else None)
        note = f"{result.memory:.0f} MB; {result.spread()}"
        rig.report.figure(name, result.rate, "k changes/s", None if name == ONE else ratio, note)
