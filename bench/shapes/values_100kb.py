"""2,000 values of 100 kB."""

from ._table import large_values

SHAPE = large_values("100 kB values", 100_000, transactions=100, rows=20)
