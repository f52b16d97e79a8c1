"""Draining into Apache Kafka, which competes with the senders for the machine's cores."""

from ..comparison import compare
from ..drainers.ces import Ces
from ..drainers.wal2json import Wal2json
from ..rig import Rig


def run(rig: Rig) -> None:
    drainers = [Ces(rig.kafka), *(Wal2json(rig.kafka, tcp=tcp) for tcp in (False, True))]
    compare(rig, "Drain into Apache Kafka", drainers, kafka=rig.kafka)
