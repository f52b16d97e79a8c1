"""A real Flink, which runs one streaming query in a JVM of its own."""

import re
import signal
from collections.abc import Sequence
from pathlib import Path

from .kafka import QUICK_START
from .paths import classpath
from .server import Server

_OPENED = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in ("lang", "util", "time")]


class Flink(Server):
    """The last statement inserts one changing row into a table of the kind 'print'."""

    def __init__(self, statements: Sequence[str]) -> None:
        super().__init__("flink")
        self._statements = statements

    def start(self) -> None:
        java = ["java", *QUICK_START, *_OPENED, "-XX:-UsePerfData", "-cp", classpath("flink")]
        options = [
            f"-Djava.io.tmpdir={self.directory}",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        ]
        program = Path(__file__).with_name("FlinkSql.java")
        self._launch([*java, *options, program, *self._statements], lambda: True)

    def close(self) -> None:
        self._end(signal.SIGKILL)
        super().close()

    def result(self) -> list[str] | None:
        """The row's fields as they now are. Raises if the query has failed."""
        log = self.log()
        if not self.running:
            raise RuntimeError(f"Flink failed:\n{log[-8000:]}")
        rows = re.findall(r"\+[IU]\[(.*)\]$", log, re.MULTILINE)
        return rows[-1].split(", ") if rows else None
