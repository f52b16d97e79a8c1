"""Runs a job on an input and on ten times that, and reports how each of its steps grew."""

import time
from collections.abc import Callable
from statistics import median

from .report import Ratio, number
from .rig import Rig
from .stopwatch import Stopwatch

LINEAR = 11
# Room for the allocator's noise, and far below what a leak would take.
FLAT = 1.25
# The kernel counts a process's CPU in hundredths of a second.
LEAST_CPU_SECONDS = 0.1

# What each step of a job took, by its name.
Costs = dict[str, Stopwatch]


def compare(rig: Rig, job: Callable[[float], Costs]) -> None:
    """job takes a scale. The sizes take turns, so that a drift in speed falls on both alike."""
    small: list[Costs] = []
    large: list[Costs] = []
    deadline = time.monotonic() + rig.budget
    for _ in range(rig.runs):
        small.append(job(rig.scale))
        if not large or time.monotonic() < deadline:
            large.append(job(rig.scale * 10))
    for step in large[0]:
        _report(rig, step, [costs[step] for costs in small], [costs[step] for costs in large])


def _report(rig: Rig, step: str, small: list[Stopwatch], large: list[Stopwatch]) -> None:
    def medians(figure: str) -> list[float]:
        return [median(getattr(run, figure) for run in runs) for runs in (small, large)]

    before, after = medians("seconds")
    note = f"from {number(before * 1000)} ms"
    cpu_before, cpu_after = medians("cpu_seconds")
    if cpu_before >= LEAST_CPU_SECONDS:
        note += f"; {number(cpu_after / cpu_before)}x the CPU"
    ratio = Ratio(after / before, at_most=LINEAR)
    rig.report.figure(f"{step}, time", after * 1000, "ms", ratio, note)

    before, after = (peak / 2**20 for peak in medians("peak_memory"))
    if before and after:
        ratio = Ratio(after / before, at_most=FLAT)
        rig.report.figure(f"{step}, peak memory", after, "MB", ratio, f"from {number(before)} MB")
