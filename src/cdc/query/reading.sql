-- Which ranges may be read, and where a consumer starts.

CREATE FUNCTION ces_internal.refuse_range(i ces.capture_instance, from_lsn bytea, to_lsn bytea, reason text, hint text)
RETURNS void STABLE
RETURN ces_internal.fail('invalid_parameter_value', CES_ERROR_BAD_CHANGE_QUERY,
                         format('cannot read capture instance "%s" from %s to %s: %s', (i).name,
                                ces_internal.lsn_literal(from_lsn), ces_internal.lsn_literal(to_lsn), reason), hint);

CREATE FUNCTION ces_internal.check_no_gap(i ces.capture_instance, from_lsn bytea, to_lsn bytea) RETURNS void STABLE
BEGIN ATOMIC
    SELECT ces_internal.refuse_range(i, check_no_gap.from_lsn, check_no_gap.to_lsn, 'changes in that range were lost',
                                     format('The reason: %s. A valid range ends by %s or starts from %s; load the table again to go on.',
                                            g.reason, ces_internal.lsn_literal(sys.fn_cdc_decrement_lsn(g.from_lsn)),
                                            ces_internal.lsn_literal(sys.fn_cdc_increment_lsn(g.to_lsn))))
    FROM ces_internal.capture_gap AS g
    WHERE g.instance = (i).name AND check_no_gap.from_lsn <= g.to_lsn AND check_no_gap.to_lsn >= g.from_lsn
    ORDER BY g.to_lsn DESC LIMIT 1;
END;

CREATE FUNCTION ces_internal.check_query_range(capture_instance text, from_lsn bytea, to_lsn bytea) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ces.capture_instance := ces_internal.require_readable(capture_instance, CES_ERROR_CDC_NO_INSTANCE,
                                                            CES_ERROR_OBJECT_PERMISSION_DENIED);
    max_lsn bytea := (ces_internal.cdc_latest()).start_lsn;
    bound ces.capture_bound;
    file oid := pg_relation_filenode(i.change_table);
    problem text := CASE WHEN NOT (ces_internal.is_lsn(from_lsn) AND ces_internal.is_lsn(to_lsn))
                         THEN 'each bound must be an LSN, of 10 bytes'
                         WHEN from_lsn < i.enable_lsn THEN 'it starts before the instance was enabled'
                         WHEN from_lsn < i.start_lsn THEN 'cleanup has passed its start'
                         WHEN to_lsn > max_lsn OR max_lsn IS NULL THEN 'capture has not reached its end'
                         WHEN from_lsn > sys.fn_cdc_increment_lsn(to_lsn) THEN 'it ends before it starts'
                    END;
BEGIN
    IF file IS NULL THEN
        PERFORM ces_internal.refuse_range(i, from_lsn, to_lsn, 'its change table was dropped',
                                          'Disable the instance, enable it again, and load the table again.');
    ELSIF problem IS NOT NULL THEN
        PERFORM ces_internal.refuse_range(i, from_lsn, to_lsn, problem,
                                          CASE WHEN max_lsn >= i.start_lsn
                                               THEN format('The valid range is %s to %s.',
                                                           ces_internal.lsn_literal(ces_internal.whole_from(i)),
                                                           ces_internal.lsn_literal(max_lsn))
                                               ELSE 'Capture has yet to reach this instance; sys.sp_cdc_scan() waits for it.' END);
    END IF;
    FOR bound IN SELECT * FROM ces.capture_bound WHERE change_table = i.change_table LOOP
        IF bound.is_end AND greatest(from_lsn, to_lsn) > bound.lsn THEN
            PERFORM ces_internal.refuse_range(i, from_lsn, to_lsn, 'its table was dropped',
                                              format('A valid range ends by %s. A new table of that name needs a new instance.',
                                                     ces_internal.lsn_literal(bound.lsn)));
        ELSIF NOT bound.is_end AND from_lsn < bound.lsn THEN
            PERFORM ces_internal.refuse_range(i, from_lsn, to_lsn, 'it starts before the instance took over',
                                              format('A valid range starts from %s.', ces_internal.lsn_literal(bound.lsn)));
        END IF;
    END LOOP;
    IF EXISTS (SELECT FROM ces.gap AS g WHERE g.feature = 'cdc' AND g.to_lsn >= check_query_range.from_lsn) THEN
        PERFORM ces_internal.check_no_gap(i, from_lsn, to_lsn);
    END IF;
    IF from_lsn > to_lsn THEN
        PERFORM ces_internal.require_capture_alive();
    END IF;

    -- A table that a change of type has rewritten looks empty to an older snapshot.
    IF (SELECT relfilenode FROM pg_class WHERE oid = i.change_table) <> file THEN
        PERFORM ces_internal.fail('serialization_failure', NULL,
                                  format('change table %s was rewritten after this snapshot was taken', i.change_table),
                                  'The transaction might succeed if retried.');
    END IF;
    RETURN i.change_table;
