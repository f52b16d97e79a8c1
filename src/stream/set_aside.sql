-- Going on without what has stopped a stream group; see delivery/aside.c.

-- An event's records are for those who may read its table.  One of the outbox has no table.
CREATE FUNCTION ces_internal.may_see_set_aside(role oid, r ces.set_aside_request) RETURNS boolean STABLE
RETURN (r).object_name IS NULL
       OR coalesce(ces_internal.may_read_table(role, (r).relid),
                   (SELECT pg_has_role(role, oid, 'USAGE') FROM pg_roles WHERE rolname = (r).reader),
                   (SELECT rolsuper FROM pg_roles WHERE oid = role));

-- ces.set_aside_record is granted to the database's owner for the sake of pg_dump.  api/permissions.c
-- refuses it to a role for which this is true.
CREATE FUNCTION ces_internal.has_forbidden_records(role oid) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM ces.set_aside_record AS k LEFT JOIN ces.set_aside_request AS r USING (group_id, commit_lsn, sequence)
               WHERE r.group_id IS NULL OR NOT ces_internal.may_see_set_aside(role, r));

CREATE VIEW ces.set_aside_events AS
SELECT stream_group_name, object_name, commit_lsn, sequence, error, set_aside_at, record_number,
       CASE WHEN v.is_shown THEN key END AS key, CASE WHEN v.is_shown THEN value END AS value, scope
FROM ces.set_aside_request AS r LEFT JOIN ces.set_aside_record USING (group_id, commit_lsn, sequence)
CROSS JOIN ces_internal.may_see_set_aside((SELECT oid FROM pg_roles WHERE rolname = current_user), r) AS v (is_shown);
COMMENT ON VIEW ces.set_aside_events IS 'what was set aside instead of sent, with the Kafka records of the events that could be encoded';
GRANT SELECT ON ces.set_aside_events TO pg_database_owner;

-- The requests that a worker can still meet.
CREATE VIEW ces_internal.events_to_set_aside AS
SELECT r.group_id, l.lsn AS commit_lsn, r.sequence, r.scope, r.relid::oid, r.row_major, r.row_minor
FROM ces.set_aside_request AS r
CROSS JOIN ces_internal.lsn_position(r.commit_lsn) AS l (lsn)
WHERE r.commit_lsn = ces_internal.full_lsn('stream', l.lsn)
  AND l.lsn >= CASE r.scope WHEN 'snapshot row'
                            THEN (SELECT s.requested_lsn FROM ces_internal.unfinished_snapshots AS s
                                  WHERE (s.group_id, s.relid) = (r.group_id, r.relid::oid))
                            ELSE (SELECT recorded_lsn FROM ces_internal.feature_state WHERE name = 'stream') END;

-- A table that was gone when its event was set aside has no owner to go by.  But whoever chose the
-- destination was about to get these records.
CREATE FUNCTION ces_internal.store_set_aside(group_id uuid, lsn pg_lsn, sequence bigint, record_number integer,
                                             key bytea, value bytea) RETURNS void
BEGIN ATOMIC
    INSERT INTO ces.set_aside_record
    VALUES (group_id, ces_internal.full_lsn('stream', lsn), sequence, record_number, key, value)
    ON CONFLICT DO NOTHING;
    UPDATE ces.set_aside_request AS r SET reader = pg_get_userbyid(ces_internal.chooser_of(g)) FROM ces.group_config AS g
    WHERE (g.group_id, r.group_id, r.commit_lsn, r.sequence)
          = (store_set_aside.group_id, g.group_id, ces_internal.full_lsn('stream', lsn), store_set_aside.sequence)
      AND r.reader IS NULL AND g.chosen_by IS NOT NULL;
END;

