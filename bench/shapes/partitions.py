"""300,000 of Bulk's rows, spread by every transaction over 1,000 partitions."""

from harness import Database

from . import Shape, bulk, insert, scaled

PARTITIONS = 1000


def create(db: Database, scale: float) -> list[str]:
    count = scaled(PARTITIONS, min(scale, 1))
    db.execute(f"CREATE TABLE orders ({bulk.COLUMNS}) PARTITION BY HASH (id)")
    for number in range(count):
        bounds = f"FOR VALUES WITH (MODULUS {count}, REMAINDER {number})"
        db.execute(f"CREATE TABLE orders_{number} PARTITION OF orders {bounds}")
    return ["orders"]


def write(db: Database, scale: float) -> int:
    return insert(db, "orders", bulk.VALUES, scaled(60, scale), 5000)


SHAPE = Shape("1,000 partitions", create, write)
