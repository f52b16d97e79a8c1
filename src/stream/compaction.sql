-- What a group would lose in a topic that is compacted, and so keeps one record for each key.

CREATE FUNCTION ces_internal.read_compacted_topics() RETURNS TABLE (group_id uuid, topic text)
LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'ces_sql_compacted_topics';

-- Returns no row if nothing would be lost.  NULL stands for all of the group's topics.
CREATE FUNCTION ces_internal.compaction_risk(g ces.group_config, topics text[])
RETURNS TABLE (detail text, advice text)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    scheme text := (ces_internal.partition_schemes())[g.partition_scheme];
    keyless regclass[];
    losses text[];
    cures text[];
BEGIN
    IF (SELECT can_segment FROM ces_internal.encodings() WHERE name = g.encoding) THEN
        losses := losses || format('Of an event of over %s kB, which is split, only the last segment is kept.', g.max_message_size_kb);
        cures := cures || 'use an encoding that does not split events, such as Debezium'::text;
    END IF;

    IF scheme = 'None' OR scheme <> 'PrimaryKey' AND NOT ces_internal.has_debezium_keys(g) THEN
        losses := losses || format('Under partition_key_scheme %s, a record''s key does not stand for one row.', scheme);
        cures := cures || 'use the scheme PrimaryKey'::text;
    ELSE
        keyless := ARRAY(SELECT m.relid FROM ces.group_member AS m
                         WHERE m.group_id = g.group_id AND NOT ces_internal.has_record_key(m)
                           AND (topics IS NULL OR ces_internal.table_topic(g, m.relid) = ANY (topics))
                         ORDER BY m.ordinal);
    END IF;
    IF ces_internal.sends_truncations(g) THEN
        losses := losses || 'The record of a TRUNCATE has no key, so the broker refuses it and the group stops.'::text;
        cures := cures || 'create the group with the format option skipped.operations=t'::text;
    END IF;
    IF keyless <> '{}' THEN
        losses := losses || format('Table %s has no key%s, so at most one of its rows is kept.', keyless[1],
                                   CASE WHEN cardinality(keyless) > 1 THEN format(', like %s more', cardinality(keyless) - 1) END);
        cures := cures || 'give each table a primary key or key_columns'::text;
    END IF;

    RETURN QUERY
    SELECT format('%s compacted. %s',
                  CASE WHEN topics IS NULL THEN 'By its topic_options, new topics are'
                       WHEN cardinality(topics) = 1 THEN format('Topic "%s" is', topics[1])
                       ELSE format('Topic "%s" and %s more are', topics[1], cardinality(topics) - 1) END,
                  array_to_string(losses, ' ')),
           format('Set cleanup.policy=delete; or %s.', array_to_string(cures, ', and '))
    WHERE losses IS NOT NULL;
END $$;

-- For ces.check_setup(), which contacts no broker: it goes by what the worker has seen.
CREATE FUNCTION ces_internal.compaction_risks() RETURNS TABLE (group_name text, detail text, advice text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- The library of an earlier release lacks the C function.
    IF ces_internal.version_problem() IS NOT NULL THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH exposed AS MATERIALIZED (
        SELECT g, CASE WHEN NOT o.compacts THEN ARRAY[seen.topic] END AS topics
        FROM ces.group_config AS g
        LEFT JOIN ces_internal.read_compacted_topics() AS seen ON seen.group_id = g.group_id
        CROSS JOIN LATERAL (
            SELECT coalesce(g.topic_options[array_position(g.topic_options, 'cleanup.policy') + 1] ~ 'compact', false)
        ) AS o (compacts)
        WHERE o.compacts OR seen.topic IS NOT NULL)
    SELECT (e.g).name, r.detail, r.advice FROM exposed AS e, ces_internal.compaction_risk(e.g, e.topics) AS r;
END $$;
