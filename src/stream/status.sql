-- How streaming is going.

-- A "standing error" is one that the workers' ring of recent errors does not have, or may have lost.
CREATE VIEW ces_internal.group_state AS
WITH trouble AS MATERIALIZED (SELECT * FROM ces_internal.troubles('stream'))
SELECT g.name AS stream_group_name,
       v.state,
       greatest(ces_internal.wal_end() - d.lsn, 0)::bigint AS lag_bytes,
       CASE WHEN s.oldest_pending_commit IS NOT NULL
            THEN greatest(extract(epoch FROM clock_timestamp() - s.oldest_pending_commit), 0)::double precision
            WHEN w.pid IS NOT NULL THEN 0
       END AS lag_seconds,
       coalesce(t.stoppage, t.failure, t.standstill) AS last_error,
       coalesce(i.entry_time, w.failure_time, s.last_error_time) AS last_error_time,
       coalesce(s.errors, 0) AS errors,
       coalesce(s.events_delivered, 0) AS events_delivered,
       coalesce(s.bytes_delivered, 0) AS bytes_delivered,
       coalesce(s.events_pending, 0) AS events_pending,
       s.last_delivery_time,
       ces_internal.full_lsn('stream', d.lsn) AS delivered_lsn,
       coalesce(s.is_catching_up, false) AS is_catching_up,
       CASE WHEN s.is_catching_up THEN w.second_pid ELSE w.pid END AS worker_pid,
       CASE WHEN pg_is_in_recovery() THEN 'promotion'
            WHEN s.is_catching_up THEN w.second_waiting_for
            ELSE w.waiting_for
       END AS waiting_for,
       f.slot_name,
       (ces_internal.wal_end() - f.restart_lsn)::bigint AS retained_wal_bytes,
       f.safe_wal_size AS wal_headroom_bytes,
       age(f.catalog_xmin) AS catalog_xmin_age,
       age(coalesce(x.held_xmin, (SELECT r.xmin FROM pg_replication_slots AS r, ces.snapshot_halt AS h
                                  WHERE r.slot_name = f.slot_name AND h.group_id = g.group_id AND w.pid IS NULL))) AS snapshot_xmin_age,
       g.group_id,
       i.relid AS failed_relid,
       i.in_row AS failed_in_row,
       coalesce(t.stoppage, CASE WHEN t.failure IS NULL THEN t.standstill END) AS standing_error
FROM (SELECT * FROM ces_internal.feature_state WHERE name = 'stream' OFFSET 0) AS f
LEFT JOIN ces_internal.worker_status('stream') AS w ON true
CROSS JOIN ces.group_config AS g
LEFT JOIN ces_internal.group_status() AS s ON s.group_id = g.group_id
LEFT JOIN ces_internal.snapshot_xmins() AS x ON x.group_id = g.group_id
LEFT JOIN trouble AS i ON i.group_id = g.group_id AND i.state = 'stopped'
LEFT JOIN trouble AS n ON n.group_id = g.group_id AND n.state = 'retrying'
LEFT JOIN ces.progress AS p ON p.id = g.group_id AND p.run_id = f.run_id
CROSS JOIN LATERAL (SELECT greatest(s.acknowledged_lsn, p.lsn, f.recorded_lsn) AS lsn) AS d
CROSS JOIN LATERAL (
    SELECT coalesce(ces_internal.why_stopped(
                        CASE WHEN f.is_prepared THEN f.problem || '. Call ces.finish_upgrade() to go on.'
                             WHEN f.problem IS NOT NULL AND NOT f.may_be_copy
                             THEN f.problem || '. Call ces.restart_stream() to go on from now; the gap stays in ces.gap.'
                             WHEN f.problem IS NOT NULL OR g.suspended
                             THEN coalesce(f.problem, 'the group has not been restarted since the database was copied')
                                  || '. Call ces.restart_stream(stream_group_name, destination_location) to go on from now.'
                                  || CASE WHEN f.may_have_moved
                                          THEN ' If it was only moved, and the original will never run again, ces.confirm_move() keeps the backlog.'
                                          ELSE '' END
                        END),
                    (SELECT message FROM trouble WHERE group_id IS NULL AND state = 'stopped'),
                    CASE WHEN NOT g.paused THEN i.message END) AS stoppage,
           coalesce(w.failure, CASE WHEN s.state <> 'streaming' THEN s.last_error END) AS failure,
           CASE WHEN g.paused THEN NULL
                WHEN s.group_id IS NOT NULL THEN n.message
                ELSE (SELECT message FROM trouble WHERE group_id IS NULL AND state = 'retrying')
           END AS standstill
) AS t
CROSS JOIN LATERAL (
    SELECT CASE WHEN t.stoppage IS NOT NULL THEN 'stopped'
                WHEN g.paused OR pg_is_in_recovery() THEN 'paused'
                WHEN w.failure IS NOT NULL THEN 'retrying'
                WHEN s.state <> 'streaming' THEN s.state
                WHEN t.standstill IS NOT NULL THEN 'retrying'
                ELSE 'streaming'
           END AS state
) AS v;

