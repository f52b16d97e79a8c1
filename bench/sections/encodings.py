"""The other encodings, and a row filter, beside plain JSON."""

from harness import Broker, Kafka

from ..comparison import measure_in_turns
from ..drainers.avro import CesAvro
from ..drainers.ces import Ces
from ..drainers.filtered import Filtered
from ..report import Ratio
from ..rig import Rig
from ..shapes import HEADLINE, Shape, bulk
from ..warm_up import warm_up

TARGETS = {"Binary": 1, "Protobuf": 1}


def run(rig: Rig) -> None:
    for shape in rig.shapes:
        if shape.name in HEADLINE and rig.wants(Ces.name):
            _compare(rig, shape, rig.mock, "the mock broker")
            warm_up(rig)
            _compare(rig, shape, rig.kafka, "Apache Kafka")


def _compare(rig: Rig, shape: Shape, broker: Broker, broker_name: str) -> None:
    kafka = broker if isinstance(broker, Kafka) else None
    drainers = {name: Ces(broker, encoding=name) for name in ("JSON", *TARGETS, "Debezium")}
    drainers["DebeziumAvro"] = CesAvro(broker, rig.registry)
    if shape is bulk.SHAPE:
        drainers["JSON with a row filter"] = Filtered(broker)
    results = measure_in_turns(rig, {name: (shape, ces) for name, ces in drainers.items()}, kafka)

    rig.report.table(f"Encodings, into {broker_name}, against JSON: {shape.name}")
    for name, result in results.items():
        ratio = Ratio(result.rate / results["JSON"].rate, at_least=TARGETS.get(name))
        note = f"{result.cpu:.2f} µs of CPU a change; {result.spread()}"
        rig.report.figure(name, result.rate, "k changes/s", None if name == "JSON" else ratio, note)

    avro = results["DebeziumAvro"].rate
    ratio = Ratio(avro / results["Debezium"].rate, at_least=1)
    rig.report.figure("DebeziumAvro against Debezium", avro, "k changes/s", ratio)
