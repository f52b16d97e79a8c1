"""What a piece of work costs: time, CPU and memory."""

import os
import resource
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import Cluster, processes

SAMPLING_PERIOD = 0.02


def _reaped_cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def server_cpu_seconds(cluster: Cluster) -> float:
    """Of all the processes that the server has had."""
    for _ in range(1000):
        # A process that ends meanwhile would be counted twice, or not at all.
        with suppress(FileNotFoundError, ProcessLookupError):
            reaped = _reaped_cpu_seconds(cluster.pid)
            living = sum(map(processes.cpu_seconds, processes.children(cluster.pid)))
            if reaped == _reaped_cpu_seconds(cluster.pid):
                return reaped + living
    raise RuntimeError("the server's processes keep ending")


class Stopwatch:
    """CPU is that of the server, of the programs that end meanwhile, and of include()'s."""

    seconds: float
    cpu_seconds: float

    def __init__(self, cluster: Cluster | None = None) -> None:
        self.peak_memory = 0
        self._cluster = cluster
        self._included: list[int] = []
        self._watched: list[int] = []

    def include(self, pid: int) -> None:
        """Call before running(), for a process outside the server that outlasts the work."""
        self._included.append(pid)
        self.watch(pid)

    def watch(self, pid: int) -> None:
        """Counts the process's private memory toward the peak."""
        self._watched.append(pid)

    @contextmanager
    def running(self) -> Iterator[None]:
        done = threading.Event()
        sampler = threading.Thread(target=self._sample_until, args=[done])
        cpu_before = self._cpu_seconds()
        sampler.start()
        start = time.perf_counter()
        try:
            yield
            self.seconds = time.perf_counter() - start
        finally:
            done.set()
            sampler.join()
        self.cpu_seconds = self._cpu_seconds() - cpu_before

    def _cpu_seconds(self) -> float:
        programs = resource.getrusage(resource.RUSAGE_CHILDREN)
        server = server_cpu_seconds(self._cluster) if self._cluster else 0
        included = sum(map(processes.cpu_seconds, self._included))
        return programs.ru_utime + programs.ru_stime + server + included

    def _sample_until(self, done: threading.Event) -> None:
        is_last = False
        while not is_last:
            is_last = done.wait(SAMPLING_PERIOD)
            with suppress(ProcessLookupError):
                memory = sum(map(processes.private_memory, self._watched))
                self.peak_memory = max(self.peak_memory, memory)


def timed(work: Callable[[], object], *watched: int, cluster: Cluster | None = None) -> Stopwatch:
    """The peak memory is that of the watched processes."""
    stopwatch = Stopwatch(cluster)
    for pid in watched:
        stopwatch.watch(pid)
    with stopwatch.running():
        work()
    return stopwatch
