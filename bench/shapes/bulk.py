"""1,000 transactions of 1,000 eight-column inserts."""

from harness import Database

from . import Shape, insert, scaled

TRANSACTIONS = 1000
ROWS = 1000

COLUMNS = """id bigint PRIMARY KEY, customer int, status varchar(20), amount numeric(12,2),
             placed timestamptz, paid boolean, reference uuid, note text"""
VALUES = """i, mod(i, 50000), (ARRAY['new', 'packed', 'shipped'])[mod(i, 3) + 1],
            mod(i::bigint * 7919, 1000000) / 100.0, clock_timestamp(), mod(i, 2) = 0,
            md5(i::text)::uuid, 'Leave order ' || i || ' at the front desk'"""


def create(db: Database, scale: float) -> list[str]:
    db.execute(f"CREATE TABLE orders ({COLUMNS})")
    return ["orders"]


def write(db: Database, scale: float) -> int:
    return insert(db, "orders", VALUES, scaled(TRANSACTIONS, scale), ROWS)


SHAPE = Shape("Bulk", create, write)
