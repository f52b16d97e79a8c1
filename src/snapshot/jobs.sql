-- What the stream workers read and write about snapshots.

-- A partition's rows go under its parent's name if the group has both, and markers would then speak for too many.
CREATE VIEW ces_internal.snapshot_jobs AS
SELECT s.*, h.halted_at, h.max_record_bytes, h.view_xmin, h.view,
       s.ddl_events AND NOT EXISTS (SELECT FROM pg_partition_ancestors(s.relid) AS a
                                    JOIN ces.group_member AS m ON m.relid = a.relid AND m.group_id = s.group_id
                                    WHERE a.relid <> s.relid::regclass) AS has_markers,
       s.row_filter IS NULL AND NOT EXISTS (SELECT FROM ces_internal.events_to_set_aside AS e
                                            WHERE (e.group_id, e.relid, e.scope) = (s.group_id, s.relid, 'snapshot row')) AS is_whole
FROM ces_internal.unfinished_snapshots AS s
LEFT JOIN ces.snapshot_halt AS h ON (h.group_id, h.lsn) = (s.group_id, s.halt_lsn)
ORDER BY s.requested_lsn;

-- The changes that are no events.  The session that noted an interruption may not have seen the table's halt.
CREATE VIEW ces_internal.awaited_ranges AS
SELECT group_id, relid, replaces_changes_from AS from_lsn, NULL::pg_lsn AS until_lsn FROM ces_internal.awaited_tables
UNION ALL
SELECT group_id, relid, awaited_from, lsn FROM ces.interruption AS i
WHERE awaited_from IS NOT NULL
  AND NOT EXISTS (SELECT FROM ces.snapshot_cursor AS c WHERE (c.group_id, c.relid, c.table_id) = (i.group_id, i.relid, i.table_id));

-- A zero stands for NULL in the positions.  An awaited table stays so only if is_awaited is true.
CREATE FUNCTION ces_internal.record_snapshot(group_id uuid, relid oid, snapshot_id uuid, leaf oid, after bytea,
                                             rows_done bigint, is_done boolean, is_awaited boolean, start_lsn pg_lsn,
                                             halt_lsn pg_lsn, definition bigint, files oid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ces.snapshot_cursor AS c WHERE (c.group_id, c.relid) = (record_snapshot.group_id, record_snapshot.relid);
    INSERT INTO ces.snapshot_cursor
    VALUES (group_id, relid, snapshot_id, leaf, CASE WHEN NOT is_done THEN nullif(after, '') END, rows_done,
            CASE WHEN is_done THEN clock_timestamp() END,
            (SELECT r.table_id FROM ces.snapshot_request AS r
             WHERE (r.group_id, r.relid) = (record_snapshot.group_id, record_snapshot.relid) AND NOT is_awaited),
            nullif(start_lsn, '0/0'),
            CASE WHEN NOT is_done THEN nullif(halt_lsn, '0/0') END, definition, CASE WHEN NOT is_done THEN files END);
END $$;

CREATE FUNCTION ces_internal.record_halt(group_id uuid, lsn pg_lsn, halted_at timestamptz, max_record_bytes bigint,
                                         view_xmin xid, view bytea) RETURNS void
BEGIN ATOMIC
    DELETE FROM ces.snapshot_halt AS h WHERE h.group_id = record_halt.group_id;
    INSERT INTO ces.snapshot_halt VALUES (group_id, lsn, halted_at, max_record_bytes, view_xmin, view);
END;

-- Returns the key and the payload of the record of ces.control that would make this marker.
CREATE FUNCTION ces_internal.snapshot_marker(relid oid, operation text, snapshot_id uuid, start_lsn text,
                                             is_exact boolean, is_whole boolean, OUT key text, OUT payload text)
LANGUAGE plpgsql AS $$
DECLARE
    names text[] := (pg_identify_object_as_address('pg_class'::regclass, relid, 0)).object_names;
BEGIN
    key := array_to_json(names);
    payload := jsonb_build_object('db', current_database(), 'schema', names[1], 'tbl', names[2], 'operation', operation,
                                  'snapshot_id', snapshot_id, 'startlsn', start_lsn, 'exact', is_exact, 'whole', is_whole);
END $$;

-- The worker clears away its own rows; a session that did would make it wait for the commit.
CREATE FUNCTION ces_internal.forget_leftovers() RETURNS void
BEGIN ATOMIC
    DELETE FROM ces.snapshot_cursor AS c WHERE NOT EXISTS (SELECT FROM ces.group_config AS g WHERE g.group_id = c.group_id);
    DELETE FROM ces.snapshot_halt AS h
    WHERE NOT EXISTS (SELECT FROM ces_internal.unfinished_snapshots AS s WHERE (s.group_id, s.halt_lsn) = (h.group_id, h.lsn));
    DELETE FROM ces.interruption AS i
    WHERE i.lsn <= (SELECT p.lsn FROM ces.progress AS p JOIN ces.feature AS f ON f.run_id = p.id WHERE f.name = 'stream');
    DELETE FROM ces.progress AS p
    WHERE p.id <> p.run_id AND NOT EXISTS (SELECT FROM ces.group_config AS g WHERE g.group_id = p.id)
      AND p.run_id = (SELECT f.run_id FROM ces.feature AS f WHERE f.name = 'stream');
END;
