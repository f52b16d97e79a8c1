"""Lets the JVMs of Kafka and Debezium compile their hot paths before anything is timed."""

from functools import cache

from .comparison import measure
from .drainers import Drainer
from .drainers.ces import Ces
from .drainers.debezium import Debezium
from .rig import Rig
from .shapes import bulk, oltp

SCALE = 0.3


@cache
def warm_up(rig: Rig) -> None:
    drainers: list[Drainer] = [Ces(rig.kafka)]
    if rig.wants(Debezium.name):
        drainers.append(Debezium(rig.kafka, rig.connect))
    for shape in (oltp.SHAPE, bulk.SHAPE):
        measure(rig, shape, drainers, SCALE * min(rig.scale, 1), runs=1, kafka=rig.kafka)
