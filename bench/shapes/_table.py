"""Shapes that are inserts into one table."""

from harness import Database

from . import Shape, insert, scaled


def one_table(
    name: str, columns: str, values: str, *, transactions: int, rows: int, value_bytes: int = 0
) -> Shape:
    """The table has a key besides these columns; rows is the number in each transaction."""

    def create(db: Database, scale: float) -> list[str]:
        db.execute(f"CREATE TABLE items (id bigint PRIMARY KEY, {columns})")
        return ["items"]

    def write(db: Database, scale: float) -> int:
        return insert(db, "items", f"i, {values}", scaled(transactions, scale), rows)

    return Shape(name, create, write, value_bytes=value_bytes)


def large_values(name: str, size: int, *, transactions: int, rows: int) -> Shape:
    """The text is digests, which neither TOAST nor a producer can compress much."""
    digests = f"SELECT string_agg(md5(n::text), '') FROM generate_series(1, {size // 32}) AS n"
    values = f"i || ({digests})"
    return one_table(
        name, "body text", values, transactions=transactions, rows=rows, value_bytes=size
    )
