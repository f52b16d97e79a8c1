-- How capture is going, and waiting for it.

-- With no instance there is no job, but capture is not paused: the worker must go on releasing WAL.
CREATE FUNCTION ces_internal.cdc_is_paused() RETURNS boolean
STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN EXISTS (SELECT FROM ces.capture_instance)
       AND NOT EXISTS (SELECT FROM ces.capture_job WHERE job_type = 'capture' AND is_started);

-- Catching up runs even a stopped job, which is for the database's owner to decide.
CREATE FUNCTION ces_internal.may_run_capture(role oid) RETURNS boolean STABLE
RETURN ces_internal.owns_database(role) OR NOT ces_internal.cdc_is_paused();

CREATE VIEW ces.capture_status AS
SELECT CASE WHEN t.trouble IS NOT NULL THEN 'stopped'
            WHEN pg_is_in_recovery() OR ces_internal.cdc_is_paused() THEN 'paused'
            WHEN w.failure IS NOT NULL OR t.standstill IS NOT NULL THEN 'retrying'
            ELSE 'capturing'
       END AS state,
       l.lag_bytes,
       CASE WHEN l.lag_bytes = 0 OR w.waiting_for = 'changes' THEN 0
            ELSE extract(epoch FROM clock_timestamp() - m.tran_end_time)::double precision
       END AS lag_seconds,
       coalesce(t.trouble, w.failure, t.standstill) AS last_error,
       w.failure_time AS last_error_time,
       m.start_lsn AS max_lsn,
       m.tran_end_time AS max_lsn_time,
       w.pid AS worker_pid,
       w.second_pid AS cleanup_pid,
       CASE WHEN pg_is_in_recovery() THEN 'promotion' ELSE w.waiting_for END AS waiting_for,
       f.slot_name,
       (ces_internal.wal_end() - f.restart_lsn)::bigint AS retained_wal_bytes,
       f.safe_wal_size AS wal_headroom_bytes,
       age(f.catalog_xmin) AS catalog_xmin_age
FROM (SELECT * FROM ces_internal.feature_state WHERE name = 'cdc' OFFSET 0) AS f
LEFT JOIN ces_internal.worker_status('cdc') AS w ON true
LEFT JOIN (SELECT * FROM cdc.lsn_time_mapping ORDER BY start_lsn DESC LIMIT 1) AS m ON true
CROSS JOIN LATERAL (SELECT greatest(ces_internal.wal_end() - greatest(w.done_lsn, f.recorded_lsn), 0)::bigint AS lag_bytes) AS l
CROSS JOIN LATERAL (
    SELECT coalesce(ces_internal.why_stopped(f.problem || CASE WHEN f.is_prepared THEN '. Call ces.finish_upgrade() to go on.'
                                                               ELSE '. Call ces.restart_capture() to go on from now; the gap stays in ces.gap.' END),
                    min(r.message) FILTER (WHERE r.state = 'stopped')) AS trouble,
           min(r.message) FILTER (WHERE r.state = 'retrying' AND NOT ces_internal.cdc_is_paused()) AS standstill
    FROM ces_internal.troubles('cdc') AS r
) AS t;
COMMENT ON VIEW ces.capture_status IS 'the state, lag and last error of change data capture, and the WAL that it holds';

CREATE FUNCTION ces_internal.cdc_lsn_text(lsn pg_lsn) RETURNS text STABLE
RETURN ces_internal.lsn_text(ces_internal.full_lsn('cdc', lsn));

CREATE VIEW sys.dm_cdc_log_scan_sessions AS
SELECT s.session_id, s.start_time, s.end_time,
       extract(epoch FROM s.end_time - s.start_time)::integer AS duration,
       CASE WHEN s.session_id = 0 THEN 'Aggregate' WHEN s.end_time IS NULL THEN 'Applying changes' ELSE 'Done' END AS scan_phase,
       s.errors AS error_count,
       ces_internal.cdc_lsn_text(s.start_lsn) AS start_lsn,
       ces_internal.cdc_lsn_text(s.current_lsn) AS current_lsn,
       ces_internal.cdc_lsn_text(CASE WHEN s.end_time IS NOT NULL THEN s.current_lsn END) AS end_lsn,
       s.transactions AS tran_count,
       ces_internal.cdc_lsn_text(s.last_commit_lsn) AS last_commit_lsn,
       s.last_commit_time,
       s.log_records AS log_record_count,
       s.schema_changes::integer AS schema_change_count,
       s.commands AS command_count,
       ces_internal.cdc_lsn_text(s.first_begin_lsn) AS first_begin_cdc_lsn,
       ces_internal.cdc_lsn_text(s.last_commit_lsn) AS last_commit_cdc_lsn,
       s.last_commit_time AS last_commit_cdc_time,
       coalesce(CASE WHEN s.session_id <> 0 THEN l.latency
                     ELSE first_value(l.latency) OVER (ORDER BY s.session_id <> 0 AND l.latency > 0 DESC NULLS LAST,
                                                                s.session_id DESC)
                END, 0) AS latency,
       s.empty_scans AS empty_scan_count,
       s.failed_scans AS failed_sessions_count
