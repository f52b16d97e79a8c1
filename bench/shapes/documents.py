"""200,000 rows of jsonb, arrays and numerics."""

from ._table import one_table

SHAPE = one_table(
    "jsonb, arrays, numerics",
    "document jsonb, tags text[], readings int[], prices numeric(10,2)[], total numeric",
    """jsonb_build_object('id', i, 'name', 'item ' || i, 'sizes', ARRAY[i, i + 1, i + 2],
                          'owner', jsonb_build_object('token', md5(i::text), 'active', true)),
       ARRAY['red', 'extra large', 'lot ' || i],
       ARRAY[i, mod(i, 7), mod(i, 1000), -i, 0, 42],
       ARRAY[i / 100.0, i / 7.0, 9.99],
       i::numeric * i / 7""",
    transactions=200,
    rows=1000,
)
