"""1,000 transactions of 1,000 eight-column inserts."""

from harness import Database

from . import Shape

TRANSACTIONS = 1000
ROWS = 1000


def create(db: Database, scale: float) -> list[str]:
    db.execute("""
        CREATE TABLE orders (id bigint PRIMARY KEY, customer int, status varchar(20),
            amount numeric(12,2), placed timestamptz, paid boolean, reference uuid, note text)""")
    return ["orders"]


def write(db: Database, scale: float) -> int:
    transactions = max(1, round(TRANSACTIONS * scale))
    for first in range(1, transactions * ROWS, ROWS):
        db.execute(
            """INSERT INTO orders
               SELECT i, mod(i, 50000), (ARRAY['new', 'packed', 'shipped'])[mod(i, 3) + 1],
                      mod(i::bigint * 7919, 1000000) / 100.0, clock_timestamp(), mod(i, 2) = 0,
                      md5(i::text)::uuid, 'Leave order ' || i || ' at the front desk'
               FROM generate_series(%s, %s) AS i""",
            first,
            first + ROWS - 1,
        )
    return transactions * ROWS


SHAPE = Shape("Bulk", create, write)
