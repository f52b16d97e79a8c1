-- Takes streaming and capture through pg_upgrade, which keeps no WAL, and before version 17 no slot.
--
-- prepare_upgrade() locks the writers out, waits until all that they wrote has been delivered and
-- captured, and drops the slots.  In the same transaction it begins to watch the tables; see
-- catalog/watch.sql.  finish_upgrade() makes new slots, and records a gap only for a table that has
-- changed in between.  It does not care whether an upgrade took place, so it also calls one off.

-- Both routines must see what committed while they waited.
CREATE FUNCTION ces_internal.require_read_committed() RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM ces_internal.fail('invalid_transaction_state', NULL, 'this call needs the isolation level READ COMMITTED',
                                  'Make it in a transaction that starts with BEGIN ISOLATION LEVEL READ COMMITTED.');
    END IF;
END $$;

CREATE FUNCTION ces_internal.drain_streaming(deadline timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL,
                              format('cannot prepare for an upgrade while stream group "%s" is %s', stream_group_name, state),
                              coalesce('The reason: ' || last_error, 'Resume it, or drop it, so that it leaves no backlog.'))
    FROM ces.status WHERE state IN ('paused', 'stopped') ORDER BY stream_group_name;
    IF NOT ces_internal.wait_for('stream', ces_internal.wal_end(), deadline, NULL, with_snapshots => true) THEN
        PERFORM ces_internal.fail_to_drain();
    END IF;
END $$;

CREATE FUNCTION ces_internal.fail_to_drain() RETURNS void STABLE
RETURN ces_internal.fail('query_canceled', NULL, 'could not deliver and capture the backlog in time',
                         'Nothing has changed. See ces.status, ces.snapshot_progress and ces.capture_status, or give a longer timeout.');

CREATE FUNCTION ces_internal.drain(features text[], deadline timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.drain_streaming(deadline) WHERE 'stream' = ANY (features);
    IF 'cdc' = ANY (features) AND NOT ces_internal.cdc_catch_up(deadline) THEN
        PERFORM ces_internal.fail_to_drain();
    END IF;
END $$;

-- The stream worker stores its gaps and the ends of its snapshots only along with its position.
CREATE FUNCTION ces_internal.await_stream_record(lsn pg_lsn, deadline timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WHILE (SELECT recorded_lsn < lsn FROM ces_internal.feature_state WHERE name = 'stream')
          OR EXISTS (SELECT FROM ces.snapshot_progress WHERE state IN ('waiting', 'running')) LOOP
        IF NOT ces_internal.wait_for('stream', ces_internal.wal_end(), deadline, NULL) OR clock_timestamp() > deadline THEN
            PERFORM ces_internal.fail_to_drain();
        END IF;
        PERFORM pg_sleep(0.02);
    END LOOP;
END $$;

CREATE FUNCTION ces_internal.prepare_upgrade(timeout interval DEFAULT '1 min') RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := coalesce(clock_timestamp() + timeout, 'infinity');
    features text[];
    runs uuid[];
    end_lsn pg_lsn;
BEGIN
    PERFORM ces_internal.require_read_committed();
    PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL, 'cannot prepare for an upgrade: ' || problem,
                              'ces.check_setup() says what to do first.')
    FROM ces_internal.feature_state WHERE problem IS NOT NULL AND NOT is_prepared;
    SELECT array_agg(name), array_agg(run_id) INTO features, runs FROM ces_internal.feature_state WHERE NOT is_prepared;

    IF features IS NOT NULL THEN
        -- The writers need not wait for the bulk of the backlog.
        PERFORM ces_internal.drain(features, deadline);
        PERFORM ces_internal.lock_watchable_tables();
        end_lsn := ces_internal.wal_end();
        PERFORM ces_internal.drain(features, deadline);

        -- This writes, which makes the worker record a position.
        PERFORM ces_internal.begin_watch(runs);
        PERFORM ces_internal.await_stream_record(end_lsn, deadline) WHERE 'stream' = ANY (features);
    END IF;
    PERFORM ces_internal.drop_slot(name) FROM ces.feature;
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.prepare_upgrade', 'to_configure',
    'before pg_upgrade: deliver and capture everything, and stop until ces.finish_upgrade()');

-- Gives a prepared feature its new run.  Returns the number of gaps.
CREATE FUNCTION ces_internal.resume_after_upgrade(f ces_internal.feature_state, slot_lsn pg_lsn) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    from_lsn bytea := ces_internal.full_lsn(f.name, f.recorded_lsn);
    gaps bigint;
BEGIN
    IF f.name = 'stream' THEN
        PERFORM ces_internal.begin_run('stream', slot_lsn);
        PERFORM ces_internal.resume_patterns(g) FROM ces.group_config AS g;
        PERFORM ces_internal.groups_changed();
    ELSE
        from_lsn := sys.fn_cdc_increment_lsn(coalesce((ces_internal.cdc_latest()).start_lsn, ces_internal.zero_lsn()));
        PERFORM ces_internal.resume_capture(slot_lsn);
    END IF;

    INSERT INTO ces.gap (feature, name, object_name, reason, from_lsn, to_lsn)
    SELECT f.name, c.name, c.object_name, 'it changed between ces.prepare_upgrade() and ces.finish_upgrade()', from_lsn,
           CASE f.name WHEN 'stream' THEN ces_internal.full_lsn('stream', ces_internal.wal_end()) ELSE ces_internal.cdc_present_lsn() END
    FROM ces_internal.watched_changes(f.run_id, f.name) AS c;
    GET DIAGNOSTICS gaps = ROW_COUNT;
    PERFORM ces_internal.mark_transaction() WHERE f.name = 'cdc';
    RETURN gaps;
END $$;

CREATE FUNCTION ces_internal.finish_upgrade() RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    prepared ces_internal.feature_state[] := ARRAY(SELECT s FROM ces_internal.feature_state AS s WHERE s.is_prepared ORDER BY s.name);
    starts pg_lsn[];
    gaps bigint := 0;
BEGIN
    PERFORM ces_internal.require_read_committed();
    IF prepared = '{}' THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL, 'this database was not prepared for an upgrade',
                                  'Call ces.restart_stream() and ces.restart_capture() to go on from now; the gap stays in ces.gap.')
        FROM ces_internal.feature_state WHERE problem IS NOT NULL;
        RAISE NOTICE 'nothing is prepared for an upgrade, skipping';
        RETURN 0;
    END IF;

    -- Every slot must be made before the transaction's first write.
    starts := ARRAY(SELECT ces_internal.open_slot(f.name) FROM unnest(prepared) AS f);
    PERFORM ces_internal.lock_watchable_tables();
    FOR i IN 1..cardinality(prepared) LOOP
        gaps := gaps + ces_internal.resume_after_upgrade(prepared[i], starts[i]);
    END LOOP;
    PERFORM ces_internal.end_watch();

    IF gaps > 0 THEN
        RAISE WARNING 'some changes since ces.prepare_upgrade() were missed'
            USING HINT = 'ces.gap names the tables. Their consumers must load them again.';
    END IF;
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.finish_upgrade', 'to_configure',
    'after pg_upgrade, or to call it off: go on streaming and capturing, with a gap only for a table that has changed');
