-- Starts, cancels and shows snapshots, which send a table's existing rows.

-- A request no longer counts once its table leaves the group.
CREATE VIEW ces_internal.member_snapshots AS
SELECT r.*, c.leaf, c.after, coalesce(c.rows_done, 0) AS rows_done, c.finished_at,
       c.start_lsn, c.halt_lsn, c.definition, c.files, m.ddl_events,
       r.replaces_changes_from IS NOT NULL
       AND NOT EXISTS (SELECT FROM ces.snapshot_cursor AS k
                       WHERE (k.group_id, k.relid, k.table_id) = (r.group_id, r.relid, r.table_id)) AS is_awaited
FROM ces.snapshot_request AS r
JOIN ces.group_member AS m ON m.relid = r.relid::regclass AND m.group_id = r.group_id AND m.table_id = r.table_id
LEFT JOIN ces.snapshot_cursor AS c ON (c.group_id, c.relid, c.snapshot_id) = (r.group_id, r.relid, r.snapshot_id);

-- A table that is dropped while ces is not loaded stays a member.
CREATE VIEW ces_internal.snapshots AS
SELECT * FROM ces_internal.member_snapshots AS s WHERE EXISTS (SELECT FROM pg_class WHERE oid = s.relid OFFSET 0);

CREATE VIEW ces_internal.awaited_tables AS
SELECT group_id, relid, replaces_changes_from FROM ces_internal.member_snapshots
WHERE is_awaited AND finished_at IS NULL AND NOT cancelled;

CREATE VIEW ces_internal.unfinished_snapshots AS
SELECT * FROM ces_internal.snapshots WHERE finished_at IS NULL AND NOT cancelled ORDER BY requested_lsn;

-- This finds partitions without locking them, as a locked one may be just what a snapshot waits for.
CREATE VIEW ces.snapshot_progress AS
SELECT g.name AS stream_group_name,
       s.relid::regclass AS object_name,
       CASE WHEN s.finished_at IS NOT NULL THEN 'done'
            WHEN s.cancelled THEN 'cancelled'
            WHEN s.leaf IS NULL OR s.leaf = 0 AND coalesce(s.start_lsn, s.halt_lsn) IS NULL THEN 'waiting'
            ELSE 'running'
       END AS state,
       s.rows_done,
       CASE WHEN s.finished_at IS NOT NULL THEN s.rows_done
            ELSE greatest(s.rows_done,
                          (WITH RECURSIVE heir (relid) AS (SELECT s.relid UNION SELECT inhrelid FROM pg_inherits, heir WHERE inhparent = heir.relid)
                           SELECT sum(CASE WHEN c.reltuples >= 0 THEN c.reltuples ELSE pg_stat_get_live_tuples(c.oid) END)
                           FROM pg_class AS c
                           WHERE c.oid = ANY (ARRAY(TABLE heir)) AND c.relkind = 'r')::bigint)
       END AS rows_estimate,
       s.requested_at,
       s.finished_at,
       s.caused_by,
       s.exact,
       s.row_filter IS NOT NULL AS is_partial
FROM ces_internal.snapshots AS s JOIN ces.group_config AS g USING (group_id);
COMMENT ON VIEW ces.snapshot_progress IS 'the latest snapshot of each streamed table: rows acknowledged, and an estimate of all';
GRANT SELECT ON ces.snapshot_progress TO pg_database_owner, pg_monitor;

-- Whether a consumer can tell the table's rows apart, and they can be read in the order of that key.
CREATE FUNCTION ces_internal.converges_by_key(m ces.group_member) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_index AS x JOIN pg_class AS i ON i.oid = x.indexrelid JOIN pg_am AS am ON am.oid = i.relam
                   WHERE x.indrelid = m.relid AND ces_internal.is_table_key(x) AND am.amname = 'btree')
           AND ces_internal.has_record_key(m)
           AND NOT EXISTS (SELECT FROM pg_inherits JOIN pg_class AS c ON c.oid = inhparent
                           WHERE inhparent = m.relid AND c.relkind = 'r');
END $$;

-- Returns whether a new snapshot is to be exact.  One that takes the place of an unfinished one stays as that was.
CREATE FUNCTION ces_internal.chosen_exactness(g ces.group_config, m ces.group_member, former ces_internal.snapshots,
                                              exact boolean) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF ces_internal.converges_by_key(m) THEN
        RETURN coalesce(exact, former.finished_at IS NULL AND coalesce(former.exact, g.encoding LIKE 'Debezium%'));
    ELSIF NOT exact THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('a snapshot of table %s must be exact', m.relid),
                                  'It has no key by which its rows and its changes could converge. Leave out exact.');
    END IF;
    RETURN true;
END $$;

-- Call this before a table leaves its group, or stops being awaited other than at its halt.  The changes that were
-- passed over must be passed over again after a crash, or the other events of their transactions would be renumbered.
CREATE FUNCTION ces_internal.note_interruption(m ces.group_member) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ces.interruption
    VALUES (m.group_id, m.relid, ces_internal.wal_end(), m.table_id, pg_current_xact_id(),
            (SELECT replaces_changes_from FROM ces_internal.awaited_tables WHERE group_id = m.group_id AND relid = m.relid::oid));
END $$;

