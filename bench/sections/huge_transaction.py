"""Bulk's rows in one transaction, beside the same rows in a thousand."""

from ..comparison import Result, measure
from ..drainers.ces import Ces
from ..report import Ratio
from ..rig import Rig
from ..shapes import bulk, huge
from ..warm_up import warm_up


def run(rig: Rig) -> None:
    warm_up(rig)
    rig.report.table("One huge transaction into Apache Kafka, beside Bulk")
    ours, theirs = (Result(Ces(rig.kafka)) for _ in range(2))

    # In turns, so that a change in the machine's speed falls on both.
    for _ in range(rig.runs):
        for shape, total in [(huge.SHAPE, ours), (bulk.SHAPE, theirs)]:
            result = measure(rig, shape, [total.drainer], rig.scale, 1, rig.kafka)[Ces.name]
            total.changes = result.changes
            total.runs += result.runs

    for shape, total, ratio in [
        (huge.SHAPE, ours, None),
        (bulk.SHAPE, theirs, Ratio(ours.rate / theirs.rate, at_least=0.8)),
    ]:
        note = f"{total.spread()}; {total.cpu:.2f} µs of CPU each; peak {total.memory:.0f} MB"
        rig.report.figure(shape.name, total.rate, "k changes/s", ratio, note)
