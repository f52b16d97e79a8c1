-- What DROP EXTENSION does first.

-- The guards call this, with a library of any release.  ces.gap is about to go, so the warnings are
-- all that is left of what was given up.
CREATE FUNCTION ces_internal.end_tracking() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    end_lsn pg_lsn := ces_internal.wal_end();
    deadline timestamptz := clock_timestamp() + '2 s';
    g ces.group_config;
BEGIN
    FOR g IN SELECT * FROM ces.group_config ORDER BY name LOOP
        PERFORM ces_internal.drain_group(g, end_lsn, deadline, is_recorded => false);
        PERFORM ces_internal.abandon_snapshots(g, is_recorded => false);
    END LOOP;
    PERFORM ces_internal.abandon_capture(is_recorded => false);
    PERFORM ces_internal.restore_identity(relid) FROM ces.tracked_relation;
    DELETE FROM ces.watch;
    PERFORM ces_internal.end_watch();

    -- The statement would lock these one by one.
    IF ces_internal.version_problem() IS NULL THEN
        PERFORM ces_internal.claim_whole_table(d.objid)
        FROM pg_depend AS d JOIN pg_extension AS e ON (d.refclassid, d.refobjid) = (e.tableoid, e.oid)
        WHERE e.extname = 'ces' AND d.classid = 'pg_class'::regclass;
        PERFORM ces_internal.claim_whole_table(change_table) FROM ces.capture_instance;
        PERFORM ces_internal.take_claims();
    END IF;
END $$;
