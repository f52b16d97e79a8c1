"""Draining into a webhook whose receiver discards the events."""

from ..comparison import measure
from ..drainers.webhook import CesWebhook, discard_receiver
from ..report import Ratio
from ..rig import Rig
from ..shapes import HEADLINE

# Thousands of events a second.
TARGET = 200


def run(rig: Rig) -> None:
    if not rig.wants(CesWebhook.name):
        return
    with discard_receiver() as receiver:
        for shape in (shape for shape in rig.shapes if shape.name in HEADLINE):
            rig.report.table(f"Drain into a webhook, beside {TARGET},000 a second: {shape.name}")
            for name, signs in {"batched": False, "batched and signed": True}.items():
                drainer = CesWebhook(receiver, signs=signs)
                result = measure(rig, shape, [drainer], rig.scale, rig.runs, None)[drainer.name]
                ratio = Ratio(result.rate / TARGET, at_least=None if signs else 1)
                rig.report.figure(name, result.rate, "k events/s", ratio, result.spread())
