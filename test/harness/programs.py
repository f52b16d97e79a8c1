"""Running a program to its end."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def run(command: Sequence[str | Path], timeout: float = 600, **options: Any) -> str:
    """Returns the program's output; a failure raises an error that quotes the program's own."""
    result = subprocess.run(command, capture_output=True, timeout=timeout, **options)
    if result.returncode != 0:
        complaint = (result.stderr or result.stdout).decode(errors="replace")
        raise RuntimeError(f"{command[0]} exited with status {result.returncode}:\n{complaint}")
    return str(result.stdout.decode())
