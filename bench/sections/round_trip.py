"""A distant destination. Each partition has one batch in flight, so its bytes set the pace."""

from harness import MockBroker

from ..comparison import measure
from ..drainers import PARTITIONS
from ..drainers.ces import Ces
from ..rig import Rig
from ..shapes import HEADLINE

ROUND_TRIP_MS = 50

# The whole backlog would take minutes.
SHARE_OF_BACKLOG = 0.2


def run(rig: Rig) -> None:
    if not rig.wants(Ces.name):
        return
    with MockBroker() as broker:
        broker.set_round_trip(ROUND_TRIP_MS)
        for shape in (shape for shape in rig.shapes if shape.name in HEADLINE):
            rig.report.table(
                f"Drain with {ROUND_TRIP_MS} ms of round trip, into {PARTITIONS} partitions"
                f" of the mock broker: {shape.name}"
            )
            results = measure(rig, shape, [Ces(broker)], rig.scale * SHARE_OF_BACKLOG, rig.runs)
            result = results[Ces.name]
            rig.report.figure(Ces.name, result.rate, "k changes/s", None, result.spread())
