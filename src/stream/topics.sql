-- Keeps tables from landing on one topic, or on topics that a broker cannot tell apart, by accident.
--
-- ces.tracker has each streamed table's topic as it was meant, before any character is replaced.
-- Two tables that are meant to share a topic may.  Two that are not collide if their keys are equal.

CREATE FUNCTION ces_internal.meant_topic(pattern text, relid regclass) RETURNS text STABLE
RETURN (SELECT replace(replace(pattern, '{schema}', n.nspname), '{table}', c.relname)
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = relid);

-- What a topic cannot have becomes "_", which Kafka takes for ".".  Event Hubs also ignores case.
CREATE FUNCTION ces_internal.topic_key(g ces.group_config, meant text) RETURNS text IMMUTABLE
RETURN left(regexp_replace(CASE WHEN (g).destination_type = 'Kafka' THEN meant ELSE lower(meant COLLATE "C") END,
                           '[^A-Za-z0-9-]', '_', 'g'), 249);

CREATE FUNCTION ces_internal.record_topic(g ces.group_config, member regclass) RETURNS ces.tracker
LANGUAGE plpgsql AS $$
DECLARE
    meant text := ces_internal.meant_topic(g.topic, member);
    t ces.tracker;
BEGIN
    UPDATE ces.tracker SET topic = meant, topic_key = ces_internal.topic_key(g, meant)
    WHERE relid = member AND feature = 'stream' AND name = g.name RETURNING * INTO t;
    RETURN t;
END $$;

-- Thousands of tables may share a topic, so the index is searched on each side of it.  Under
-- {schema}_{table}, even the topic that was meant can be another table's.
CREATE FUNCTION ces_internal.check_topic(g ces.group_config, t ces.tracker) RETURNS void
LANGUAGE plpgsql STABLE SET enable_seqscan = off SET jit = off AS $$
DECLARE
    rival record;
BEGIN
    -- Only options give a side topic a name that a table's could have, and an earlier library knows neither.
    IF g.format_options IS NOT NULL THEN
        PERFORM ces_internal.fail('duplicate_object', NULL,
                                  format('topic "%s" of table %s would collide with topic "%s" of stream group "%s" itself',
                                         t.topic, t.relid, side, g.name),
                                  'Name that topic otherwise in format_options, or give the group another location.')
        FROM unnest(ces_internal.read_side_topics(g.group_id, true)) AS side WHERE ces_internal.topic_key(g, side) = t.topic_key;
    END IF;
    FOR rival IN
        SELECT * FROM ces.tracker WHERE topic_key = t.topic_key AND topic < t.topic
        UNION ALL
        SELECT * FROM ces.tracker WHERE topic_key = t.topic_key AND topic > t.topic
        UNION ALL
        SELECT * FROM ces.tracker AS o
        WHERE g.topic LIKE '%{schema}%' AND g.topic LIKE '%{table}%' AND topic_key = t.topic_key AND topic = t.topic
          AND relid <> t.relid AND (SELECT c.topic FROM ces.group_config AS c WHERE c.name = o.name) = g.topic
    LOOP
        PERFORM ces_internal.fail('duplicate_object', NULL,
                                  format('topic "%s" of table %s would collide with topic "%s" of table %s in stream group "%s"',
                                         t.topic, t.relid, rival.topic, rival.relid, c.name),
                                  'A character that a topic cannot have becomes "_", and Kafka counts "." and "_" as the same. '
                                  'Stream one of the tables through a group with another topic.')
        FROM ces.group_config AS c
        WHERE c.name = rival.name AND string_to_array(c.brokers, ',') && string_to_array(g.brokers, ',');
    END LOOP;
END $$;

-- Call this when a table joins a group, or its name changes.
CREATE FUNCTION ces_internal.take_topic(g ces.group_config, member regclass, must_be_free boolean DEFAULT true)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    t ces.tracker := ces_internal.record_topic(g, member);
BEGIN
    PERFORM ces_internal.check_topic(g, t) WHERE must_be_free;
END $$;

-- Call this when the group's location changes.
CREATE FUNCTION ces_internal.take_topics(g ces.group_config) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.take_topic(g, relid, false) FROM ces.group_member WHERE group_id = g.group_id;
    PERFORM ces_internal.check_topic(g, t) FROM ces.tracker AS t WHERE t.feature = 'stream' AND t.name = g.name;
END $$;
