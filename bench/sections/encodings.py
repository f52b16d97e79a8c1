"""The other encodings, and a row filter, beside plain JSON."""

from ..comparison import Result, measure
from ..drainers.ces import Ces
from ..drainers.filtered import Filtered
from ..report import Ratio
from ..rig import Rig
from ..shapes import HEADLINE, Shape, bulk

TARGETS = {"Binary": 1, "Protobuf": 1}


def run(rig: Rig) -> None:
    for shape in rig.shapes:
        if shape.name in HEADLINE and rig.wants(Ces.name):
            _compare(rig, shape)


def _compare(rig: Rig, shape: Shape) -> None:
    results = {name: Result(Ces(rig.mock, encoding=name)) for name in ("JSON", *TARGETS)}
    if shape is bulk.SHAPE:
        results["JSON with a row filter"] = Result(Filtered(rig.mock))

    # In turns, so that a slow spell of the machine's falls on all alike.
    for _ in range(rig.runs):
        for result in results.values():
            single = measure(rig, shape, [result.drainer], rig.scale, runs=1)[Ces.name]
            result.changes = single.changes
            result.runs += single.runs

    rig.report.table(f"Encodings, into the mock broker, against JSON: {shape.name}")
    for name, result in results.items():
        ratio = Ratio(result.rate / results["JSON"].rate, at_least=TARGETS.get(name))
        note = f"{result.cpu:.2f} µs of CPU a change; {result.spread()}"
        rig.report.figure(name, result.rate, "k changes/s", None if name == "JSON" else ratio, note)