-- A snapshot of the table that is still running starts over.  "is_added" says that the table has just joined the group.
CREATE FUNCTION ces_internal.start_snapshot(g ces.group_config, member regclass, row_filter text DEFAULT NULL,
                                            exact boolean DEFAULT NULL, is_added boolean DEFAULT false,
                                            mirrors boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    m ces.group_member;
    part ces.group_member;
    former ces_internal.snapshots;
    is_running boolean;
BEGIN
    PERFORM ces_internal.begin_mirroring(g, member) WHERE mirrors;
    SELECT * INTO m FROM ces.group_member WHERE relid = member AND group_id = g.group_id;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT * INTO former FROM ces_internal.snapshots WHERE group_id = g.group_id AND relid = member;
    is_running := former.finished_at IS NULL AND former.cancelled IS FALSE;
    exact := ces_internal.chosen_exactness(g, m, former, exact);

    IF row_filter IS NOT NULL THEN
        IF NOT (m.ddl_events OR m.key_columns IS NOT NULL OR ces_internal.converges_by_key(m)) THEN
            PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                                      format('cannot take a partial snapshot of table %s, which has no key', member),
                                      'A consumer would take it for the whole table. Stream the table with ddl_events => 1, whose markers tell the two apart.');
        END IF;
        part.relid := member;
        part := ces_internal.with_numbers(ces_internal.with_filter(part, row_filter));
        IF is_running AND former.row_filter IS DISTINCT FROM part.row_filter THEN
            PERFORM ces_internal.fail('object_in_use', NULL,
                                      format('another snapshot of table %s is under way in stream group "%s"', member, g.name),
                                      'A partial one would leave its rows unsent. Wait for it, or call ces.cancel_snapshot().');
        END IF;
    END IF;

    -- A table that leaves and joins in one transaction must miss no change, as rows cannot show a delete.
    is_added := is_added AND NOT EXISTS (SELECT FROM ces.interruption WHERE group_id = g.group_id AND relid = member::oid
                                                                        AND transaction_id = pg_current_xact_id());
    PERFORM ces_internal.note_interruption(m) WHERE former.is_awaited AND NOT exact;
    DELETE FROM ces.snapshot_request WHERE group_id = g.group_id AND relid = member;
    INSERT INTO ces.snapshot_request (group_id, relid, table_id, snapshot_id, requested_lsn, requested_at, cancelled, exact,
                                      replaces_changes_from, row_filter, filter_columns, filter_numbers)
    VALUES (g.group_id, member, m.table_id, gen_random_uuid(), ces_internal.wal_end(), clock_timestamp(), false, exact,
            CASE WHEN exact AND is_added THEN ces_internal.wal_end()
                 WHEN exact AND is_running THEN former.replaces_changes_from END,
            part.row_filter, part.filter_columns, part.filter_numbers);
    PERFORM ces_internal.notify_workers();
END $$;

-- Returns the group's table of that name, or all of its tables for NULL.
CREATE FUNCTION ces_internal.chosen_members(g ces.group_config, object_name text) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    member regclass;
BEGIN
    IF object_name IS NULL THEN
        RETURN QUERY SELECT relid FROM ces.group_member WHERE group_id = g.group_id ORDER BY ordinal;
        RETURN;
    END IF;

    member := ces_internal.require_object(object_name);
    IF NOT EXISTS (SELECT FROM ces.group_member WHERE relid = member AND group_id = g.group_id) THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_NOT_IN_GROUP,
                                  format('table %s is not in stream group "%s"', member, g.name),
                                  'Add it with sys.sp_add_object_to_event_stream_group(..., snapshot => 1).');
    END IF;
    RETURN NEXT member;
END $$;

CREATE FUNCTION ces_internal.snapshot(stream_group_name text, object_name text DEFAULT NULL, row_filter text DEFAULT NULL,
                                      exact ces.flag DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
    member regclass;
BEGIN
    PERFORM ces_internal.hold_members(g) WHERE object_name IS NULL;
    FOR member IN SELECT * FROM ces_internal.chosen_members(g, object_name) LOOP
        PERFORM ces_internal.require_table_owner(member);
        PERFORM ces_internal.start_snapshot(g, member, row_filter, exact::boolean);
    END LOOP;
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.snapshot', 'to_configure',
    'send the existing rows of one of a stream group''s tables, or of all, in order with their changes');

-- Cancels the snapshot of one table, or with NULL all of the group's.
CREATE FUNCTION ces_internal.cancel_snapshots(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.hold_members(g) WHERE member IS NULL;
    PERFORM ces_internal.abandon_snapshots(g, member, cause => 'the snapshot was cancelled when it');
    PERFORM ces_internal.note_interruption(m)
    FROM ces_internal.awaited_tables AS a JOIN ces.group_member AS m ON m.group_id = a.group_id AND m.relid = a.relid::regclass
    WHERE a.group_id = g.group_id AND a.relid = coalesce(member, a.relid);
    UPDATE ces.snapshot_request SET cancelled = true WHERE group_id = g.group_id AND relid = coalesce(member, relid);
    PERFORM ces_internal.notify_workers();
END $$;

CREATE FUNCTION ces_internal.cancel_snapshot(stream_group_name text, object_name text DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
BEGIN
    PERFORM ces_internal.cancel_snapshots(g, (SELECT * FROM ces_internal.chosen_members(g, object_name) WHERE object_name IS NOT NULL));
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.cancel_snapshot', 'to_configure',
    'stop sending the existing rows of one of a stream group''s tables, or of all');
