"""What /proc says about a process, and killing one."""

import os
import signal
from pathlib import Path

from .waiting import wait_until


def _status(pid: int) -> dict[str, str]:
    """Empty once the process is gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def is_alive(pid: int) -> bool:
    return _status(pid).get("State", "X")[0] not in "XZ"


def is_stopped(pid: int) -> bool:
    return _status(pid).get("State", "X")[0] == "T"


def children(parent: int) -> list[int]:
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if _status(pid).get("PPid") == str(parent)]


def working_directory(pid: int) -> Path | None:
    try:
        return Path(f"/proc/{pid}/cwd").readlink()
    except (FileNotFoundError, ProcessLookupError):
        return None


def kill_with_children(parent: int) -> None:
    """Ends them at once, with no chance to clean up."""
    # Stopped, the parent neither starts children nor frees their ids for reuse.
    os.kill(parent, signal.SIGSTOP)
    wait_until(lambda: is_stopped(parent), what="the parent to stop")
    family = [*children(parent), parent]
    for pid in family:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, family)), what="the processes to die")


def private_memory(pid: int) -> int:
    """Bytes of heap and stack, resident or swapped; shared buffers and libraries do not count."""
    status = _status(pid)
    if "RssAnon" not in status:
        raise ProcessLookupError(f"process {pid} has exited")
    return sum(int(status[name].split()[0]) for name in ("RssAnon", "VmSwap")) * 1024


def cpu_seconds(pid: int) -> float:
    """User and system time of all the process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
