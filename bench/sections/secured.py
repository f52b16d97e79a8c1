"""The price of TLS and a login: one Kafka, in plain text and as an event hub."""

from ..comparison import measure
from ..drainers.ces import Ces
from ..drainers.secured import SecuredCes
from ..rig import Rig
from ..shapes import HEADLINE
from ..warm_up import secured_kafka


def run(rig: Rig) -> None:
    shapes = [shape for shape in rig.shapes if shape.name in HEADLINE]
    if not shapes or not rig.wants(Ces.name):
        return
    with secured_kafka(rig) as kafka:
        variants = {
            "plain text": Ces(kafka),
            "TLS and SASL": SecuredCes(kafka),
            "as an event hub": SecuredCes(kafka, "AzureEventHubs"),
        }
        for shape in shapes:
            rig.report.table(f"Drain over TLS with SASL: {shape.name}")
            for name, drainer in variants.items():
                result = measure(rig, shape, [drainer], rig.scale, rig.runs, kafka)[Ces.name]
                rig.report.figure(name, result.rate, "k changes/s", None, result.spread())