FROM ces_internal.scans('cdc') AS s
CROSS JOIN LATERAL (SELECT CASE WHEN s.session_id <> 0
                                THEN extract(epoch FROM s.end_time - s.last_commit_time)::integer END AS latency) AS l
ORDER BY s.session_id;
COMMENT ON VIEW sys.dm_cdc_log_scan_sessions IS 'the recent log scans of change data capture, and their total as session 0';

CREATE VIEW sys.dm_cdc_errors AS
SELECT e.session_id, CASE WHEN e.session_id = 0 THEN 0 ELSE 7 END AS phase_number, e.entry_time,
       e.number AS error_number, 16 AS error_severity, 1 AS error_state, e.message AS error_message,
       ces_internal.cdc_lsn_text(e.scan_start_lsn) AS start_lsn,
       ces_internal.cdc_lsn_text(e.begin_lsn) AS begin_lsn,
       ces_internal.cdc_lsn_text(e.commit_lsn) AS sequence_value
FROM (SELECT session_id, entry_time, number, message, scan_start_lsn, begin_lsn, commit_lsn FROM ces_internal.errors('cdc')
      UNION ALL
      SELECT 0, statement_timestamp(), CES_ERROR_GENERIC, last_error, NULL, NULL, NULL
      FROM ces.capture_status WHERE state = 'stopped' OR (state = 'retrying' AND last_error_time IS NULL)) AS e;
COMMENT ON VIEW sys.dm_cdc_errors IS 'recent errors of change data capture, oldest first, and then why it is stopped or standing still now';

GRANT SELECT ON ces.capture_status, sys.dm_cdc_log_scan_sessions, sys.dm_cdc_errors TO pg_database_owner, pg_monitor;

CREATE FUNCTION ces_internal.require_capture_alive() RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL, 'change data capture is stopped',
                              'The reason: ' || last_error)
    FROM ces.capture_status WHERE state = 'stopped';
END $$;

CREATE FUNCTION ces_internal.request_scan(lsn pg_lsn) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_request_scan';

-- Waits until everything that has committed is captured, even if the job is stopped.  Returns false
-- at the deadline, and fails where waiting would be in vain.
CREATE FUNCTION ces_internal.cdc_catch_up(deadline timestamptz DEFAULT 'infinity') RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    target pg_lsn := ces_internal.wal_end();
    s ces.capture_status;
BEGIN
    IF target IS NULL THEN
        PERFORM ces_internal.fail('read_only_sql_transaction', NULL, 'cannot wait for capture during recovery',
                                  'Capture runs on the primary only.');
    END IF;
    PERFORM ces_internal.require_capture_alive();
    LOOP
        PERFORM ces_internal.request_scan(target);
        IF ces_internal.wait_for('cdc', target, least(deadline, clock_timestamp() + '200 ms'), NULL) THEN
            RETURN true;
        ELSIF clock_timestamp() >= deadline THEN
            RETURN false;
        END IF;

        PERFORM ces_internal.require_cdc(), ces_internal.require_capture_alive();
        SELECT * INTO s FROM ces.capture_status;
        IF s.last_error_time > began + '1 s' OR s.worker_pid IS NULL AND s.last_error_time < clock_timestamp() - interval '10 s' THEN
            PERFORM ces_internal.fail('object_not_in_prerequisite_state', NULL, 'capture keeps failing: ' || s.last_error,
                                      'It goes on trying; see ces.capture_status and sys.dm_cdc_errors.');
        ELSIF s.waiting_for = 'lock'
              AND EXISTS (SELECT FROM pg_locks AS l JOIN pg_class AS c ON c.oid = l.relation
                          WHERE l.pid = pg_backend_pid() AND c.relnamespace = 'cdc'::regnamespace
                            AND l.mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')) THEN
            PERFORM ces_internal.fail('deadlock_detected', NULL, 'capture is waiting for a change table that this transaction has locked',
                                      'Commit first.');
        END IF;
    END LOOP;
END $$;
