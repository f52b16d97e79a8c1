"""Draining into Apache Kafka, which competes with the senders for the machine's cores."""

from functools import partial

from ..comparison import Results, compare
from ..drainers.bare import BareProducer
from ..drainers.ces import Ces
from ..drainers.debezium import Debezium
from ..drainers.wal2json import Wal2json
from ..report import Ratio
from ..rig import Rig
from ..shapes import HEADLINE, Shape
from ..warm_up import warm_up


def _add_costs(rig: Rig, shape: Shape, results: Results) -> None:
    if shape.name in HEADLINE:
        rates = {name: result.rate for name, result in results.items()}
        rig.report.plot(f"{shape.name} into Apache Kafka, thousand changes a second", rates)
    if Ces.name not in results or Debezium.name not in results:
        return

    ces, debezium = results[Ces.name], results[Debezium.name]
    for name, ours, theirs, unit, note in [
        ("CPU", ces.cpu, debezium.cpu, "µs/change", "all processes but the broker"),
        ("peak memory", ces.memory, debezium.memory, "MB", "private, with its walsender's"),
    ]:
        rig.report.figure(f"{name}, ces", ours, unit)
        ratio = Ratio(ours / theirs, at_most=0.1)
        rig.report.figure(f"{name}, Debezium", theirs, unit, ratio, note)


def run(rig: Rig) -> None:
    warm_up(rig)
    ces = Ces(rig.kafka)
    drainers = [
        ces,
        BareProducer(rig.kafka, ces),
        *(Wal2json(rig.kafka, tcp=tcp) for tcp in (False, True)),
    ]
    if rig.wants(Debezium.name):
        drainers.append(Debezium(rig.kafka, rig.connect))
    compare(
        rig,
        "Drain into Apache Kafka",
        drainers,
        targets={Debezium.name: 4},
        shape_targets={name: {Debezium.name: 10} for name in HEADLINE},
        kafka=rig.kafka,
        then=partial(_add_costs, rig),
    )