CREATE VIEW ces.status AS
SELECT stream_group_name, state, lag_bytes, lag_seconds, last_error, last_error_time, errors, events_delivered,
       bytes_delivered, events_pending, last_delivery_time, delivered_lsn, is_catching_up, worker_pid, waiting_for,
       slot_name, retained_wal_bytes, wal_headroom_bytes, catalog_xmin_age, snapshot_xmin_age
FROM ces_internal.group_state;
COMMENT ON VIEW ces.status IS 'each stream group''s state, lag, counters and last error, and the WAL that streaming holds';

CREATE VIEW sys.dm_change_feed_errors AS
SELECT e.session_id,
       e.task::smallint AS source_task,
       e.group_id AS table_group_id,
       e.relid AS table_id,
       CASE WHEN e.group_id IS NULL THEN 1 ELSE 7 END AS capture_phase_number,
       e.entry_time,
       e.number AS error_number,
       16 AS error_severity,
       1 AS error_state,
       e.message AS error_message,
       ces_internal.lsn_text(ces_internal.full_lsn('stream', e.scan_start_lsn)) AS batch_start_lsn,
       ces_internal.lsn_text(ces_internal.full_lsn('stream', e.scan_end_lsn)) AS batch_end_lsn,
       ces_internal.lsn_text(ces_internal.full_lsn('stream', e.begin_lsn)) AS tran_begin_lsn,
       ces_internal.lsn_text(ces_internal.full_lsn('stream', e.commit_lsn)) AS tran_commit_lsn,
       ces_internal.lsn_text(ces_internal.full_lsn('stream', e.commit_lsn)) AS sequence_value,
       e.sequence AS command_id
FROM (SELECT * FROM ces_internal.errors('stream')
      UNION ALL
      SELECT 0, 0, group_id, failed_relid, statement_timestamp(), CES_ERROR_GENERIC, standing_error, NULL, NULL, NULL, NULL, 0
      FROM ces_internal.group_state WHERE standing_error IS NOT NULL) AS e;
COMMENT ON VIEW sys.dm_change_feed_errors IS 'recent errors of change event streaming, oldest first, and then what is stopped or standing still now';

CREATE VIEW sys.dm_change_event_stream_errors (session_id, source_task, stream_group_id) AS
SELECT * FROM sys.dm_change_feed_errors WHERE EXISTS (SELECT FROM ces.feature WHERE name = 'stream');
COMMENT ON VIEW sys.dm_change_event_stream_errors IS 'sys.dm_change_feed_errors under its newer name, with stream_group_id';

GRANT SELECT ON ces.status, sys.dm_change_feed_errors, sys.dm_change_event_stream_errors TO pg_database_owner, pg_monitor;

CREATE FUNCTION ces_internal.wait_for_delivery(timeout interval DEFAULT '30s', stream_group_name text DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config;
BEGIN
    PERFORM ces_internal.require_streaming();
    IF stream_group_name IS NOT NULL THEN
        g := ces_internal.find_group(stream_group_name);
    END IF;
    IF EXISTS (SELECT FROM ces.group_config AS c WHERE c.suspended AND c.group_id = coalesce(g.group_id, c.group_id)) THEN
        RETURN false;
    END IF;
    RETURN ces_internal.wait_for('stream', ces_internal.wal_end(), coalesce(clock_timestamp() + timeout, 'infinity'),
                                 g.group_id, with_snapshots => true);
END $$;
CALL ces_internal.publish('ces.wait_for_delivery', 'by_anyone',
    'wait until all that committed before the call is acknowledged; false if the timeout comes first');
