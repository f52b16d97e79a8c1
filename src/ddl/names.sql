-- Lists the tracked columns whose values can name an object; see names.c.
--
-- pg_depend records no use of a built-in type.  Without this list, every rename and every drop in the database
-- would have to read the columns of all tracked tables.  It is not dumped, since a restore renumbers columns.

CREATE FUNCTION ces_internal.naming_columns(root regclass) RETURNS TABLE (number smallint, type regtype) STABLE
BEGIN ATOMIC
    WITH RECURSIVE part (number, type) AS (
        SELECT attnum, atttypid FROM pg_attribute WHERE attrelid = root AND attnum > 0 AND NOT attisdropped
        UNION
        SELECT part.number,
               unnest((SELECT ARRAY[t.typbasetype, t.typelem]
                              || ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0)
                              || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.typtype = 'r' AND rngtypid = t.oid)
                              || ARRAY(SELECT rngsubtype FROM pg_range WHERE t.typtype = 'm' AND rngmultitypid = t.oid)
                       FROM pg_type AS t WHERE t.oid = part.type))
        FROM part)
    SELECT part.number, part.type::regtype FROM part
    WHERE part.type = ANY ('{regclass, regtype, regproc, regprocedure, regoper, regoperator, regconfig, regdictionary,
                             regcollation, regnamespace, regrole, aclitem}'::regtype[]);
END;

-- Call this when a table's trackers or columns may have changed.  It writes only if the list has.
CREATE FUNCTION ces_internal.list_naming_columns(root regclass) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    wanted ces.naming_column[] := ARRAY(SELECT (root::oid, c.number, c.type) FROM ces_internal.naming_columns(root) AS c
                                        WHERE EXISTS (SELECT FROM ces.tracker WHERE relid = root));
BEGIN
    DELETE FROM ces.naming_column AS c WHERE relid = root AND c <> ALL (wanted);
    INSERT INTO ces.naming_column SELECT * FROM unnest(wanted) ON CONFLICT DO NOTHING;
END $$;
