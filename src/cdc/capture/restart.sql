-- Lets capture go on after it has lost its place in the log.

-- Makes up for the DDL that ran while the guards were off.
CREATE FUNCTION ces_internal.resume_instance(i ces.capture_instance) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.lock_writers_out(i.source);
    PERFORM ces_internal.follow_source(i), ces_internal.connect_feed(i), ces_internal.apply_tracking(i.source);
END $$;

-- "slot_lsn" is as for begin_run().
CREATE FUNCTION ces_internal.resume_capture(slot_lsn pg_lsn DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.begin_run('cdc', slot_lsn);
    PERFORM ces_internal.forget_unrestored_instances();
    PERFORM ces_internal.lend_lsn_aggregates();
    PERFORM ces_internal.resume_instance(i) FROM ces.capture_instance AS i WHERE NOT ces_internal.is_dropped(i.source) ORDER BY i.name;
END $$;

CREATE FUNCTION ces_internal.restart_capture() RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    problem text := (SELECT s.problem FROM ces_internal.feature_state AS s WHERE s.name = 'cdc');
BEGIN
    PERFORM ces_internal.require_cdc();
    IF problem IS NULL THEN
        RAISE NOTICE 'change data capture has not lost its place, skipping';
        RETURN 0;
    END IF;

    PERFORM ces_internal.resume_capture(), ces_internal.end_watch();

    -- The gap lasts until now, since writers were let in until the locks above were had.
    INSERT INTO ces.gap (feature, reason, from_lsn, to_lsn)
    VALUES ('cdc', problem, coalesce((ces_internal.cdc_latest()).start_lsn, ces_internal.zero_lsn()),
            ces_internal.cdc_present_lsn());
    PERFORM ces_internal.mark_transaction();
    RAISE WARNING 'change data capture goes on from now, and has missed any changes made while it was stopped'
        USING HINT = 'ces.gap keeps the range. Consumers must load their tables again.';
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.restart_capture', 'to_configure',
    'let a stopped capture go on from now, with the gap on record in ces.gap');
