"""A real Kafka behind delayed packets. A mock's delay would hide TCP's windows.

The peer is Kafka's Java producer, which has ces's records ready made.
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from harness import Kafka
from harness.distance import UnavailableError, add_far_listener, distant_network

from ..comparison import Result, measure
from ..drainers.bare import samples_of
from ..drainers.ces import Ces
from ..drainers.distant import DistantCes
from ..java_producer import JavaProducer, Properties, java_producer
from ..report import Ratio, Report
from ..rig import KAFKA_JAVA_OPTIONS, Rig
from ..shapes import bulk, scaled

ROUND_TRIP_MS = 50
FEW, MANY = 4, 32
MANY_OVER_FEW = 0.8

# Connecting takes ces about a second of the time, so the backlog is twice the usual one.
BACKLOGS = 2

# Batches that just fit the broker's limit. Higher levels of zstd shrink these records no further.
LZ4: Properties = {"compression.type": "lz4", "batch.size": 900_000}
ZSTD: Properties = {**LZ4, "compression.type": "zstd", "compression.zstd.level": 1}


@dataclass(frozen=True)
class Case:
    title: str
    broker_properties: Properties
    target: float
    # The Java producer's best is reported. Where the window is the limit, lz4 gets under half.
    tunings: list[Properties]
    java_records: int


CASES = [
    Case("a default broker", {}, 3, [ZSTD], 400_000),
    Case(
        "socket.receive.buffer.bytes=-1",
        {"socket.receive.buffer.bytes": -1},
        1.2,
        [LZ4, ZSTD],
        2_000_000,
    ),
]


def run(rig: Rig) -> None:
    if not rig.wants(Ces.name) or bulk.SHAPE not in rig.shapes:
        return
    try:
        with distant_network(ROUND_TRIP_MS), ExitStack() as servers:
            # The other sections' servers are in another network.
            _run_inside(replace(rig, servers=servers))
    except UnavailableError as reason:
        rig.report.table(f"Distance: skipped, as {reason}")


def _run_inside(rig: Rig) -> None:
    java = None
    for case in CASES:
        kafka = Kafka(case.broker_properties, java_options=KAFKA_JAVA_OPTIONS)
        add_far_listener(kafka)
        with kafka:
            samples = _warm_broker(rig, kafka)
            java = java or rig.servers.enter_context(java_producer(samples))
            _warm_java(kafka, java)
            _compare(rig, case, kafka, java)
            if case is CASES[-1]:
                rig.report.table("Drain on loopback, by partitions: Bulk")
                _report_ces(rig.report, _drain(rig, kafka, kafka.address, rig.scale))


def _warm_broker(rig: Rig, kafka: Kafka) -> bytes:
    """With many small requests; see warm_up.py. Returns samples of ces's records."""
    ces = Ces(kafka, client_options="batch.size=16000")
    measure(rig, bulk.SHAPE, [ces], min(rig.scale, 1) / 10, runs=1)
    samples = samples_of(kafka, ces.topics())
    kafka.delete_all_topics()
    return samples


def _warm_java(kafka: Kafka, java: JavaProducer) -> None:
    """It takes 200 batches to learn how well the records shrink."""
    for tuning in LZ4, ZSTD:
        java.rate(kafka, kafka.address, FEW, 300_000, {**tuning, "batch.size": 32_000})


def _drain(rig: Rig, kafka: Kafka, address: str, scale: float) -> dict[int, Result]:
    def drain(partitions: int) -> Result:
        ces = DistantCes(kafka, address, partitions)
        return measure(rig, bulk.SHAPE, [ces], scale, rig.runs, kafka)[Ces.name]

    return {partitions: drain(partitions) for partitions in (FEW, MANY)}


def _report_ces(report: Report, results: dict[int, Result]) -> None:
    for partitions, result in results.items():
        over_few = Ratio(result.rate / results[FEW].rate, at_least=MANY_OVER_FEW)
        note = f"{result.cpu:.2f} µs of CPU a change, {result.memory:.0f} MB; {result.spread()}"
        if partitions == MANY:
            note = f"the ratio is over {FEW} partitions; {note}"
        ratio = over_few if partitions == MANY else None
        report.figure(f"ces, {partitions} partitions", result.rate, "k changes/s", ratio, note)


def _compare(rig: Rig, case: Case, kafka: Kafka, java: JavaProducer) -> None:
    rig.report.table(f"Drain with {ROUND_TRIP_MS} ms of round trip, {case.title}: Bulk")
    address, count = kafka.addresses["FAR"], scaled(case.java_records, rig.scale)
    results = _drain(rig, kafka, address, BACKLOGS * rig.scale)
    _report_ces(rig.report, results)
    for partitions, result in results.items():
        rate, codec = max(
            (java.rate(kafka, address, partitions, count, tuning), tuning["compression.type"])
            for tuning in case.tunings
        )
        ratio = Ratio(result.rate / rate, at_least=case.target)
        name = f"Java producer, {partitions} partitions"
        rig.report.figure(name, rate, "k changes/s", ratio, f"{codec}, warm and connected; one run")
