"""Kinds of backlog."""

from collections.abc import Callable
from dataclasses import dataclass

from harness import Database


@dataclass(frozen=True)
class Shape:
    name: str
    # Given the scale, creates the tables in schema public, and returns their names.
    create: Callable[[Database, float], list[str]]
    # Given the scale, writes the backlog, and returns the number of row changes.
    write: Callable[[Database, float], int]