-- Asking again for the same changes nothing.  The gap reaches from "from_lsn" to "lsn".
CREATE FUNCTION ces_internal.request_set_aside(g ces.group_config, scope text, relid oid, what text, from_lsn pg_lsn,
                                               lsn pg_lsn, sequence bigint, row_major pg_lsn DEFAULT NULL,
                                               row_minor bigint DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    table_name text := nullif(relid, 0)::regclass;
BEGIN
    PERFORM ces_internal.require_table_reader(g, relid, 'set aside an event of');
    INSERT INTO ces.set_aside_request
    SELECT g.group_id, ces_internal.full_lsn('stream', lsn), sequence, g.name, table_name, s.last_error, clock_timestamp(),
           scope, relid, row_major, row_minor, (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = relid)
    FROM ces.status AS s WHERE s.stream_group_name = g.name
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        INSERT INTO ces.gap (feature, name, object_name, reason, from_lsn, to_lsn)
        VALUES ('stream', g.name, table_name, what || ' was set aside; see ces.set_aside_events',
                ces_internal.full_lsn('stream', from_lsn), ces_internal.full_lsn('stream', lsn));
    END IF;
END $$;

CREATE FUNCTION ces_internal.set_aside_one(g ces.group_config) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    now_lsn pg_lsn := ces_internal.wal_end();
    i record;
    s record;
BEGIN
    SELECT * INTO i FROM ces_internal.incidents('stream') WHERE group_id = g.group_id ORDER BY in_snapshot, relid LIMIT 1;
    SELECT * INTO s FROM ces_internal.group_status() WHERE group_id = g.group_id AND state = 'stopped';

    IF i.in_row AND NOT i.in_snapshot THEN
        PERFORM ces_internal.request_set_aside(g, 'row', i.relid, format('event %s of this commit', i.sequence),
                                               i.row_major, i.row_major, i.sequence, i.row_major, i.row_minor);
    ELSIF i.in_row THEN
        -- The second half of a snapshot's row id is the row's ctid.
        PERFORM ces_internal.request_set_aside(g, 'snapshot row', i.relid,
                                               format('the snapshot''s row at ctid (%s,%s)', i.row_minor >> 16, i.row_minor & 65535),
                                               now_lsn, now_lsn, i.sequence, i.row_major, i.row_minor)
        WHERE NOT EXISTS (SELECT FROM ces_internal.events_to_set_aside AS r
                          WHERE (r.group_id, r.row_major, r.row_minor) = (g.group_id, i.row_major, i.row_minor));
    ELSIF NOT s.failed_in_snapshot AND s.failed_lsn IS NOT NULL THEN
        PERFORM ces_internal.request_set_aside(g, 'event', s.failed_relid, format('event %s of this commit', s.failed_sequence),
                                               s.failed_lsn, s.failed_lsn, s.failed_sequence);
    ELSE
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                                  format('stream group "%s" is not stopped at a change that its destination refuses', g.name),
                                  'See ces.status. To get past a row of a snapshot, call ces.cancel_snapshot().');
    END IF;
END $$;

-- The table may have left the group since.  One that has been dropped goes by its OID, as in the error.
CREATE FUNCTION ces_internal.set_aside_table(g ces.group_config, object_name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    member oid := CASE WHEN object_name ~ '^\s*[0-9]{1,10}\s*$' THEN object_name::oid
                       ELSE ces_internal.require_object(object_name)::oid END;
    s ces.status := (SELECT t FROM ces.status AS t WHERE t.stream_group_name = g.name);
    i record;
BEGIN
    IF s.state = 'streaming' THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                                  format('stream group "%s" is streaming, so nothing needs to be set aside', g.name),
                                  'To give up a table''s backlog all the same, pause the group first.');
    END IF;

    SELECT * INTO i FROM ces_internal.incidents('stream') WHERE group_id = g.group_id AND relid = member AND NOT in_snapshot;
    PERFORM ces_internal.request_set_aside(g, CASE WHEN FOUND THEN 'table rows' ELSE 'table events' END, member,
                                           'all that the table had waiting',
                                           coalesce(i.row_major, ces_internal.lsn_position(s.delivered_lsn)),
                                           ces_internal.wal_end(), 0, i.row_major, i.row_minor);
    PERFORM ces_internal.cancel_snapshots(g, member);
END $$;

CREATE FUNCTION ces_internal.set_aside_event(stream_group_name text, object_name text DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
BEGIN
    IF object_name IS NULL THEN
        PERFORM ces_internal.set_aside_one(g);
    ELSE
        PERFORM ces_internal.set_aside_table(g, object_name);
    END IF;
    UPDATE ces.group_config SET revision = revision + 1 WHERE group_id = g.group_id;
    PERFORM ces_internal.groups_changed();
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.set_aside_event', 'to_configure',
    'go on without the one event that has stopped a stream group, or without all that one of its tables has waiting');
