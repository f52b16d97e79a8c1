"""Lets the JVMs of Kafka and Debezium compile their hot paths before anything is timed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from harness import Kafka
from harness.secured_kafka import SecuredKafka

from .comparison import measure
from .drainers import Drainer
from .drainers.ces import Ces
from .drainers.debezium import Debezium
from .drainers.secured import SecuredCes
from .rig import KAFKA_JAVA_OPTIONS, Rig
from .shapes import bulk, oltp

# A broker's code is compiled after so many requests, however small; until then it takes up to six
# times the CPU. The last round has the batches of the runs to come.
BATCH_SIZES = (16_000, 16_000, 100_000, 1_000_000)


def _warm_broker(rig: Rig, kafka: Kafka, sender: Callable[..., Ces]) -> None:
    """sender takes a group's options."""
    for size in BATCH_SIZES:
        ces = sender(kafka, client_options=f"batch.size={size}")
        measure(rig, bulk.SHAPE, [ces], min(rig.scale, 1), runs=1, kafka=kafka)


@cache
def warm_up(rig: Rig) -> None:
    _warm_broker(rig, rig.kafka, Ces)
    drainers: list[Drainer] = [Ces(rig.kafka)]
    if rig.wants(Debezium.name):
        drainers.append(Debezium(rig.kafka, rig.connect))
    for shape in (oltp.SHAPE, bulk.SHAPE):
        measure(rig, shape, drainers, min(rig.scale, 1), runs=1, kafka=rig.kafka)


@contextmanager
def secured_kafka(rig: Rig) -> Iterator[SecuredKafka]:
    with SecuredKafka(java_options=KAFKA_JAVA_OPTIONS) as kafka:
        _warm_broker(rig, kafka, SecuredCes)
        yield kafka