END $$;
CALL ces_internal.publish('cdc.check_query_range', 'by_anyone', 'implements the checks of the query functions');

-- Whoever reads the change table itself also misses the rows that were kept beside it.
CREATE FUNCTION ces_internal.check_change_range(capture_instance text, from_lsn bytea, to_lsn bytea) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    target regclass := ces_internal.check_query_range(capture_instance, from_lsn, to_lsn);
BEGIN
    IF EXISTS (SELECT FROM ces.capture_overflow WHERE change_table = target AND start_lsn BETWEEN from_lsn AND to_lsn) THEN
        PERFORM ces_internal.refuse_range(ces_internal.find_instance(capture_instance), from_lsn, to_lsn,
                                          'the change table lacks some rows of that range',
                                          'It would not take them. The query functions return them with the rest.');
    END IF;
    RETURN target;
END $$;
CALL ces_internal.publish('ces.check_change_range', 'by_anyone',
    'fail unless the caller may read this range of a capture instance and it is whole; returns the change table');

CREATE FUNCTION ces_internal.latest_lsn(query text) RETURNS bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_latest_lsn';

-- Returns the LSN that parts the captured transactions which "snapshot" shows from those which it
-- does not.  It shows all up to "known_lsn".  With a change table, only its transactions count.
CREATE FUNCTION ces_internal.snapshot_boundary(snapshot pg_snapshot, known_lsn bytea, change_table regclass) RETURNS bytea
LANGUAGE plpgsql STABLE AS $$
DECLARE
    last_shown bytea;
    first_hidden bytea;
BEGIN
    EXECUTE format($q$SELECT max(start_lsn) FILTER (WHERE is_shown), min(start_lsn) FILTER (WHERE NOT is_shown)
                      FROM cdc.lsn_time_mapping,
                           pg_visible_in_snapshot(('x' || encode(tran_id, 'hex'))::bit(64)::bigint::text::xid8, $1) AS is_shown
                      WHERE start_lsn > $2 AND tran_id <> '\x00' %s$q$,
                   'AND (EXISTS (SELECT FROM ' || change_table::text || $q$ AS c WHERE c.__$start_lsn = lsn_time_mapping.start_lsn)
                         OR EXISTS (SELECT FROM ces.capture_overflow AS o
                                    WHERE o.change_table = $3 AND o.start_lsn = lsn_time_mapping.start_lsn)
                         OR EXISTS (SELECT FROM ces_internal.capture_gap AS g JOIN ces.capture_instance AS i ON i.name = g.instance
                                    WHERE i.change_table = $3 AND lsn_time_mapping.start_lsn BETWEEN g.from_lsn AND g.to_lsn))$q$)
    INTO last_shown, first_hidden USING snapshot, coalesce(known_lsn, ''), change_table;

    IF last_shown > first_hidden THEN
        PERFORM ces_internal.fail('serialization_failure', NULL, 'no LSN matches this transaction''s snapshot',
                                  'It caught two commits out of their order in the log. Retry the transaction.');
    END IF;
    RETURN coalesce(sys.fn_cdc_decrement_lsn(first_hidden), (ces_internal.cdc_latest()).start_lsn);
