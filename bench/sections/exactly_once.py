"""The price of exactly-once delivery: its rate beside the default's, and its latency."""

from functools import partial

from harness import Kafka, wait_until

from .. import probe
from ..comparison import measure, measure_in_turns
from ..drainers.ces import Ces
from ..report import Ratio
from ..rig import Rig
from ..shapes import HEADLINE, Shape
from . import latency

ONCE = "exactly once"
DEFAULT = "at least once"
MAX_LATENCY_MS = 10


class _ExactlyOnce(Ces):
    def __init__(self, kafka: Kafka) -> None:
        super().__init__(kafka, delivery="exactly_once")
        self._kafka = kafka

    def count(self, topic: str) -> int:
        wait_until(lambda: not self._kafka.has_open_transaction(topic))
        return self._kafka.stored_records(topic)


def _compare_rates(rig: Rig, shape: Shape) -> None:
    rig.report.table(f"Exactly once into Apache Kafka: {shape.name}")
    cases = {ONCE: (shape, _ExactlyOnce(rig.kafka)), DEFAULT: (shape, Ces(rig.kafka))}
    results = measure_in_turns(rig, cases, rig.kafka)
    over_default = Ratio(results[ONCE].rate / results[DEFAULT].rate, at_least=0.9)
    for name, result in results.items():
        ratio = over_default if name == DEFAULT else None
        note = f"{result.spread()}; {result.cpu:.2f} µs of CPU each"
        rig.report.figure(name, result.rate, "k changes/s", ratio, note)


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
