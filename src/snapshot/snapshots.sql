-- Starts, cancels and shows snapshots, which send a table's existing rows.

-- A request no longer counts once its table leaves the group.
CREATE VIEW ces_internal.snapshots AS
SELECT r.*, c.leaf, c.after, coalesce(c.rows_done, 0) AS rows_done, c.finished_at
FROM ces.snapshot_request AS r
JOIN ces.group_member AS m ON m.relid = r.relid::regclass AND m.group_id = r.group_id AND m.table_id = r.table_id
LEFT JOIN ces.snapshot_cursor AS c ON (c.group_id, c.relid, c.snapshot_id) = (r.group_id, r.relid, r.snapshot_id);

CREATE VIEW ces_internal.unfinished_snapshots AS
SELECT * FROM ces_internal.snapshots WHERE finished_at IS NULL AND NOT cancelled ORDER BY requested_lsn;

CREATE VIEW ces.snapshot_progress AS
SELECT g.name AS stream_group_name,
       s.relid::regclass AS object_name,
       CASE WHEN s.finished_at IS NOT NULL THEN 'done'
            WHEN s.cancelled THEN 'cancelled'
            WHEN s.leaf IS NULL THEN 'waiting'
            ELSE 'running'
       END AS state,
       s.rows_done,
       CASE WHEN s.finished_at IS NOT NULL THEN s.rows_done
            ELSE greatest(s.rows_done,
                          (SELECT sum(CASE WHEN c.reltuples >= 0 THEN c.reltuples ELSE pg_stat_get_live_tuples(c.oid) END)
                           FROM pg_class AS c
                           WHERE c.oid IN (SELECT ces_internal.family(s.relid)) AND c.relkind = 'r')::bigint)
       END AS rows_estimate,
       s.requested_at,
       s.finished_at,
       s.caused_by
FROM ces_internal.snapshots AS s JOIN ces.group_config AS g USING (group_id);
COMMENT ON VIEW ces.snapshot_progress IS 'the latest snapshot of each streamed table: rows acknowledged, and an estimate of all';
GRANT SELECT ON ces.snapshot_progress TO pg_database_owner, pg_monitor;

CREATE FUNCTION ces_internal.record_snapshot(group_id uuid, relid oid, snapshot_id uuid, leaf oid, after bytea,
                                             rows_done bigint, is_done boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ces.snapshot_cursor AS c WHERE (c.group_id, c.relid) = (record_snapshot.group_id, record_snapshot.relid);
    INSERT INTO ces.snapshot_cursor
    VALUES (group_id, relid, snapshot_id, leaf, CASE WHEN NOT is_done THEN nullif(after, '') END, rows_done,
            CASE WHEN is_done THEN clock_timestamp() END);
END $$;

-- The worker clears away its own rows; a session that did would make it wait for the commit.
CREATE FUNCTION ces_internal.forget_dropped_groups() RETURNS void
BEGIN ATOMIC
    DELETE FROM ces.snapshot_cursor AS c WHERE NOT EXISTS (SELECT FROM ces.group_config AS g WHERE g.group_id = c.group_id);
    DELETE FROM ces.progress AS p
    WHERE p.id <> p.run_id AND NOT EXISTS (SELECT FROM ces.group_config AS g WHERE g.group_id = p.id)
      AND p.run_id = (SELECT f.run_id FROM ces.feature AS f WHERE f.name = 'stream');
END;

-- A snapshot of the table that is still running starts over.
CREATE FUNCTION ces_internal.start_snapshot(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.begin_mirroring(g, member);
    DELETE FROM ces.snapshot_request WHERE group_id = g.group_id AND relid = member;
    INSERT INTO ces.snapshot_request
    SELECT group_id, relid, table_id, gen_random_uuid(), ces_internal.wal_end(), clock_timestamp(), false
    FROM ces.group_member WHERE relid = member AND group_id = g.group_id;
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

CREATE FUNCTION ces_internal.snapshot(stream_group_name text, object_name text DEFAULT NULL) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
    member regclass;
BEGIN
    PERFORM ces_internal.hold_members(g) WHERE object_name IS NULL;
    FOR member IN SELECT * FROM ces_internal.chosen_members(g, object_name) LOOP
        PERFORM ces_internal.require_table_owner(member);
        PERFORM ces_internal.start_snapshot(g, member);
    END LOOP;
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.snapshot', 'to_configure',
    'send the existing rows of one of a stream group''s tables, or of all, while live changes keep flowing');

-- Cancels the snapshot of one table, or with NULL all of the group's.
CREATE FUNCTION ces_internal.cancel_snapshots(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.hold_members(g) WHERE member IS NULL;
    PERFORM ces_internal.abandon_snapshots(g, member, cause => 'the snapshot was cancelled when it');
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
