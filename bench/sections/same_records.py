"""Draining into Apache Kafka, with ces sending the records that its peer does."""

from harness import Kafka

from ..comparison import compare, measure
from ..drainers.ces import Ces
from ..drainers.debezium import Debezium
from ..drainers.relay import Relay
from ..rig import Rig
from ..shapes import HEADLINE, Shape
from ..warm_up import warm_up

# Of the backlog on which the relay's records are compared with ces's.
CHECKED_SCALE = 0.02


def _contents(kafka: Kafka, topic: str) -> list[object]:
    """A record with a key has its place in a partition's order, and the others have none."""
    records = kafka.records(topic)
    keyed = sorted((record for record in records if record.key), key=lambda r: r.partition)
    keyless = sorted(record.value or b"" for record in records if not record.key)
    return [*((record.partition, record.key, record.value) for record in keyed), *keyless]


def _flat(kafka: Kafka) -> Ces:
    return Ces(kafka, encoding="Debezium", format_options="flatten=true")


def _check_relay(rig: Rig, shape: Shape) -> None:
    ces, relay = _flat(rig.kafka), Relay(rig.kafka, tcp=False)
    measure(rig, shape, [ces, relay], CHECKED_SCALE, runs=1)
    (topic,) = ces.topics()
    for ours, theirs in zip(*(_contents(rig.kafka, t) for t in (topic, relay.topic)), strict=True):
        if ours != theirs:
            raise SystemExit(f"the relay sent {theirs!r} where ces sent {ours!r}")


def run(rig: Rig) -> None:
    shapes = [shape for shape in rig.shapes if shape.name in HEADLINE]
    if not shapes or not rig.wants(Ces.name):
        return
    warm_up(rig)

    if rig.wants(Debezium.name):
        compare(
            rig,
            "Debezium's records into Apache Kafka",
            [Ces(rig.kafka, encoding="Debezium"), Debezium(rig.kafka, rig.connect)],
            shape_targets={"Bulk": {Debezium.name: 12}, "OLTP": {Debezium.name: 10}},
            kafka=rig.kafka,
            shapes=shapes,
        )

    if rig.wants(Relay.name):
        for shape in shapes:
            _check_relay(rig, shape)
        compare(
            rig,
            "Flat records into Apache Kafka",
            [_flat(rig.kafka), *(Relay(rig.kafka, tcp=tcp) for tcp in (False, True))],
            targets={Relay.name: 2},
            kafka=rig.kafka,
            shapes=shapes,
        )
