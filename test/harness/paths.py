"""Where tools/tasks.mk has put the staged PostgreSQL, the built tools and the jars."""

import os
from pathlib import Path


def _directory(variable: str) -> Path:
    if variable not in os.environ:
        raise RuntimeError(f"{variable} is not set: run this through make, as in 'make pytest'")
    return Path(os.environ[variable])


def postgres_program(name: str, stage: Path | None = None) -> Path:
    return (stage or _directory("CES_STAGE")) / "bin" / name


def built(target: str) -> Path:
    """A file that make has built, named as in the checkout."""
    return _directory("CES_STAGE") / "build" / target


def unpacked(name: str) -> Path:
    """What tools/setup.sh has put where the server's user can read it."""
    return _directory("CES_UNPACKED") / name


def classpath(name: str) -> str:
    """The jars that tools/NAME.pom.xml lists."""
    return str(_directory("CES_CACHE") / "jars" / name / "*")
