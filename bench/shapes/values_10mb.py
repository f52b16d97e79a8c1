"""20 values of 10 MB."""

from ._table import large_values

SHAPE = large_values("10 MB values", 10_000_000, transactions=10, rows=2)
