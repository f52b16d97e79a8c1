"""DebeziumAvro beside Debezium's own Avro, into Apache Kafka."""

from ..comparison import compare, measure
from ..drainers import Drainer
from ..drainers.avro import CesAvro, DebeziumAvro
from ..rig import Rig
from ..shapes import HEADLINE
from ..warm_up import warm_up


def run(rig: Rig) -> None:
    shapes = [shape for shape in rig.shapes if shape.name in HEADLINE]
    if not shapes:
        return
    warm_up(rig)
    drainers: list[Drainer] = [CesAvro(rig.kafka, rig.registry)]
    if rig.wants(DebeziumAvro.name):
        drainers.append(DebeziumAvro(rig.kafka, rig.connect, rig.registry))

    # The converter and the registry have code of their own to compile.
    measure(rig, shapes[0], drainers, rig.scale, 1, rig.kafka)
    compare(rig, "Avro into Apache Kafka", drainers, kafka=rig.kafka, shapes=shapes)
