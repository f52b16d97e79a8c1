-- Shows a group's next events; see peek_sql.c.

-- "readable" is in order, and has 0 for the events that belong to no table.
CREATE FUNCTION ces_internal.read_next_records(group_id uuid, lsn pg_lsn, sent bigint, max_events integer, deadline timestamptz,
                                               reads_all boolean, readable oid[])
RETURNS TABLE (commit_lsn bytea, sequence bigint, object_name text, topic text, key bytea, value bytea, is_cloud_event boolean)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_peek';

-- Turns the layers of a CloudEvent, which are strings of JSON, into objects.
CREATE FUNCTION ces_internal.unwrapped_event(envelope jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    data jsonb := (envelope->>'data')::jsonb;
BEGIN
    IF envelope->>'operation' IN ('INS', 'UPD', 'DEL') THEN
        data := jsonb_set(data, '{eventrow}', jsonb_build_object('old', (data#>>'{eventrow, old}')::jsonb,
                                                                 'current', (data#>>'{eventrow, current}')::jsonb));
    END IF;
    RETURN jsonb_set(envelope, '{data}', data);
END $$;

CREATE FUNCTION ces_internal.peek(stream_group_name text, max_events integer DEFAULT 10, timeout interval DEFAULT '10 s')
RETURNS TABLE (commit_lsn bytea, sequence bigint, object_name text, topic text, key text, event jsonb)
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
    reader oid := ces_internal.caller();
    is_superuser boolean := (SELECT rolsuper FROM pg_roles WHERE oid = reader);
    is_owner boolean := pg_has_role(reader, 'pg_database_owner', 'USAGE');
    readable oid[] := ARRAY(SELECT 0::oid WHERE is_owner
                            UNION ALL
                            SELECT c.oid FROM pg_class AS c
                            WHERE NOT is_superuser AND c.relkind IN ('r', 'p') AND ces_internal.may_read_table(reader, c.oid)
                            ORDER BY 1);
    problem text := (SELECT f.problem FROM ces_internal.feature_state AS f WHERE f.name = 'stream');
    lsn pg_lsn;
    sent bigint;
BEGIN
    PERFORM ces_internal.in_range(coalesce(max_events, 0), 'max_events', 1, 100000, NULL);
    PERFORM ces_internal.require_table_reader(g, relid, 'peek at') FROM ces.group_member
    WHERE group_id = g.group_id AND NOT is_superuser;
    IF NOT is_owner AND NOT EXISTS (SELECT FROM ces.group_member WHERE group_id = g.group_id) THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('permission denied to peek at stream group "%s", which has no tables', g.name),
                                  'Only the database''s owner may do this.');
    ELSIF problem IS NOT NULL THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL, 'there is no backlog to peek at, because ' || problem,
                                  'ces.status says how to go on.');
    END IF;
    IF EXISTS (SELECT FROM ces_internal.unfinished_snapshots WHERE group_id = g.group_id) THEN
        RAISE NOTICE 'stream group "%" also has a snapshot to send, whose rows are not shown', g.name;
    END IF;

    SELECT d.lsn, coalesce(p.sequence, 0) INTO lsn, sent
    FROM ces_internal.group_state AS s CROSS JOIN ces_internal.lsn_position(s.delivered_lsn) AS d (lsn)
    LEFT JOIN ces.progress AS p ON p.id = s.group_id AND p.lsn = d.lsn
    WHERE s.group_id = g.group_id;

    RETURN QUERY
    SELECT r.commit_lsn, r.sequence, r.object_name, r.topic, convert_from(r.key, 'UTF8'),
           CASE WHEN r.is_cloud_event THEN ces_internal.unwrapped_event(v.value) ELSE v.value END
    FROM ces_internal.read_next_records(g.group_id, lsn, sent, max_events, coalesce(clock_timestamp() + timeout, 'infinity'),
                                        is_superuser, readable) AS r,
         LATERAL (SELECT convert_from(r.value, 'UTF8')::jsonb) AS v (value);
END $$;
CALL ces_internal.publish('ces.peek', 'by_anyone',
    'show the events that a stream group would send next, to those who may read its tables; consumes nothing');
