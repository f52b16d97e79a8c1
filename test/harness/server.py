"""What PostgreSQL and Kafka have in common: a child process, a scratch directory and a log."""

import shutil
import signal
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from .waiting import wait_until


class Server(ABC):
    """As a context manager it starts on entry, and leaves nothing behind on exit."""

    def __init__(self, kind: str) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix=f"ces-{kind}-"))
        self._log_path = self.directory / "log"
        self._log_path.touch()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def start(self) -> None:
        """Returns when the server takes requests. Port and data last from one start to the next."""

    @abstractmethod
    def close(self) -> None:
        """Ends the server and removes its files."""
        shutil.rmtree(self.directory)

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    def log(self, since: int = 0) -> str:
        """The log from an earlier log_position() on."""
        with self._log_path.open("rb") as file:
            file.seek(since)
            return file.read().decode(errors="replace")

    def log_position(self) -> int:
        return self._log_path.stat().st_size

    def _launch(
        self,
        command: Sequence[str | Path],
        is_ready: Callable[[], bool],
        timeout: float = 90,
        **options: Any,
    ) -> None:
        assert not self.running
        position = self.log_position()
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                **options,
            )
        wait_until(lambda: not self.running or is_ready(), timeout, f"{command[0]} to start")
        if not self.running:
            raise RuntimeError(f"{command[0]} did not start:\n{self.log(position)[-4000:]}")

    def _signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def _end(self, number: signal.Signals, timeout: float = 30) -> None:
        if self._process:
            self._signal(number)
            self._process.wait(timeout)
