"""The price of exactly-once delivery: its rate beside the default's, and its latency."""

import statistics
from functools import partial

from harness import Kafka, wait_until

from .. import probe
from ..comparison import measure
from ..drainers.ces import Ces
from ..report import Ratio
from ..rig import Rig
from ..shapes import HEADLINE, Shape
from . import latency

MAX_RUNS = 3
MAX_LATENCY_MS = 10


class _ExactlyOnce(Ces):
    def __init__(self, kafka: Kafka) -> None:
        super().__init__(kafka, delivery="exactly_once")
        self._kafka = kafka

    def count(self, topic: str) -> int:
        wait_until(lambda: not self._kafka.has_open_transaction(topic))
        return self._kafka.stored_records(topic)


def _rate(rig: Rig, shape: Shape, drainer: Ces) -> float:
    return measure(rig, shape, [drainer], rig.scale, 1, rig.kafka)[Ces.name].rate


def _compare_rates(rig: Rig, shape: Shape) -> None:
    rig.report.table(f"Exactly once into Apache Kafka: {shape.name}")
    pairs = [
        (_rate(rig, shape, _ExactlyOnce(rig.kafka)), _rate(rig, shape, Ces(rig.kafka)))
        for _ in range(min(rig.runs, MAX_RUNS))
    ]
    once, default = (statistics.median(rates) for rates in zip(*pairs, strict=True))
    rig.report.figure("exactly once", once, "k changes/s", note=f"{len(pairs)} runs, in turns")
    rig.report.figure("at least once", default, "k changes/s", Ratio(once / default, at_least=0.9))


def run(rig: Rig) -> None:
    shapes = [shape for shape in rig.shapes if shape.name in HEADLINE]
    if not shapes or not rig.wants(Ces.name):
        return

    # These two warm the broker's code for batches, and that for transactions.
    small_batches = Ces(rig.kafka, client_options="batch.size=16000")
    measure(rig, shapes[0], [small_batches], min(rig.scale, 1), 1, rig.kafka)
    path = partial(latency.through_ces, delivery="exactly_once")
    latency.arrivals_by(rig, path)

    for shape in shapes:
        _compare_rates(rig, shape)

    arrivals = latency.arrivals_by(rig, path)
    rig.report.table(f"Exactly once, commit to consumer at {latency.RATE:,} transactions a second")
    median = probe.percentile(arrivals, 50)
    ratio = Ratio(median / MAX_LATENCY_MS, at_most=1)
    rig.report.figure("median", median, "ms", ratio, f"against {MAX_LATENCY_MS} ms; read_committed")
    rig.report.figure("99th percentile", probe.percentile(arrivals, 99), "ms")
