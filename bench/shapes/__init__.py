"""Kinds of backlog."""

from collections.abc import Callable
from dataclasses import dataclass

from harness import Database

# The shapes that have the highest targets, and are drawn in the chart.
HEADLINE = ("Bulk", "OLTP")


@dataclass(frozen=True)
class Shape:
    name: str
    # Given the scale, creates the tables in schema public, and returns their names.
    create: Callable[[Database, float], list[str]]
    # Given the scale, writes the backlog, and returns the number of row changes.
    write: Callable[[Database, float], int]
    # How many stream groups share the tables.
    groups: int = 1
    # The size of each row's one large value, if it has one.
    value_bytes: int = 0


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


def insert(
    db: Database, table: str, values: str, transactions: int, rows: int, after: int = 0
) -> int:
    """Inserts this many rows in each transaction. In values, i counts them from after + 1."""
    for first in range(after + 1, after + transactions * rows + 1, rows):
        series = f"generate_series({first}, {first + rows - 1})"
        db.execute(f"INSERT INTO {table} SELECT {values} FROM {series} AS i")
    return transactions * rows
