"""Shapes in which Bulk's rows go to many tables in turn."""

from harness import Database

from . import Shape, bulk, insert, scaled


def many_tables(name: str, tables: int, *, transactions: int, rows: int, groups: int = 1) -> Shape:
    """A scale above 1 adds transactions, and no tables."""

    def names(scale: float) -> list[str]:
        return [f"orders_{number}" for number in range(scaled(tables, min(scale, 1)))]

    def create(db: Database, scale: float) -> list[str]:
        for table in names(scale):
            db.execute(f"CREATE TABLE {table} ({bulk.COLUMNS})")
        return names(scale)

    def write(db: Database, scale: float) -> int:
        targets = names(scale)
        changes = 0
        for turn in range(scaled(transactions, scale)):
            table = targets[turn % len(targets)]
            changes += insert(db, table, bulk.VALUES, 1, rows, after=changes)
        return changes

    return Shape(name, create, write, groups=groups)
