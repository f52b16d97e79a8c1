"""Bulk's million rows in one transaction."""

from harness import Database

from . import Shape, bulk, insert, scaled


def write(db: Database, scale: float) -> int:
    return insert(db, "orders", bulk.VALUES, 1, scaled(bulk.TRANSACTIONS * bulk.ROWS, scale))


SHAPE = Shape("One huge transaction", bulk.create, write)
