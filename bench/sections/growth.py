"""Ten times the input, into the mock broker."""

from ..comparison import measure
from ..drainers.ces import Ces
from ..report import Ratio, number
from ..rig import Rig

# Room for the allocator's noise, and far below what a leak would take.
FLAT = 1.25


def run(rig: Rig) -> None:
    rig.report.table("Ten times the input, and its ratio to the usual input")
    for shape in rig.shapes:
        usual, large = (
            measure(rig, shape, [Ces(rig.mock)], rig.scale * times, runs)[Ces.name]
            for times, runs in [(1, rig.runs), (10, 1)]
        )
        for name, before, after, unit, most in [
            ("time", usual.seconds, large.seconds, "s", 11),
            ("peak memory", usual.memory, large.memory, "MB", FLAT),
        ]:
            ratio, note = Ratio(after / before, at_most=most), f"from {number(before)} {unit}"
            rig.report.figure(f"{shape.name}, {name}", after, unit, ratio, note)
