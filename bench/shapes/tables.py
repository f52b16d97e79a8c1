"""300,000 rows, in transactions of 10 that go round 10,000 tables."""

from ._tables import many_tables

SHAPE = many_tables("10,000 tables", 10_000, transactions=30_000, rows=10)