END $$;

CREATE FUNCTION ces_internal.first_load_lsn(capture_instance text DEFAULT NULL) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    i ces.capture_instance;
BEGIN
    PERFORM ces_internal.require_cdc();
    IF capture_instance IS NOT NULL THEN
        i := ces_internal.require_readable(capture_instance, CES_ERROR_CDC_NO_INSTANCE,
                                           CES_ERROR_OBJECT_PERMISSION_DENIED);
    END IF;
    IF current_setting('transaction_isolation') NOT IN ('repeatable read', 'serializable') THEN
        PERFORM ces_internal.fail('invalid_transaction_state', NULL, 'a first load needs one snapshot for its whole transaction',
                                  'Start it with BEGIN ISOLATION LEVEL REPEATABLE READ.');
    END IF;

    IF NOT ces_internal.may_run_capture(ces_internal.caller()) THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL, 'cannot start a first load while capture is stopped',
                                  'The database''s owner can start it with sys.sp_cdc_start_job().');
    END IF;

    PERFORM ces_internal.cdc_catch_up();
    RETURN ces_internal.latest_lsn(format('SELECT ces_internal.snapshot_boundary(%L, %L, %L::oid)', pg_current_snapshot(),
                                          (ces_internal.cdc_latest()).start_lsn, i.change_table::oid));
END $$;
CALL ces_internal.publish('ces.first_load_lsn', 'by_anyone',
    'the LSN up to which this transaction''s snapshot has every change of a capture instance, or of all, and past which it has none');

CREATE FUNCTION ces_internal.change_range(capture_instance text, start_time timestamptz, end_time timestamptz,
                                          closed_high_end_point ces.flag DEFAULT 1, OUT from_lsn bytea, OUT to_lsn bytea)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ces.capture_instance := ces_internal.require_readable(capture_instance, CES_ERROR_CDC_NO_INSTANCE,
                                                            CES_ERROR_OBJECT_PERMISSION_DENIED);
    latest cdc.lsn_time_mapping := ces_internal.cdc_latest();
    first_time timestamptz := sys.fn_cdc_map_lsn_to_time(i.start_lsn);
    is_closed boolean := closed_high_end_point::boolean IS NOT FALSE;
    operator text := CASE WHEN is_closed THEN 'largest less than or equal' ELSE 'largest less than' END;
    before_first bytea := sys.fn_cdc_decrement_lsn(ces_internal.whole_from(i, i.start_lsn));
BEGIN
    IF least(start_time, end_time) < first_time OR greatest(start_time, end_time) > latest.tran_end_time OR start_time > end_time THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_BAD_CHANGE_QUERY,
                                  format('cannot read capture instance "%s" from %s to %s', i.name,
                                         quote_nullable(start_time), quote_nullable(end_time)),
                                  format('The valid range is %L to %L; NULL stands for either end.', first_time, latest.tran_end_time));
    END IF;
    to_lsn := CASE WHEN end_time IS NULL THEN latest.start_lsn
                   ELSE greatest(ces_internal.fn_cdc_map_time_to_lsn(operator, end_time), before_first) END;
    from_lsn := CASE WHEN start_time IS NULL THEN ces_internal.whole_from(i, CASE WHEN end_time IS NOT NULL THEN to_lsn END)
                     ELSE sys.fn_cdc_increment_lsn(greatest(ces_internal.fn_cdc_map_time_to_lsn(operator, start_time), before_first)) END;
END $$;
CALL ces_internal.publish('ces.change_range', 'by_anyone',
    'the LSNs of a capture instance''s commits in (start_time, end_time], or in [start_time, end_time)');
