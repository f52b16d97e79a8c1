"""A second private PostgreSQL, for trying packages and other releases of ces."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Self

from . import programs

CHECKOUT = Path(__file__).resolve().parents[2]


def pg_config(name: str) -> str:
    """Of the PostgreSQL that the stage was relocated from."""
    return programs.run([os.environ.get("PG_CONFIG", "pg_config"), f"--{name}"]).strip()


def make(source: Path, *arguments: str, **variables: str) -> str:
    """Runs make as a person would, without the flags of the make that runs the tests."""
    bindir = pg_config("bindir")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    # A conda environment keeps its compiler beside pg_config.
    environment |= {"PATH": f"{bindir}:{environment['PATH']}", **variables}
    command = ["make", "-s", f"-j{os.cpu_count()}", f"PG_CONFIG={bindir}/pg_config", *arguments]
    return programs.run(command, cwd=source, env=environment, umask=0o022)


def git(repository: Path, *arguments: str | Path) -> str:
    return programs.run(["git", "-C", repository, *arguments]).strip()


class Installation:
    """Starts without ces. While it is entered, clusters start from it instead of the stage."""

    def __enter__(self) -> Self:
        self.directory = Path(tempfile.mkdtemp(prefix="ces-installation-"))
        self.directory.chmod(0o755)
        self.root = self.directory / "root"
        programs.run([CHECKOUT / "tools/stage.sh", "postgres", self.directory])

        self._stage = os.environ["CES_STAGE"]
        (self.directory / "build").symlink_to(Path(self._stage) / "build")
        os.environ["CES_STAGE"] = str(self.directory)
        return self

    def __exit__(self, *exception: object) -> None:
        os.environ["CES_STAGE"] = self._stage
        shutil.rmtree(self.directory)

    def install(self, source: Path) -> None:
        make(source, "install", f"DESTDIR={self.root}")
