-- Restarting streaming after its slot was lost or the database copied.

-- Gives streaming a new slot.  In what may be a copy, each group then waits to be named.
CREATE FUNCTION ces_internal.restart_run(problem text, may_be_copy boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    names text[];
    positions bytea[];
    first_lsn pg_lsn;
BEGIN
    SELECT array_agg(s.stream_group_name), array_agg(s.delivered_lsn) INTO names, positions FROM ces.status AS s;
    first_lsn := ces_internal.begin_run('stream');
    PERFORM ces_internal.end_watch();

    INSERT INTO ces.gap (feature, name, reason, from_lsn, to_lsn)
    SELECT 'stream', name, problem, position, CASE WHEN NOT may_be_copy THEN ces_internal.full_lsn('stream', first_lsn) END
    FROM unnest(names, positions) AS s(name, position);
    UPDATE ces.group_config SET suspended = true WHERE may_be_copy;
    PERFORM ces_internal.renumber_columns() WHERE may_be_copy;
    UPDATE ces.snapshot_cursor SET leaf = 0, after = NULL, rows_done = 0, start_lsn = NULL, halt_lsn = NULL
    WHERE finished_at IS NULL;
END $$;

CREATE FUNCTION ces_internal.restart_stream(stream_group_name text DEFAULT NULL, destination_location text DEFAULT NULL,
                                            snapshot ces.flag DEFAULT 0) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    f ces_internal.feature_state := (SELECT s FROM ces_internal.feature_state AS s WHERE s.name = 'stream');
    named ces.group_config;
    g ces.group_config;
    has_lost_claim boolean := false;
BEGIN
    PERFORM ces_internal.require_streaming();
    IF stream_group_name IS NOT NULL OR destination_location IS NOT NULL THEN
        named := ces_internal.find_group(stream_group_name);
        has_lost_claim := destination_location IS NOT NULL AND ces_internal.has_lost_claim(named);
    END IF;

    IF destination_location IS NULL AND EXISTS (
        SELECT FROM ces.group_config AS c
        WHERE c.group_id = coalesce(named.group_id, c.group_id) AND (f.may_be_copy OR (c.suspended AND f.problem IS NULL)))
    THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                                  'this database may be a copy, so each stream group must be given its destination again',
                                  'Call ces.restart_stream(stream_group_name, destination_location) for each group. Two databases that feed one topic would corrupt its consumers.');
    ELSIF f.problem IS NULL AND named.suspended IS NOT TRUE AND NOT has_lost_claim THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL, 'there is nothing to restart',
                                  'This is for a lost slot or a copied database; ces.status says what a group needs.');
    END IF;

    IF f.problem IS NOT NULL THEN
        PERFORM ces_internal.restart_run(f.problem, f.may_be_copy);
    END IF;
    IF destination_location IS NOT NULL THEN
        PERFORM ces_internal.alter_stream_group(stream_group_name, destination_location => destination_location);
        PERFORM ces_internal.renew_claim(named, has_lost_claim) WHERE has_lost_claim OR named.suspended OR f.may_be_copy;
        UPDATE ces.group_config SET suspended = false WHERE group_id = named.group_id;
        UPDATE ces.gap SET to_lsn = ces_internal.full_lsn('stream', ces_internal.wal_end())
        WHERE feature = 'stream' AND name = named.name AND to_lsn IS NULL;
    END IF;

    FOR g IN SELECT * FROM ces.group_config WHERE NOT suspended AND (f.problem IS NOT NULL OR group_id = named.group_id) LOOP
        PERFORM ces_internal.require_table_owner(relid), ces_internal.start_snapshot(g, relid) FROM ces.group_member
        WHERE group_id = g.group_id AND snapshot::boolean ORDER BY ordinal;
        PERFORM ces_internal.resume_patterns(g);
    END LOOP;
    PERFORM ces_internal.groups_changed();
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.restart_stream', 'to_configure',
    'go on streaming from now, after the slot was lost or the database copied; the gap stays in ces.gap');

-- A data directory that has gone to another file system cannot be told from a copy.
CREATE FUNCTION ces_internal.confirm_move() RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.require_streaming();
    IF NOT (SELECT may_have_moved FROM ces_internal.feature_state WHERE name = 'stream') THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                                  'streaming is not stopped because of a copied data directory',
                                  'ces.status says what a group needs.');
    END IF;
    PERFORM ces_internal.adopt_slot('stream'), ces_internal.groups_changed();
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.confirm_move', 'to_configure',
    'go on streaming, with the backlog, from a data directory that was taken for a copy but is the only one');
