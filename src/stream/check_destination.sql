-- Tries a group's destination from a session.

CREATE FUNCTION ces_internal.try_destination(group_id uuid, topics text[], deadline timestamptz)
RETURNS TABLE (step text, result text, detail text, error_number integer, advice text)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_try_destination';

-- Only the first hundred, as a group may have thousands.
CREATE FUNCTION ces_internal.group_topics(g ces.group_config) RETURNS text[] STABLE
RETURN CASE WHEN g.topic !~ '\{' THEN ARRAY[ces_internal.spelled_topic(g, g.topic)] ELSE ARRAY(
    SELECT DISTINCT ces_internal.table_topic(g, m.relid)
    FROM ces.group_member AS m JOIN pg_class AS c ON c.oid = m.relid
    WHERE m.group_id = g.group_id ORDER BY 1 LIMIT 100) END;

CREATE FUNCTION ces_internal.check_destination(stream_group_name text, timeout interval DEFAULT '15s')
RETURNS TABLE (step text, result text, detail text, error_number integer, advice text)
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
    topics text[] := ces_internal.group_topics(g);
    compacted text[];
BEGIN
    IF topics = '{}' THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                                  format('stream group "%s" has no topic to check yet', g.name),
                                  'Its topics are named after its tables: add a table first.');
    END IF;
    FOR step, result, detail, error_number, advice IN
        SELECT * FROM ces_internal.try_destination(g.group_id, topics || ces_internal.side_topics(g),
                                                   coalesce(clock_timestamp() + timeout, 'infinity'))
    LOOP
        IF step = 'compaction' AND result = 'warning' THEN
            compacted := compacted || detail;
        ELSE
            RETURN NEXT;
        END IF;
    END LOOP;
    IF compacted IS NOT NULL THEN
        RETURN QUERY SELECT 'compaction', 'warning', r.detail, NULL::integer, r.advice FROM ces_internal.compaction_risk(g, compacted) AS r;
    END IF;
END $$;
CALL ces_internal.publish('ces.check_destination', 'to_inspect',
    'connect to a stream group''s destination now, and report each step; sends no events');
