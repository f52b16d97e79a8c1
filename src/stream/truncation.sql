-- How a TRUNCATE reaches a group in Debezium's encodings, whose consumers read no DDL events.
--
-- Debezium's record of it stands for a whole table, and some consumers cannot read it.  Where it cannot be sent,
-- ddl/emptying.c deletes the rows first, so that consumers do not keep them.

-- Returns which of these truncated tables have rows that a group must see deleted, and the member that has them.
CREATE FUNCTION ces_internal.needed_deletes(truncated oid[]) RETURNS TABLE (leaf oid, root regclass, group_name text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT c.oid, m.relid, g.name
    FROM ces.group_config AS g JOIN ces.group_member AS m USING (group_id)
    JOIN (pg_class AS c CROSS JOIN ces_internal.lineage(c.oid) AS above) ON above = m.relid
    WHERE c.oid = ANY (truncated) AND c.relkind = 'r' AND m.ddl_events AND ces_internal.has_debezium_keys(g)
      AND 'stream' = ANY (ces_internal.guarded_features())
      AND NOT (ces_internal.sends_truncations(g)
               AND ARRAY(SELECT f.oid FROM pg_class AS f
                         WHERE f.oid = ANY (ARRAY(SELECT ces_internal.family(m.relid)::oid))
                           AND (f.relkind = 'r' OR f.oid = m.relid)) <@ truncated);
END $$;

-- Refuses a statement's truncations if a group needed deletes that could not be made.  The note of a
-- table that was emptied has a subject.  Partitioned tables have no notes, so they count as truncated.
CREATE FUNCTION ces_internal.guard_deletes(notes jsonb[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    kept oid[] := ARRAY(SELECT (n->>'relid')::oid FROM unnest(notes) AS n WHERE n->>'intent' = 'truncated' AND n->>'subject' IS NULL);
    ddl ces_internal.ddl := (NULL, NULL, NULL, 'stream', NULL, NULL, true, true, NULL)::ces_internal.ddl;
    group_name text;
BEGIN
    IF kept = '{}' THEN
        RETURN;
    END IF;
    FOR ddl.schema_name, ddl.table_name, group_name IN
        SELECT DISTINCT s.nspname, r.relname, d.group_name
        FROM ces_internal.needed_deletes(
                 ARRAY(SELECT (n->>'relid')::oid FROM unnest(notes) AS n WHERE n->>'intent' = 'truncated'
                       UNION SELECT c.oid FROM unnest(kept) AS k, ces_internal.lineage(k) AS above
                             JOIN pg_class AS c ON c.oid = above AND c.relkind = 'p')) AS d
        JOIN pg_class AS r ON r.oid = d.root JOIN pg_namespace AS s ON s.oid = r.relnamespace
        WHERE d.leaf = ANY (kept)
    LOOP
        PERFORM ces_internal.refuse_ddl(ddl, group_name, CES_ERROR_TRUNCATE_STREAMED, 'truncate table ' || ces_internal.ddl_table(ddl),
                                        'The group needs a delete for each row, which ces cannot make beside a BEFORE TRUNCATE '
                                        || 'trigger or for a subscription. Use DELETE.');
    END LOOP;
END $$;
