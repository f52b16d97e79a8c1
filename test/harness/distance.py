"""A network namespace in which a Kafka can be far away (tools/delay_line.c)."""

import ctypes
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import programs
from .kafka import Kafka
from .paths import built
from .ports import free_port

# What listens at the first is reached at the second, with the delay. Both are for documentation.
NEAR_HOST = "192.0.2.1"
FAR_HOST = "192.0.2.2"

_DEVICE = "far"
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


class UnavailableError(Exception):
    """This user, or this machine, cannot make the network."""


@contextmanager
def distant_network(round_trip_ms: int) -> Iterator[None]:
    """Moves this thread, and all that it then starts, to a network of its own.

    Servers that were started before cannot be reached over TCP meanwhile.
    """
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise UnavailableError("delaying packets takes the right to use /dev/net/tun")
    if not shutil.which("ip"):
        raise UnavailableError("setting up the network takes the program ip, of iproute2")
    with Path("/proc/thread-self/ns/net").open("rb") as original:
        if _libc.unshare(_CLONE_NEWNET) != 0:
            reason = os.strerror(ctypes.get_errno())
            raise UnavailableError(f"making a network namespace takes root: {reason}")
        try:
            with _delay_line(round_trip_ms):
                yield
        finally:
            if _libc.setns(original.fileno(), _CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), "could not leave the network namespace")


@contextmanager
def _delay_line(round_trip_ms: int) -> Iterator[None]:
    command = [str(built("tools/delay_line")), _DEVICE, str(round_trip_ms * 500)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as line:
        assert line.stdout
        if not line.stdout.readline():
            raise RuntimeError("the delay line did not start")

        # A network does not slow down when the machine is busy.
        os.setpriority(os.PRIO_PROCESS, line.pid, -10)
        setup = f"""link set lo up
                    address add {NEAR_HOST} peer {FAR_HOST} dev {_DEVICE}
                    link set {_DEVICE} txqueuelen 10000 up\n"""
        programs.run(["ip", "-batch", "-"], input=setup.encode())
        yield


@contextmanager
def slow_link(kilobits_per_second: int) -> Iterator[None]:
    """Within distant_network(), limits what all connections carry together."""
    bucket = ["tbf", "rate", f"{kilobits_per_second}kbit", "burst", "16k", "latency", "200ms"]
    programs.run(["tc", "qdisc", "replace", "dev", _DEVICE, "root", *bucket])
    try:
        yield
    finally:
        programs.run(["tc", "qdisc", "delete", "dev", _DEVICE, "root"])


def add_far_listener(kafka: Kafka, protocol: str = "PLAINTEXT") -> str:
    """Call this before the broker starts. Returns the address that is far away."""
    for node in kafka.nodes:
        port = free_port()
        node.addresses["FAR"] = f"{FAR_HOST}:{port}"
        for name, entry in [
            ("listeners", f"FAR://{NEAR_HOST}:{port}"),
            ("advertised.listeners", f"FAR://{FAR_HOST}:{port}"),
            ("listener.security.protocol.map", f"FAR:{protocol}"),
        ]:
            node.properties[name] = f"{node.properties[name]},{entry}"
    return kafka.addresses["FAR"]
