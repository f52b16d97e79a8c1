"""50,000 rows of 200 columns."""

from ._table import one_table

KINDS = [
    ("integer", "i + {}"),
    ("text", "'value {} of ' || i"),
    ("numeric(12,2)", "(i + {}) / 100.0"),
    ("timestamptz", "now() + (i + {}) * interval '1 second'"),
    ("boolean", "mod(i + {}, 3) = 0"),
]
COLUMNS = [KINDS[number % len(KINDS)] for number in range(199)]

SHAPE = one_table(
    "200 columns",
    ", ".join(f"column_{number} {kind}" for number, (kind, _) in enumerate(COLUMNS)),
    ", ".join(value.format(number) for number, (_, value) in enumerate(COLUMNS)),
    transactions=500,
    rows=100,
)
