"""Ways to drain a backlog."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from harness import Database

from ..shapes import Shape
from ..stopwatch import Stopwatch as Stopwatch

PARTITIONS = 4
TIMEOUT = 3600


@dataclass(frozen=True)
class Backlog:
    db: Database
    changes: int
    end_lsn: str


class Drainer(ABC):
    """Drainers that share a name are variants of one tool, and its fastest is reported."""

    name: str
    description: str
    # Whether it needs what ces has delivered.
    follows_ces = False
    # Set before each call of prepare().
    shape: Shape

    @property
    def codec(self) -> str:
        """The quicker choice for a peer: the large values do not shrink."""
        return "none" if self.shape.value_bytes else "lz4"

    @abstractmethod
    def prepare(self, db: Database, tables: list[str]) -> None:
        """Runs before the backlog is written."""

    @abstractmethod
    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        """Drains with the stopwatch running; returns how many changes reached the far end."""


def transport(tcp: bool) -> str:
    return "TCP" if tcp else "Unix socket"


def create_slot(db: Database, plugin: str) -> str:
    """Returns the new slot's name."""
    query = """SELECT slot_name
               FROM pg_create_logical_replication_slot('peer_' || md5(random()::text), %s)"""
    return str(db.value(query, plugin))
