"""300,000 rows, in transactions of 100 that go round 100 tables, each in a group of its own."""

from ._tables import many_tables

SHAPE = many_tables("100 groups", 100, transactions=3000, rows=100, groups=100)
