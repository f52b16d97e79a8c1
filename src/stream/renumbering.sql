-- Tells whether the names in a restored member still mean the columns that they were chosen for.
--
-- Names go stale if columns are renamed while ces is not loaded.  The numbers do not, but a dump
-- leaves out the dropped columns, and so moves the others up.  A member therefore knows which of its
-- numbers were dropped ones.

-- Gives each column the number that it had in the original.  A copy that was not made through a dump
-- still has the dropped columns.
CREATE FUNCTION ces_internal.original_numbers(m ces.group_member) RETURNS TABLE (name text, number integer)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    dropped integer[] := ARRAY(SELECT n FROM generate_series(1, length(m.dropped_numbers)) AS n
                               WHERE get_bit(m.dropped_numbers, n - 1) = 1);
    is_intact boolean := dropped <@ ARRAY(SELECT attnum::integer FROM pg_attribute WHERE attrelid = m.relid AND attisdropped);
    originals integer[] := ARRAY(SELECT n FROM generate_series(1, length(m.dropped_numbers)) AS n
                                 WHERE is_intact OR n <> ALL (dropped) ORDER BY n);
BEGIN
    RETURN QUERY SELECT attname::text COLLATE "default", originals[attnum] FROM pg_attribute
                 WHERE attrelid = m.relid AND attnum > 0 AND NOT attisdropped;
END $$;

-- Returns a column that its name and its number would treat differently, or NULL.  If the table has
-- too few columns, some were dropped unseen, and no number can be trusted.
CREATE FUNCTION ces_internal.mistaken_column(m ces.group_member) RETURNS text STABLE
RETURN (SELECT min(c.name) FROM ces_internal.original_numbers(m) AS c
        WHERE (m).dropped_numbers IS NOT NULL
          AND (ces_internal.hides_column(m, c.name, c.number) <> ces_internal.hides_column(m, c.name)
               OR array_position((m).filter_columns, c.name) IS DISTINCT FROM array_position((m).filter_numbers, c.number::smallint)
               OR (m).key_columns[array_position((m).key_numbers, c.number::smallint)] <> c.name
               OR (SELECT bool_and(e.name <> c.name) FROM unnest((m).masked_columns, (m).mask_numbers) AS e (name, number)
                   WHERE e.number = c.number)
               OR c.name = ANY ((m).included_columns || (m).excluded_columns || (m).filter_columns || (m).masked_columns)
                  AND (SELECT relnatts FROM pg_class WHERE oid = (m).relid) < bit_count(~ (m).dropped_numbers)));
